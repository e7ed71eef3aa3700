//! Writes one update to the API server, and a finished run to the bucket.

use std::sync::Arc;
use std::time::Duration;

use client::ApiError;
use model::kind::{Key, Kind};
use model::run::{Attempt, Run, RunLog, SavedLog, archive};
use tokio::time::{sleep, timeout};
use workloads::runs::Update;

use super::ledger::Record;
use super::{History, State};
use crate::evidence::Lane;

/// With the pauses, this outlasts seven minutes without an API server.
const TRIES: u32 = 60;
const QUICK_TRIES: u32 = 6;
/// A webhook that hangs in one namespace keeps its permit for no longer than this.
const DEADLINE: Duration = Duration::from_secs(10);

/// A run after an update, and what the update added.
struct Updated {
    run: Run,
    attempt: Option<Attempt>,
    has_just_ended: bool,
}

impl Updated {
    fn new(stored: Option<Run>, update: &Update) -> Updated {
        let mut run = stored.unwrap_or_else(|| Run::new(&update.key, update.spec.clone()));
        // A workload that is being deleted may have lost the children that have its images.
        if !update.spec.images.is_empty() {
            run.spec.clone_from(&update.spec);
        }
        let attempt = update.attempt.clone().and_then(|attempt| run.append(attempt));
        let ending = update.ending.as_ref();
        let has_just_ended =
            ending.is_some_and(|it| run.end(it.result, &it.message, it.diagnosis.clone()));
        Updated { run, attempt, has_just_ended }
    }
}

impl History {
    pub(super) async fn store(self: &Arc<Self>, update: &Update, logs: &[SavedLog]) {
        let namespace = &*update.key.namespace;
        let state = self
            .state
            .subscribe()
            .wait_for(|it| !matches!(it, State::Loading(_)))
            .await
            .map(|it| *it);
        // Metrics and the bucket get the first result, since a second try may find its own write.
        let mut first = None;
        for tries in (1..=TRIES).filter(|_| matches!(state, Ok(State::Ready))) {
            let permit =
                (self.shared.gate.wait(Lane::Records, namespace).await, self.writing.read().await);
            let write =
                self.shared.leadership.within_term(self.write(update, logs, tries > 1, &mut first));
            let error = match timeout(DEADLINE, write).await {
                Ok(Some(Ok(()))) | Ok(None) => break,
                Ok(Some(Err(error))) => error,
                Err(late) => ApiError::unanswered(late.to_string()),
            };
            drop(permit);
            if error.is_namespace_terminating() || (error.is_not_found() && tries > 1) {
                // The namespace is going, with all its records.
                break;
            }
            if tries == QUICK_TRIES || !error.is_transient() {
                self.note_failure("record", namespace, &error);
            }
            if !error.is_transient() {
                break;
            }
            sleep(error.retry_after.max(Duration::from_millis(125 << tries.min(QUICK_TRIES))))
                .await;
        }
        let Updated { run, attempt, has_just_ended } =
            first.unwrap_or_else(|| Updated::new(None, update));
        self.shared.metrics.history.note(&run, attempt.as_ref(), has_just_ended);
        if has_just_ended {
            tokio::spawn(self.clone().archive(update.key.clone(), run));
        }
    }

    async fn write(
        &self,
        update: &Update,
        logs: &[SavedLog],
        is_retry: bool,
        first: &mut Option<Updated>,
    ) -> Result<(), ApiError> {
        let (api, key) = (&self.shared.api, &update.key);
        let log_key = Key { kind: Kind::RUN_LOG, ..key.clone() };
        let (stored, stored_log): (Option<Run>, Option<RunLog>) =
            match is_retry || self.ledger.lock().has(key) {
                true => (api.find(key).await?, api.find(&log_key).await?),
                false => (None, None),
            };
        let (exists, log_exists) = (stored.is_some(), stored_log.is_some());
        let updated = Updated::new(stored.clone(), update);
        let mut run = updated.run.clone();
        first.get_or_insert(updated);

        let mut log = stored_log.clone().unwrap_or_else(|| RunLog::new(&run));
        let attempt = run.status.attempt_count + i32::from(update.attempt.is_none());
        logs.iter().for_each(|saved| log.add(SavedLog { attempt, ..saved.clone() }));
        let has_log = !log.logs.is_empty();
        let bytes = run.stamp(if has_log { log.bytes() } else { 0 });

        let record = Record {
            bytes,
            updated_at: run.updated_at(),
            result: run.status.result,
            may_have_log: has_log,
        };
        self.make_room(key, record).await?;
        if stored.as_ref() != Some(&run) {
            let written = api.put(key, &run, exists).await;
            if written.as_ref().is_err_and(|error| !exists && !error.is_transient()) {
                self.ledger.lock().remove(key);
            }
            run.metadata.uid = written?.uid;
        }
        log.set_owner(&run.metadata);
        if has_log && stored_log.as_ref() != Some(&log) {
            api.put(&log_key, &log, log_exists).await?;
        }
        Ok(())
    }

    /// Deletes before it adds, so that the limits hold at all times.
    async fn make_room(&self, key: &Key, record: Record) -> Result<(), ApiError> {
        loop {
            let Some(victim) = self.ledger.lock().admit(key, record) else { return Ok(()) };
            self.delete(&victim).await?;
        }
    }

    pub(super) async fn delete(&self, run: &Key) -> Result<(), ApiError> {
        // The garbage collector would delete the RunLog too, but at a rate that it shares with pods.
        if self.ledger.lock().may_have_log(run) {
            self.shared.api.delete_by_name(&Key { kind: Kind::RUN_LOG, ..run.clone() }).await?;
        }
        self.shared.api.delete_by_name(run).await?;
        self.ledger.lock().remove(run);
        Ok(())
    }

    async fn archive(self: Arc<Self>, key: Key, run: Run) {
        const LONGEST_QUEUE: usize = 2000;
        let (Some(bucket), gate) = (&self.options.bucket, &self.shared.gate) else { return };
        if gate.backlog(Lane::Uploads, &key.namespace) >= LONGEST_QUEUE {
            return self.note_failure("bucket", &key.namespace, &"too many uploads are waiting");
        }
        let json = serde_json::to_vec(&run).unwrap_or_default();
        drop(run);
        let _permit = gate.wait(Lane::Uploads, &key.namespace).await;
        let path = archive::record(&key);
        if let Err(error) = bucket.put(&path.each_ref().map(String::as_str), json).await {
            self.note_failure("bucket", &key.namespace, &error);
        }
    }
}
