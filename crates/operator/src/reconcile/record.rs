//! Stage 3: writes the workload's metadata and then its status. Each write fails if the workload
//! has changed since it was read.

use std::mem::take;

use client::ApiError;
use model::nodes::Nodes;
use model::object::View;
use model::refusal::Verb;
use model::workload::Stored;
use plan::Plan;
use serde_json::{Map, Value, json};
use tokio::time::Instant;
use tracing::info;
use workloads::{Situation, StatusChange, StatusUpdate, WriteTiming};

use super::observe::Observed;
use super::state::{Pruned, Write};
use super::{Reconcile, WorkloadState};

/// Whether the planned status was written or deferred.
pub enum Recorded {
    Stored,
    /// Deferred to the next reconcile, so that the children are created first. A status write costs
    /// the API server more than a pod create.
    AfterChildren,
    /// The status has no news. The write is deferred until this time, to batch further changes.
    DueAt(Instant),
}

impl Reconcile<'_> {
    pub(super) async fn record(
        &self,
        observed: &Observed,
        plan: &mut Plan<StatusUpdate>,
        state: &mut WorkloadState,
    ) -> Result<Recorded, ApiError> {
        let version = match self.write_metadata(take(&mut plan.metadata)).await {
            Ok(version) => version,
            Err(error) => return Err(self.report_refused_metadata(error, observed, state).await),
        };
        if plan.status.timing == WriteTiming::AfterFirstChildren && state.defers_status() {
            return Ok(Recorded::AfterChildren);
        }
        let burst = &self.operator.burst;
        if plan.status.timing == WriteTiming::AfterBurst
            && burst.is_on()
            && let Some(time) = state.first_status_due_at()
        {
            burst.wake_after(self.key);
            return Ok(Recorded::DueAt(time));
        }
        if let Some(time) = state.counts_due_at(plan.status.timing == WriteTiming::CountsOnly) {
            return Ok(Recorded::DueAt(time));
        }
        match self.write_status(&version, plan.status.change.take(), state).await {
            // Removing the last finalizer deleted the workload. Its Events are emitted anyway.
            Err(error) if error.is_not_found() && self.meta.is_terminating() => {
                Ok(Recorded::Stored)
            }
            written => written.map(|()| Recorded::Stored),
        }
    }

    /// Returns the workload's resource version afterwards.
    async fn write_metadata(&self, mut patch: Map<String, Value>) -> Result<String, ApiError> {
        if patch.is_empty() {
            return Ok(self.meta.resource_version.clone());
        }
        patch.insert("resourceVersion".to_owned(), json!(self.meta.resource_version));
        let object = self
            .write(self.operator.api.merge_patch(self.key, &json!({"metadata": patch})))
            .await?;
        let version = object.meta().resource_version.clone();
        self.cache_reply(self.key.kind, object);
        Ok(version)
    }

    /// Reports a rejected metadata patch in the status. Otherwise an admission policy that rejects
    /// the patch would stall the workload silently.
    async fn report_refused_metadata(
        &self,
        error: ApiError,
        observed: &Observed,
        state: &mut WorkloadState,
    ) -> ApiError {
        // A 500 is reported too, because it is what an unreachable webhook causes.
        if error.is_transient() && error.code != 500 {
            return error;
        }
        let kind = self.key.kind;
        let write = Write { verb: Verb::Update, kind, role: kind.name(), subject: String::new() };
        let refusals = [write.refused(self.key.name.clone(), error.clone())];
        let nodes = Nodes::default();
        let situation =
            Situation { refusals: &refusals, ..observed.situation(self.operator, &nodes) };
        let held = self.workload.hold(&observed.stored, situation).plan.status;
        self.write_status(&self.meta.resource_version, held.change, state)
            .await
            .err()
            .unwrap_or(error)
    }

    async fn write_status(
        &self,
        version: &str,
        change: Option<StatusChange>,
        state: &mut WorkloadState,
    ) -> Result<(), ApiError> {
        let Some(StatusChange { status, new_state, diagnosis_event }) = change else {
            return Ok(());
        };
        let object =
            self.write(self.operator.api.replace_status(self.key, version, status.clone())).await?;
        let pruned = Stored::of(&object).filter(|stored| self.workload.status(stored) != status);
        state.pruned = pruned.map(|stored| Pruned { written: status, kept: stored.status_json() });
        self.cache_reply(self.key.kind, object);
        if let Some(new_state) = new_state {
            info!(kind = %self.key.kind, namespace = &*self.key.namespace, name = self.key.name, "now {new_state}");
        }
        diagnosis_event.into_iter().for_each(|event| self.emit(event));
        Ok(())
    }
}
