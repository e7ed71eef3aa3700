//! Waits for a job's result, or for another workload to be ready.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use client::{Api, ListQuery, WatchEvent, Watcher};
use model::diagnosis::{Code, Diagnosis};
use model::kind::{Key, Kind};
use model::object::View;
use model::run::{Run, RunResult, name_of};
use model::workload::Stored;
use workloads::{Phase, Summary};

use crate::LiveSnapshot;
use crate::history::Records;

pub struct Verdict {
    pub is_success: bool,
    /// Such as `Succeeded` or `Ready`.
    pub state: String,
    /// One line. Empty if there is nothing to add.
    pub why: String,
    pub diagnosis: Option<Diagnosis>,
}

impl Verdict {
    fn of_workload(kind: Kind, stored: &Stored) -> Option<Verdict> {
        let (summary, diagnosis) = (Summary::of(kind, stored), stored.diagnosis());
        let (is_success, state) = match summary.phase {
            Phase::Succeeded => (true, "Succeeded"),
            Phase::Failed | Phase::Rejected => (false, "Failed"),
            Phase::Cancelled => (false, "Cancelled"),
            _ if stored.meta.is_terminating() => (false, "Deleted"),
            _ => workloads::of(kind)?.is_ready(stored).then_some((true, "Ready"))?,
        };
        Some(Verdict { is_success, state: state.to_owned(), why: summary.why(stored), diagnosis })
    }

    fn of_run(run: Run) -> Verdict {
        let (is_success, state) =
            (run.status.result == RunResult::Succeeded, run.status.result.to_string());
        Verdict { is_success, state, why: run.why(), diagnosis: run.status.diagnosis }
    }
}

/// Calls `on_wait` with each new reason to wait. Fails if the result cannot be told. Once the
/// workload is `known` or has been seen, another of the same name does not count.
pub async fn verdict(
    api: &Api,
    key: &Key,
    known: Option<Stored>,
    on_wait: impl Fn(&str),
) -> anyhow::Result<Verdict> {
    let fields = Some(format!("metadata.name={}", key.name));
    let mut watcher = Watcher::of_objects(
        api.clone(),
        ListQuery { fields, ..ListQuery::new(key.kind, Some(&key.namespace), "") },
    );
    let (mut last, mut said) = (known.map(Arc::new), String::new());
    let mut say = |reason: String| {
        if !reason.is_empty() && std::mem::replace(&mut said, reason) != said {
            on_wait(&said);
        }
    };
    loop {
        let (seen, is_deleted) = match watcher.next().await {
            WatchEvent::Listed(objects, _) => (objects.first().and_then(Stored::of), false),
            WatchEvent::Applied(object) => (Stored::of(&object), false),
            WatchEvent::Deleted(object) => (Stored::of(&object), true),
            WatchEvent::Failed(error) if last.is_none() || matches!(error.code, 401 | 403) => {
                return Err(anyhow!(error).context(format!("cannot watch {key}")));
            }
            WatchEvent::Failed(error) => {
                say(format!("cannot reach the API server, and trying again: {error}"));
                continue;
            }
            _ => continue,
        };
        let is_same =
            |it: &Arc<Stored>| last.as_ref().is_none_or(|last| last.meta.uid == it.meta.uid);
        let Some(stored) = seen.filter(is_same) else {
            return from_record(api, key, last.as_deref()).await;
        };
        match Verdict::of_workload(key.kind, &stored) {
            Some(verdict) => return Ok(verdict),
            None if is_deleted => {
                return Ok(Verdict {
                    is_success: false,
                    state: "Deleted".to_owned(),
                    why: String::new(),
                    diagnosis: None,
                });
            }
            None if stored.diagnosis().is_some_and(|it| it.code == Code::INVALID_SPEC) => {
                bail!(
                    "{key} has no result until it is corrected: {}",
                    Summary::of(key.kind, &stored).why(&stored)
                )
            }
            None => say(stored
                .diagnosis()
                .map(|_| Summary::of(key.kind, &stored).why(&stored))
                .unwrap_or_default()),
        }
        last = Some(stored);
    }
}

/// The operator stores a job's record before the job's TTL may delete the job.
async fn from_record(api: &Api, key: &Key, last: Option<&Stored>) -> anyhow::Result<Verdict> {
    let name = last.map(|last| name_of(&last.meta));
    let run = Records::Cluster(api.clone()).find(key, name.as_deref()).await;
    match run.with_context(|| format!("there is no {key}"))? {
        Some(run) if run.has_ended() => Ok(Verdict::of_run(run)),
        Some(_) => bail!("{key} is gone, and its record has no result"),
        None => Err(LiveSnapshot::not_found(key)),
    }
}
