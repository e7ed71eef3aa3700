//! Stage 5: decides when to reconcile again, if no watch wakes the workload first.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;
use workloads::Decision;

use super::observe::Observed;
use super::record::Recorded;
use super::{Reconcile, WorkloadState};
use crate::queue::Requeue;

/// Caps each timer, because timers use the monotonic clock, deadlines use the wall clock, and the
/// two drift apart.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

impl Reconcile<'_> {
    pub(super) fn schedule(
        &self,
        observed: &Observed,
        decision: &Decision,
        recorded: Recorded,
        state: &WorkloadState,
    ) -> Requeue {
        let status_due_at = match recorded {
            Recorded::AfterChildren => return Requeue::First,
            Recorded::DueAt(time) => Some(time),
            Recorded::Stored => None,
        };
        // If the set of refused writes has changed, reconcile now to update the diagnosis.
        let diagnosis_due_at = (state.refusals() != observed.refusals).then(Instant::now);
        let deadlines = [decision.plan.wake, decision.report.recheck_at]
            .map(|time| Some(self.monotonic(time?)));
        let timers = [
            status_due_at,
            diagnosis_due_at,
            state.next_retry(),
            state.queries_due_at,
            state.deletions_due_at,
        ];
        deadlines.into_iter().chain(timers).flatten().min().map_or(Requeue::OnChange, Requeue::At)
    }

    fn monotonic(&self, time: Timestamp) -> Instant {
        let wait =
            Duration::try_from(time.duration_since((self.operator.clock)())).unwrap_or_default();
        Instant::now() + wait.min(LONGEST_SLEEP)
    }
}
