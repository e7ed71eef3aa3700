//! The entry point of a reconcile: decides whether it may start now, and handles its result and
//! retries.

use std::sync::Arc;

use client::ApiError;
use model::kind::Key;
use model::workload::Stored;
use plan::Event;
use tokio::time::Instant;
use tracing::warn;
use workloads::{CacheError, Objects, Summary};

use super::state::backoff;
use super::{Reconcile, WorkloadState};
use crate::Operator;
use crate::dispatch::{Outcome, Reconciler};
use crate::queue::Requeue;

/// A spec above this size is large, and only a few large specs are reconciled at once. A decoded
/// spec can be fifty times the size of its text.
const LARGE_SPEC_BYTES: usize = 32 << 10;

impl Reconciler for Operator {
    async fn reconcile(&self, key: &Key) -> (Outcome, Requeue) {
        let Some((workload, stored)) = workloads::of(key.kind).zip(self.own_workload(key)) else {
            return (Outcome::Success, Requeue::OnChange);
        };
        if let Some(requeue) = self.postponement(key, &stored) {
            return (Outcome::Requeue, requeue);
        }
        let earlier = self.states.lock().remove(key);
        let mut state = WorkloadState::resume(earlier, &stored.meta);
        let result = Reconcile { operator: self, workload, key, meta: &stored.meta }
            .run(&stored, &mut state)
            .await;
        let finished = match result {
            Ok(requeue) => {
                state.failed_reconciles = 0;
                state.log_once.reset();
                (Outcome::Success, requeue)
            }
            Err(error) => self.retry(key, &error, &mut state),
        };
        // Most workloads of a large fleet have ended.
        let is_over = matches!(finished, (Outcome::Success, Requeue::OnChange))
            && state.is_idle()
            && Summary::of(key.kind, &stored).phase.has_ended();
        if !is_over {
            self.states.lock().insert(key.clone(), state);
        }
        finished
    }

    fn report_panic(&self, key: &Key) {
        if let Ok(Some(workload)) = self.cache.reader(key).find(key) {
            let note = "Heliostat hit an internal error on this workload and will retry. The operator's log has the details.";
            let (reason, note) = ("InternalError".to_owned(), note.to_owned());
            self.events.emit(
                key.kind,
                workload.meta(),
                Event { is_warning: true, reason, action: "Reconcile", note },
            );
        }
    }
}

impl Operator {
    /// `None` if the workload is deleted, an upstream operator serves it, or its watch has not
    /// synced.
    fn own_workload(&self, key: &Key) -> Option<Arc<Stored>> {
        match <dyn Objects>::get::<Stored>(&self.cache.reader(key), key) {
            Ok(Some(stored)) if self.serves(key) => Some(stored),
            Err(CacheError::NotSynced) => None,
            _ => {
                self.states.lock().remove(key);
                self.history.iter().for_each(|history| history.forget(key));
                None
            }
        }
    }

    pub(super) fn serves(&self, key: &Key) -> bool {
        self.kinds.contains(&key.kind)
            && !self.upstream_operators.manage(key)
            && !self.cache.has_foreign_crd(key.kind)
    }

    fn postponement(&self, key: &Key, stored: &Stored) -> Option<Requeue> {
        let throttled_until = self.states.lock().get(key).and_then(|state| state.throttled_until);
        let needs_large_slot =
            || stored.spec_bytes() > LARGE_SPEC_BYTES && !self.queue.runs_as_large(key);
        match throttled_until.filter(|end| Instant::now() < *end) {
            Some(end) => Some(Requeue::At(end)),
            None => needs_large_slot().then_some(Requeue::AsLarge),
        }
    }

    fn retry(&self, key: &Key, error: &ApiError, state: &mut WorkloadState) -> (Outcome, Requeue) {
        state.failed_reconciles = state.failed_reconciles.saturating_add(1);
        state.throttled_until = Some(Instant::now() + error.retry_after);
        // A 409 or 404 means that the workload changed or was deleted during the reconcile. The
        // watch will deliver that change.
        let is_routine = error.is_conflict() || error.is_not_found();
        if !is_routine && self.leadership.is_held() && state.log_once.is_new(&error.message) {
            warn!(kind = %key.kind, namespace = &*key.namespace, name = key.name, %error, "cannot update the workload; retrying");
        }
        let outcome = if is_routine { Outcome::Requeue } else { Outcome::Error };
        (outcome, Requeue::At(Instant::now() + backoff(state.failed_reconciles)))
    }
}
