//! `heliostat doctor`

use std::path::PathBuf;
use std::process::ExitCode;

use client::Api;
use inspect::doctor::{Bundle, examine, gather};
use inspect::{Report, WorkloadRef, history};
use model::kind::Key;

use crate::cluster::{ClusterArgs, ScopeArgs};
use crate::operator::Flags;
use crate::output::Format;
use crate::past::PastArgs;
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
    #[arg(long, value_name = "FILE", conflicts_with_all = ["attempt", "run", "bucket"])]
    bundle: Option<PathBuf>,
    /// Examine saved evidence, and no cluster
    #[arg(long, value_name = "FILE", conflicts_with_all = ["workload", "namespace", "all_namespaces", "probe", "bundle"])]
    from_bundle: Option<PathBuf>,
    #[command(flatten)]
    past: PastArgs,
    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let bundle = match &args.from_bundle {
        Some(file) => Bundle::load(file)?,
        None => {
            let api = args.cluster.connect().await?;
            if let Some(named) = args.workload.as_ref().filter(|_| args.bundle.is_none()) {
                let key = named.resolve(&api).await.key(args.scope.one.resolve(&api));
                if let Some(report) = from_record(&api, &key, &args.past).await? {
                    return report::print(&report, args.output);
                }
            }
            gather(&api, &Flags, args.scope.resolve(&api), args.workload, args.probe).await?
        }
    };
    let mut report = examine(&bundle, &Flags);
    if let Some(Err(error)) = args.bundle.map(|file| bundle.save(&file)) {
        report.fail(format!("{error:#}"));
    }
    report::print(&report, args.output)
}

/// `None` unless the workload is gone and has left a record, or a past attempt is asked for.
async fn from_record(api: &Api, key: &Key, past: &PastArgs) -> anyhow::Result<Option<Report>> {
    if !past.is_given() && !api.get(key).await.is_err_and(|error| error.is_not_found()) {
        return Ok(None);
    }
    match past.require(api, key).await {
        Ok((records, run)) => history::report(&records, &run, past.attempt).await.map(Some),
        Err(error) if past.is_given() => Err(error),
        Err(_) => Ok(None),
    }
}
