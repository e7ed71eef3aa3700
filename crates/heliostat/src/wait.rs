//! `heliostat wait`

use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use inspect::WorkloadRef;
use inspect::wait::{Verdict, verdict};
use jiff::SignedDuration;
use model::kind::Key;

use crate::cluster::{ClusterArgs, NamespaceArgs};

/// Each workload takes one connection to the API server.
const MOST_WORKLOADS: usize = 200;

#[derive(clap::Args)]
#[command(
    after_help = "Exits with 0 once all have succeeded or are ready, with 1 as soon as one has failed, and with 2 if it cannot tell."
)]
pub struct Args {
    /// The workloads, such as rayjob/train
    #[arg(value_name = "KIND/NAME", required = true)]
    workloads: Vec<WorkloadRef>,
    /// Give up after this time, such as 30m [default: never]
    #[arg(long, value_name = "DURATION", value_parser = model::time::parse_duration)]
    timeout: Option<SignedDuration>,
    #[command(flatten)]
    namespace: NamespaceArgs,
    #[command(flatten)]
    cluster: ClusterArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        args.workloads.len() <= MOST_WORKLOADS,
        "wait for at most {MOST_WORKLOADS} workloads at a time"
    );
    ensure!(
        args.workloads.iter().all(|it| !it.kind.is_template()),
        "a runtime does not run, so there is nothing to wait for"
    );
    let api = &args.cluster.connect().await?;
    let wait = async |named: &WorkloadRef| {
        let key = named.resolve(api).await.key(args.namespace.resolve(api));
        let verdict =
            verdict(api, &key, None, |why| eprintln!("{} waits: {why}", reference(&key))).await?;
        print_verdict(&key, &verdict);
        anyhow::Ok(verdict.is_success)
    };
    let all = async {
        let mut waits: FuturesUnordered<_> = args.workloads.iter().map(wait).collect();
        while let Some(is_success) = waits.next().await {
            if !is_success? {
                return Ok(ExitCode::FAILURE);
            }
        }
        Ok(ExitCode::SUCCESS)
    };
    let limit = args.timeout.map_or(Duration::MAX, SignedDuration::unsigned_abs);
    let late = || {
        format!(
            "there is no result after {:#}; nothing was stopped",
            args.timeout.unwrap_or_default()
        )
    };
    tokio::time::timeout(limit, all).await.ok().with_context(late)?
}

/// `kind/name`
pub fn reference(key: &Key) -> String {
    format!("{}/{}", key.kind.name().to_lowercase(), key.name)
}

pub fn print_verdict(key: &Key, verdict: &Verdict) {
    eprintln!("{}: {}", reference(key), verdict.state);
    if !verdict.why.is_empty() {
        eprintln!("{}", verdict.why);
    }
    if let Some(diagnosis) = verdict.diagnosis.as_ref().filter(|_| !verdict.is_success) {
        eprintln!("fix: {}", text::lines(&diagnosis.fix, 2 * text::QUOTE_LIMIT).trim_end());
    }
}
