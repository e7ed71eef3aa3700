//! The kinds of workload, as flags name them and as the chart needs them.

use std::str::FromStr;

use model::kind::Kind;
use serde::Serialize;
use serde_saphyr::{FlowMap, FlowSeq};
use workloads::Permission;

use crate::output::print;

/// One kind, or a family.
#[derive(Clone)]
pub struct Kinds(Vec<Kind>);

pub fn is_among(lists: &[Kinds], kind: Kind) -> bool {
    lists.iter().any(|list| list.0.contains(&kind))
}

pub fn check_requirements(kinds: &[Kind]) -> anyhow::Result<()> {
    for &kind in kinds {
        if let Some(needed) =
            workloads::of(kind).and_then(|it| it.requires()).filter(|it| !kinds.contains(it))
        {
            anyhow::bail!(
                "{kind} needs {needed}. Disable {kind} too, or take {needed} out of --disable"
            );
        }
    }
    Ok(())
}

impl FromStr for Kinds {
    type Err = String;

    fn from_str(word: &str) -> Result<Kinds, String> {
        let selected: Vec<Kind> =
            workloads::kinds().filter(|kind| kind.is_selected_by(word)).collect();
        if selected.is_empty() {
            let mut families: Vec<_> =
                workloads::kinds().filter_map(Kind::family).map(|family| family.name).collect();
            families.dedup();
            let kinds = workloads::names(workloads::kinds().filter(|it| !it.is_template()));
            return Err(format!("expected {}, or one of {kinds}", families.join(", ")));
        }
        Ok(Kinds(selected))
    }
}

/// One entry of the chart's `kinds.yaml`.
#[derive(Serialize)]
struct ChartEntry {
    name: &'static str,
    group: &'static str,
    version: &'static str,
    plural: &'static str,
    /// The words in `disabledKinds` that disable it.
    words: FlowSeq<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires: Option<&'static str>,
    permissions: Vec<FlowMap<Permission>>,
}

/// `heliostat kinds`, from which `cargo xtask generate` writes that file.
pub fn run() -> anyhow::Result<()> {
    let entries = workloads::all().map(|workload| ChartEntry {
        name: workload.kind().name(),
        group: workload.kind().group(),
        version: workload.kind().version(),
        plural: workload.kind().plural(),
        words: FlowSeq(words(workload.kind().main())),
        requires: workload.requires().map(Kind::name),
        permissions: workload.all_permissions().into_iter().map(FlowMap).collect(),
    });
    print(&serde_saphyr::to_string(&entries.collect::<Vec<_>>())?)
}

fn words(kind: Kind) -> Vec<String> {
    let family = kind.family().map(|family| family.name);
    family.into_iter().chain([kind.name(), kind.plural()]).map(str::to_lowercase).collect()
}
