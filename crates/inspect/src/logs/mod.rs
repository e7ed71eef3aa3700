//! Reads the logs of a workload's pods as one log.

mod follow;
mod line;
mod reader;

use anyhow::{bail, ensure};
use client::{Api, ApiError};
pub use line::Line;
use model::diagnosis::Code;
use model::kind::Key;
use tokio::sync::mpsc;
use workloads::{LogOrigin, LogSource, Phase, Summary};

use self::reader::Reader;
use crate::LiveSnapshot;

/// Each pod's log takes one connection to the API server.
const MOST_PODS: usize = 256;

pub enum Output {
    /// A job's driver has no label, since it is the only source.
    Line { label: Option<String>, line: Line },
    /// What the workload waits for, or what could not be read.
    Note(String),
}

#[derive(Clone, Default)]
pub struct Options {
    /// Whether to wait for the workload to start, and to go on until it ends.
    pub follows: bool,
    /// Whether to leave out the workload's last state, which the caller reports itself.
    pub is_quiet_at_end: bool,
    /// Start with this many of each log's last lines.
    pub last_lines: Option<i64>,
    /// Read only this pod.
    pub pod: Option<String>,
}

/// The workload is over, and no pod with a log is left. A record may have its last lines.
pub fn are_gone(live: &LiveSnapshot, key: &Key) -> bool {
    let target = Target::of(live, key, &Options::default());
    target.has_ended && target.sources.is_empty()
}

/// Fails once the receiver of `output` is dropped.
pub async fn read(
    api: &Api,
    live: LiveSnapshot,
    key: &Key,
    options: &Options,
    output: mpsc::Sender<Output>,
) -> anyhow::Result<()> {
    let target = Target::of(&live, key, options);
    let mut reader = Reader::new(api.clone(), options.last_lines, output);
    if options.follows && (!target.has_ended || options.is_quiet_at_end) {
        return follow::until_it_ends(api, live, key, options, reader).await;
    }
    for gap in &target.gaps {
        reader.note(gap).await?;
    }
    if target.sources.is_empty() {
        bail!("there is no log: {}\n{}", target.why_empty, target.state);
    }
    let failures = reader.catch_up(&target.sources).await?;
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
    has_diagnosis: bool,
    /// Why there is no source, if there is none.
    why_empty: &'static str,
    /// What is left out, and why.
    gaps: Vec<String>,
}

impl Target {
    fn of(live: &LiveSnapshot, key: &Key, options: &Options) -> Target {
        let (snapshot, mut gaps) = (live.snapshot(), live.gaps());
        let Some(workload) = snapshot.workload(key) else {
            let state = format!("{key} has been deleted");
            return Target {
                sources: Vec::new(),
                state,
                has_ended: true,
                has_diagnosis: false,
                why_empty: "no pod that ran is left",
                gaps,
            };
        };
        let mut sources = match &options.pod {
            Some(name) => {
                let pod = snapshot.pods(key).into_iter().find(|pod| pod.meta.name == *name);
                Vec::from_iter(pod.and_then(|pod| LogSource::of_container(&pod, None)))
            }
            None => {
                workloads::of(key.kind).map(|it| it.logs(&workload, &snapshot)).unwrap_or_default()
            }
        };
        if sources.len() > MOST_PODS {
            sources.truncate(MOST_PODS);
            gaps.push(format!(
                "only the first {MOST_PODS} pods are read; choose a pod to read another"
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
            Phase::Succeeded | Phase::Failed | Phase::Cancelled | Phase::Rejected => {
                "no pod that ran is left"
            }
            Phase::Suspended => "a suspended workload has no pods; -f waits for it to resume",
            Phase::Active if !is_looping => {
                "none of its present pods has started; -f waits for that"
            }
            Phase::Active | Phase::Restarting => {
                "the pods that ran have been deleted; -f waits for the next"
            }
        };
        let state = format!("{key} is {}{why}", summary.state);
        let (has_ended, has_diagnosis) =
            (summary.phase.has_ended(), workload.diagnosis().is_some());
        Target { sources, state, has_ended, has_diagnosis, why_empty, gaps }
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
