//! One reconcile of one workload, in five stages. Each stage is a module.

mod act;
mod create;
mod decide;
mod entry;
mod events;
mod observe;
mod preserve;
mod record;
mod schedule;
mod secrets;
mod state;

use std::sync::Arc;

use client::ApiError;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::Object;
use model::workload::Stored;
pub use state::WorkloadState;
use workloads::Workload;

use crate::Operator;
use crate::queue::Requeue;

/// What all stages of one reconcile share.
struct Reconcile<'a> {
    operator: &'a Operator,
    workload: &'static dyn Workload,
    key: &'a Key,
    /// The workload's metadata at the start of the reconcile.
    meta: &'a Meta,
}

impl Reconcile<'_> {
    async fn run(
        &self,
        stored: &Arc<Stored>,
        state: &mut WorkloadState,
    ) -> Result<Requeue, ApiError> {
        let observed = self.observe(stored, state).await?;
        let Some(mut decision) = self.decide(&observed, state).await else {
            return Ok(Requeue::OnChange);
        };
        // Write the status before acting, so that the plan's choices survive a crash.
        let recorded = self.record(&observed, &mut decision.plan, state).await?;
        state.deletions_due_at = self.preserve(&observed, &mut decision.plan);
        self.act(&mut decision.plan, state).await;
        Ok(self.schedule(&observed, &decision, recorded, state))
    }

    /// Waits for a permit, and runs `request` only while this process leads.
    async fn write<T>(
        &self,
        request: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        let Operator { writes, leadership, .. } = self.operator;
        let reply = writes.with_permit(&self.key.namespace, leadership.within_term(request)).await;
        reply.unwrap_or_else(|| Err(ApiError::unanswered("the operator no longer holds its lease")))
    }

    /// Merges the reply to a write into the cache, so the next reconcile sees it before the watch
    /// delivers it.
    fn cache_reply(&self, kind: Kind, object: Object) {
        self.operator.cache.merge_write(self.workload.selector(kind), object);
    }

    fn child_key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.key.namespace, name)
    }
}
