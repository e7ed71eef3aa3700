//! `heliostat logs`

mod follow;
mod line;
mod reader;

use anyhow::{bail, ensure};
use client::ApiError;
use model::kind::Key;

use self::reader::Reader;
use crate::cluster::WorkloadArgs;
use inspect::LiveSnapshot;
use model::diagnosis::Code;
use workloads::{LogOrigin, LogSource};
use workloads::{Phase, Summary};

/// Each pod's log takes one connection to the API server.
const MOST_PODS: usize = 256;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: WorkloadArgs,
    /// Wait for it to start, and print new lines until it ends
    #[arg(short, long)]
    follow: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (api, key, live) = args.workload.find().await?;
    let target = Target::of(&live, &key);
    if args.follow && !target.has_ended {
        return follow::until_it_ends(&api, live, &key).await;
    }
    target.gaps.iter().for_each(|gap| eprintln!("{gap}"));
    if target.sources.is_empty() {
        bail!("there is no log: {}\n{}", target.why_empty, target.state);
    }
    let failures = Reader::new(api).catch_up(&target.sources).await?;
    let failures: Vec<_> = failures.iter().map(|(source, error)| failure(source, error)).collect();
    ensure!(failures.is_empty(), failures.join("\n"));
    Ok(())
}

/// A workload at one moment.
struct Target {
    sources: Vec<LogSource>,
    /// Its state and the reason for that, as a sentence.
    state: String,
    has_ended: bool,
    /// Why there is no source, if there is none.
    why_empty: &'static str,
    /// What is left out, and why.
    gaps: Vec<String>,
}

impl Target {
    fn of(live: &LiveSnapshot, key: &Key) -> Target {
        let (snapshot, mut gaps) = (live.snapshot(), live.gaps());
        let Some(workload) = snapshot.workload(key) else {
            let state = format!("{key} has been deleted");
            return Target {
                sources: Vec::new(),
                state,
                has_ended: true,
                why_empty: "no pod that ran is left",
                gaps,
            };
        };
        let mut sources =
            workloads::of(key.kind).map(|it| it.logs(&workload, &snapshot)).unwrap_or_default();
        if sources.len() > MOST_PODS {
            sources.truncate(MOST_PODS);
            gaps.push(format!(
                "only the first {MOST_PODS} pods are read; use `kubectl logs` for another"
            ));
        }
        let summary = Summary::of(key.kind, &workload);
        let why = Some(summary.why(&workload))
            .filter(|why| !why.is_empty())
            .map(|why| format!(": {why}"))
            .unwrap_or_default();
        let is_looping =
            workload.diagnosis().is_some_and(|diagnosis| diagnosis.code == Code::RESTART_LOOP);
        let why_empty = match summary.phase {
            Phase::Succeeded | Phase::Failed | Phase::Rejected => "no pod that ran is left",
            Phase::Suspended => "a suspended workload has no pods; -f waits for it to resume",
            Phase::Active if !is_looping => {
                "none of its present pods has started; -f waits for that"
            }
            Phase::Active | Phase::Restarting => {
                "the pods that ran have been deleted; -f waits for the next"
            }
        };
        let state = format!("{key} is {}{why}", summary.state);
        Target { sources, state, has_ended: summary.phase.has_ended(), why_empty, gaps }
    }
}

fn failure(source: &LogSource, error: &ApiError) -> String {
    match &source.origin {
        LogOrigin::Container { pod, .. } => {
            format!("cannot read the log of pod {}: {error}", pod.name)
        }
        LogOrigin::Ray { head, .. } => format!(
            "cannot get the log from Ray in pod {}: {error}. For a log of over 4 MiB, run `ray job logs` there",
            head.pod
        ),
    }
}
