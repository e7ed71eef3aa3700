//! `heliostat check`

use std::process::ExitCode;

use inspect::check::{Options, check};

use crate::cluster::ClusterArgs;
use crate::files::FileArgs;
use crate::operator::Flags;
use crate::output::Format;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: FileArgs,
    /// Also ask the cluster: dry runs of every child, references, quota and node fit. Nothing is
    /// stored
    #[arg(long)]
    server: bool,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let api = if args.server { Some(args.cluster.reach().await?) } else { None };
    let options =
        Options { api: api.as_ref(), namespace: args.files.namespace.as_deref(), parser: &Flags };
    report::print(&check(args.files.read(), options).await?, args.output)
}
