//! The kinds of workload, as flags name them and as the chart needs them.

use std::str::FromStr;

use model::kind::Kind;
use serde::Serialize;
use serde_saphyr::FlowMap;
use workloads::Permission;

use crate::output::print;

/// One kind, or a family.
#[derive(Clone)]
pub struct Kinds(Vec<Kind>);

pub fn is_among(lists: &[Kinds], kind: Kind) -> bool {
    lists.iter().any(|list| list.0.contains(&kind))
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
            let kinds: Vec<_> = workloads::kinds().map(Kind::name).collect();
            return Err(format!(
                "expected {}, or one of {}",
                families.join(", "),
                kinds.join(", ")
            ));
        }
        Ok(Kinds(selected))
    }
}

/// One entry of the chart's `kinds.yaml`.
#[derive(Serialize)]
struct ChartEntry {
    name: &'static str,
    group: &'static str,
    plural: &'static str,
    family: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    requires: Option<&'static str>,
    permissions: Vec<FlowMap<Permission>>,
}

/// `heliostat kinds`, from which `cargo xtask generate` writes that file.
pub fn run() -> anyhow::Result<()> {
    let entries = workloads::all().map(|workload| ChartEntry {
        name: workload.kind().name(),
        group: workload.kind().group(),
        plural: workload.kind().plural(),
        family: workload.kind().family().map(|family| family.name),
        requires: workload.requires().map(Kind::name),
        permissions: workload.all_permissions().into_iter().map(FlowMap).collect(),
    });
    print(&serde_saphyr::to_string(&entries.collect::<Vec<_>>())?)
}
