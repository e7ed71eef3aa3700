//! `heliostat render`

use std::process::ExitCode;

use model::diagnosis::Severity;
use serde_json::{Value, json};

use crate::cluster::ClusterArgs;
use crate::manifests::{FileArgs, settings_for, workloads};
use crate::report::{Report, print};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: FileArgs,
    /// Plan with the settings of the operator in the cluster, and not with the defaults
    #[arg(long)]
    server: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Yaml,
    Json,
}

/// Faults go to standard error. A workload with an error has no children.
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let api = if args.server { Some(args.cluster.reach().await?) } else { None };
    let namespace = args.files.namespace.as_deref().or(api.as_ref().map(client::Api::default_namespace));
    let mut report = Report::default();
    let documents = args.files.read(&mut report);
    let manifests = workloads(&documents, namespace.unwrap_or("default"), &mut report);
    let settings = settings_for(&manifests, api.as_ref(), namespace, &mut report).await?;
    let mut objects = Vec::new();
    for manifest in &manifests {
        let settings = settings.of(&manifest.key());
        let mut errors = manifest.findings_under(settings);
        errors.retain(|finding| finding.severity == Severity::Error);
        let children = if errors.is_empty() { manifest.children(&manifests, settings) } else { Vec::new() };
        manifest.report(errors, &mut report);
        for planned in children {
            let listed = planned.manifests();
            if let (Some(group), more @ 1..) = (planned.group(), planned.count() - listed.len()) {
                report.not_checked(format!("{more} more pods of group {group}, which differ only in name and index"));
            }
            objects.extend(listed);
        }
    }
    print_objects(&objects, args.output)?;
    if !report.is_empty() {
        eprint!("{}", report.text(&std::io::stderr()));
    }
    Ok(report.exit_code())
}

pub fn print_objects(objects: &[Value], format: Format) -> anyhow::Result<()> {
    print(&match format {
        Format::Json => format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects})),
        Format::Yaml => {
            let documents = objects.iter().map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?)));
            documents.collect::<anyhow::Result<String>>()?
        }
    })
}
