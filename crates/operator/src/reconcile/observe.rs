//! Stage 1: collects the workload, and what earlier reconciles learnt about it. Its children are
//! read in stage 2.

use std::sync::Arc;

use client::ApiError;
use diagnose::QueryResults;
use model::nodes::Nodes;
use model::ray::dashboard::Answer;
use model::refusal::Refusal;
use model::stall::Output;
use model::workload::Stored;
use plan::PodNames;
use workloads::Situation;

use super::{Reconcile, WorkloadState};
use crate::Operator;
use crate::evidence::StallWatch;

pub struct Observed {
    pub stored: Arc<Stored>,
    pub refusals: Vec<Refusal>,
    pub query_results: QueryResults,
    answers: Vec<Answer>,
    pub output: Option<Output>,
    pod_names: PodNames,
}

impl Reconcile<'_> {
    pub(super) async fn observe(
        &self,
        stored: &Arc<Stored>,
        state: &WorkloadState,
    ) -> Result<Observed, ApiError> {
        // A failed write may still have been applied, which leaves the cached workload stale. A
        // status write would detect that as a conflict, but a plan may have no status to write.
        if state.failed_reconciles > 0 {
            self.confirm_cache_is_current().await?;
        }
        let mut stored = stored.clone();
        if let Some(pruned) =
            state.pruned.as_ref().filter(|pruned| pruned.kept == stored.status_json())
        {
            Arc::make_mut(&mut stored).set_status(&pruned.written);
        }
        Ok(Observed {
            stored,
            refusals: state.refusals(),
            query_results: self.operator.queries.results(&state.queries),
            answers: state.ray_replies.answers(),
            output: state.stall_watch.as_ref().and_then(StallWatch::output),
            pod_names: state.pod_names.clone(),
        })
    }

    async fn confirm_cache_is_current(&self) -> Result<(), ApiError> {
        let is_current = self.operator.api.get(self.key).await?.meta().resource_version
            == self.meta.resource_version;
        is_current.then_some(()).ok_or_else(|| ApiError::new(409, "the watch lags behind"))
    }
}

impl Observed {
    pub fn situation<'a>(&'a self, operator: &'a Operator, nodes: &'a Nodes) -> Situation<'a> {
        let fresh = Situation::fresh((operator.clock)(), &operator.settings, &self.query_results);
        Situation {
            nodes,
            pod_names: &self.pod_names,
            refusals: &self.refusals,
            answers: &self.answers,
            output: self.output.as_ref(),
            ..fresh
        }
    }
}
