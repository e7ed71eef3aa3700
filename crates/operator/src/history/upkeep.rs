//! Lists the stored records, deletes those that are past the limits, and ends those whose workload
//! was deleted while no operator watched.

use std::sync::Arc;
use std::time::Duration;

use client::{ApiError, ListQuery};
use model::kind::{Key, Kind};
use model::run::{Run, RunResult};
use model::workload::Stored;
use tokio::time::sleep;
use tracing::warn;
use workloads::runs::{Ending, Update};

use super::ledger::{Ledger, Record};
use super::{History, State};

/// Only users' deletions make the ledger differ from what is stored.
const INTERVAL: Duration = Duration::from_secs(3600);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Retry slowly, so that a deliberately withheld permission does not fill the audit log.
const UNAVAILABLE_INTERVAL: Duration = Duration::from_secs(30);

impl History {
    pub(super) async fn keep_up(self: Arc<Self>, namespaces: Vec<String>) {
        let scopes = match &namespaces[..] {
            [] => vec![None],
            some => some.iter().map(|namespace| Some(&**namespace)).collect(),
        };
        loop {
            self.shared.leadership.wait_until_held().await;
            let epoch = self.shared.cache.epoch();
            let pause = match self.load(&scopes).await {
                Ok(()) => {
                    if let Some(Err(error)) =
                        self.shared.leadership.until_resigned(self.sweep()).await
                    {
                        self.note_failure("record", "", &error);
                    }
                    INTERVAL
                }
                Err(error) if matches!(error.code, 403 | 404) => {
                    if self.state.send_replace(State::Unavailable) != State::Unavailable {
                        let fix = "Upgrade the chart and the CRDs, or pass --history=false.";
                        warn!(%error, fix, "cannot list Runs, so no run is recorded");
                    }
                    UNAVAILABLE_INTERVAL
                }
                Err(error) => RETRY_INTERVAL.max(error.retry_after),
            };
            if epoch.run_until_cancelled(sleep(pause)).await.is_none() {
                self.state.send_replace(State::Loading(tokio::time::Instant::now()));
            }
        }
    }

    async fn load(&self, scopes: &[Option<&str>]) -> Result<(), ApiError> {
        let (_no_writes, mut ledger) =
            (self.writing.write().await, Ledger::new(self.options.limits));
        for namespace in scopes {
            let query = ListQuery::new(Kind::RUN, *namespace, "");
            let listed =
                self.shared.api.list_metadata(&query, |it| (it.key(Kind::RUN), Record::of(&it)));
            listed.await?.iter().for_each(|(key, record)| ledger.insert(key, *record));
        }
        *self.ledger.lock() = ledger;
        self.log_once.lock().reset();
        self.state.send_replace(State::Ready);
        Ok(())
    }

    async fn sweep(self: &Arc<Self>) -> Result<(), ApiError> {
        let next_excess = || self.ledger.lock().excess(self.now());
        while let Some(key) = next_excess() {
            self.delete(&key).await?;
        }
        let unfinished = self.ledger.lock().unfinished();
        for key in unfinished {
            if let Some(run) = self.shared.api.find::<Run>(&key).await?
                && let Some(workload) = self.gone_workload(&run).await?
            {
                let ending =
                    Ending { result: RunResult::Deleted, message: String::new(), diagnosis: None };
                let (attempt_id, logs, attempt) = Default::default();
                // A true ending that still waits in the backlog is stored first, and stays.
                self.submit(
                    &workload,
                    Update { key, spec: run.spec, attempt_id, logs, attempt, ending: Some(ending) },
                );
            }
        }
        Ok(())
    }

    /// A workload that is tracked gets its ending from its tracker.
    async fn gone_workload(&self, run: &Run) -> Result<Option<Key>, ApiError> {
        let Some(kind) = workloads::kind_of(&run.spec.api_version, &run.spec.kind) else {
            return Ok(None);
        };
        let key = Key::new(kind, &run.metadata.namespace, &run.spec.name);
        let is_tracked =
            || self.tracks.lock().get(&key).is_some_and(|it| it.run == run.metadata.name);
        if is_tracked() {
            return Ok(None);
        }
        let workload = self.shared.api.find::<Stored>(&key).await?;
        Ok(workload.is_none_or(|it| it.meta.uid != run.spec.uid).then_some(key))
    }

    /// For each namespace, its records and their bytes.
    pub fn usage(&self) -> Vec<(String, usize, usize)> {
        self.ledger.lock().usage()
    }
}
