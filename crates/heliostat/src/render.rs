//! `heliostat render`

use std::process::ExitCode;

use inspect::check::{Options, render};
use serde_json::{Value, json};

use crate::cluster::ClusterArgs;
use crate::files::FileArgs;
use crate::operator::Flags;
use crate::output::print;
use crate::report;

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
    let options =
        Options { api: api.as_ref(), namespace: args.files.namespace.as_deref(), parser: &Flags };
    let (objects, report) = render(args.files.read(), options).await?;
    print_objects(&objects, args.output)?;
    if !report.is_empty() {
        eprint!("{}", report::to_text(&report, &std::io::stderr()));
    }
    Ok(report::exit_code(&report))
}

pub fn print_objects(objects: &[Value], format: Format) -> anyhow::Result<()> {
    print(&match format {
        Format::Json => {
            format!("{:#}\n", json!({"apiVersion": "v1", "kind": "List", "items": objects}))
        }
        Format::Yaml => {
            let documents = objects
                .iter()
                .map(|object| Ok(format!("---\n{}", serde_saphyr::to_string(object)?)));
            documents.collect::<anyhow::Result<String>>()?
        }
    })
}
