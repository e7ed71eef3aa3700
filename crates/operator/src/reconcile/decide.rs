//! Stage 2: runs the kind's rules and planner over the cache, and starts the queries that the rules
//! ask for.

use workloads::Decision;

use super::observe::Observed;
use super::{Reconcile, WorkloadState};

impl Reconcile<'_> {
    /// `None` while a watch has not synced, and for a workload that another controller manages.
    pub(super) async fn decide(
        &self,
        observed: &Observed,
        state: &mut WorkloadState,
    ) -> Option<Decision> {
        let (operator, cache) = (self.operator, self.operator.cache.reader(self.key));
        let decide = || {
            let nodes = operator.cache.nodes();
            self.workload.decide(&observed.stored, observed.situation(operator, &nodes), &cache)
        };
        let mut decision = decide()?;
        // Children created by another operator lack the label that our watches select, so the plan
        // treats them as missing. Adopt them, and plan again.
        let may_have_other_children = state.is_first_plan() && !decision.plan.status.is_first;
        if may_have_other_children && self.adopt_existing(&decision.plan.actions).await {
            decision = decide()?;
        }
        state.queries = std::mem::take(&mut decision.report.queries);
        state.queries_due_at =
            operator.queries.fetch_stale(self.key, &state.queries, &observed.query_results);
        operator.stalls.keep(self.key, decision.stall_watch.take(), &mut state.stall_watch);
        Some(decision)
    }
}
