//! `heliostat doctor`

use std::path::PathBuf;
use std::process::ExitCode;

use inspect::WorkloadRef;
use inspect::doctor::{Bundle, examine, gather};

use crate::cluster::{ClusterArgs, ScopeArgs};
use crate::operator::Flags;
use crate::output::Format;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// One workload, such as rayjob/train [default: all in the namespace]
    #[arg(value_name = "KIND/NAME", conflicts_with = "all_namespaces")]
    workload: Option<WorkloadRef>,
    #[command(flatten)]
    scope: ScopeArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
    /// Run a shell in pods that wait for a peer, to try DNS, the Service address and the pod
    /// address; and take the stacks of the named workload, or of jobs that seem to hang
    #[arg(long)]
    probe: bool,
    /// Also save the evidence, with secrets removed
    #[arg(long, value_name = "FILE")]
    bundle: Option<PathBuf>,
    /// Examine saved evidence, and no cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workload", "namespace", "all_namespaces", "probe", "bundle"])]
    from_bundle: Option<PathBuf>,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let bundle = match &args.from_bundle {
        Some(file) => Bundle::load(file)?,
        None => {
            let api = args.cluster.connect().await?;
            gather(&api, &Flags, args.scope.resolve(&api), args.workload, args.probe).await?
        }
    };
    let mut report = examine(&bundle, &Flags);
    if let Some(Err(error)) = args.bundle.map(|file| bundle.save(&file)) {
        report.fail(format!("{error:#}"));
    }
    report::print(&report, args.output)
}
