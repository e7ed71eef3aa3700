//! Reads past runs and their saved logs, from the cluster or from a bucket.

mod archive;
mod findings;
pub mod words;

use anyhow::{Context, anyhow, bail};
use client::{Api, ApiError, Bucket, ListQuery};
pub use findings::report;
use model::kind::{Key, Kind};
use model::run::{Attempt, LogRole, Run, RunLog, SavedLog, selector};

use crate::WorkloadRef;

pub enum Records {
    Cluster(Api),
    Bucket(Bucket),
}

impl Records {
    /// Whether a list of this length may lack older runs.
    pub fn is_cut(&self, runs: &[Run]) -> bool {
        matches!(self, Records::Bucket(_)) && runs.len() >= archive::MOST_RUNS
    }

    /// With the latest first. `None` means all namespaces, all workloads, and all their runs.
    pub async fn list(
        &self,
        namespace: Option<&str>,
        workload: Option<&WorkloadRef>,
        run: Option<&str>,
    ) -> anyhow::Result<Vec<Run>> {
        let mut runs = match self {
            Records::Cluster(api) => {
                let labels = workload.map(|it| selector(it.kind, &it.name)).unwrap_or_default();
                let query = ListQuery::new(Kind::RUN, namespace, &labels);
                api.list(&query, |json| serde_json::from_str(json).map(Some))
                    .await
                    .map_err(explain)?
                    .0
            }
            Records::Bucket(bucket) => archive::list(bucket, namespace, workload, run).await?,
        };
        let is_named = |it: &WorkloadRef, run: &Run| {
            (it.kind.name(), &it.name) == (&*run.spec.kind, &run.spec.name)
        };
        runs.retain(|run| workload.is_none_or(|workload| is_named(workload, run)));
        runs.retain(|it| run.is_none_or(|name| it.metadata.name == name));
        sort(&mut runs);
        Ok(runs)
    }

    /// The run with this name, or else the workload's latest.
    pub async fn find(&self, workload: &Key, run: Option<&str>) -> anyhow::Result<Option<Run>> {
        let named = WorkloadRef { kind: workload.kind, name: workload.name.clone() };
        let mut runs = self.list(Some(&workload.namespace), Some(&named), run).await?.into_iter();
        match run {
            Some(name) => runs.next().map(Some).with_context(|| {
                format!("{workload} has no run {name}; `heliostat history` lists the runs")
            }),
            None => Ok(runs.next()),
        }
    }

    /// The logs of this attempt, or else of the latest one that has any. The likely cause is first.
    pub async fn logs(&self, run: &Run, attempt: Option<i32>) -> anyhow::Result<Vec<SavedLog>> {
        let key = Key::new(Kind::RUN_LOG, &run.metadata.namespace, &run.metadata.name);
        let all = match self {
            Records::Cluster(api) => {
                let saved = api.find::<RunLog>(&key).await.context("cannot read the saved logs")?;
                saved.map(|saved| saved.logs).unwrap_or_default()
            }
            Records::Bucket(bucket) => return archive::logs(bucket, &key, run, attempt).await,
        };
        let number = attempt.or(all.iter().map(|log| log.attempt).max());
        let mut logs: Vec<_> = all.into_iter().filter(|log| Some(log.attempt) == number).collect();
        // The submitter's log is a copy of Ray's.
        if logs.iter().any(|log| log.role == LogRole::RayJob) {
            logs.retain(|log| log.role != LogRole::Leader);
        }
        Ok(logs)
    }
}

/// The latest first.
pub fn sort(runs: &mut [impl std::borrow::Borrow<Run>]) {
    runs.sort_by_key(|run| {
        std::cmp::Reverse((run.borrow().updated_at(), run.borrow().spec.created_at))
    });
}

pub fn attempt_of(run: &Run, number: i32) -> anyhow::Result<&Attempt> {
    let kept: Vec<_> = run.status.attempts.iter().map(|it| it.number.to_string()).collect();
    match (run.attempt(number), &kept[..]) {
        (Some(attempt), _) => Ok(attempt),
        (None, []) => bail!("no attempt of {} has ended yet", run.workload()),
        (None, kept) => {
            bail!(
                "the record of {} has no attempt {number}; it has {}",
                run.workload(),
                kept.join(", ")
            )
        }
    }
}

pub fn explain(error: ApiError) -> anyhow::Error {
    match error.code {
        404 => anyhow!(
            "the CRD runs.heliostat.dev is not installed, so no run is recorded; upgrade Heliostat"
        ),
        _ => anyhow!(error).context("cannot list the runs"),
    }
}
