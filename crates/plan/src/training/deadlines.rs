//! The limits on a job's duration. Both count from `status.startTime`.

use jiff::SignedDuration;
use model::annotations;
use model::diagnosis::Code;
use model::time::after;
use model::training::Framework;
use model::training::status::Stage;
use model::view::Phase;

use super::Planner;

impl<F: Framework> Planner<'_, F> {
    pub(super) fn fail_if_late(&mut self) -> bool {
        let Some(lateness) = self.passed_active_deadline().or_else(|| self.passed_start_deadline())
        else {
            return false;
        };
        // These diagnoses are about the spec, and do not explain a delay.
        let cause = self
            .cx
            .diagnosis
            .as_ref()
            .filter(|it| ![Code::EDIT_NOT_APPLIED, Code::TRAINS_ALONE].contains(&it.code));
        let cause = cause
            .map(|it| format!(" It was held up by {}: {}", it.code, it.summary))
            .unwrap_or_default();
        self.record().enter(Stage::Failed, &format!("{lateness}.{cause}"));
        true
    }

    /// Time spent waiting for a PodGroup's admission does not count.
    pub(super) fn passed_active_deadline(&mut self) -> Option<String> {
        let seconds = self
            .policy
            .active_deadline_seconds
            .filter(|_| self.plan.status.last_reconcile_time.is_none())?;
        let is_late = self.has_lasted(SignedDuration::from_secs(seconds));
        is_late.then(|| format!("has passed its activeDeadlineSeconds of {seconds}"))
    }

    fn passed_start_deadline(&mut self) -> Option<String> {
        let limit =
            annotations::start_deadline(&self.job.meta).or(self.cx.settings.start_deadline)?;
        let mut pods = self.replica_index.members.values().map(|member| member.pod);
        self.history.has_started |= self.replica_index.is_complete(self.layout)
            && pods.all(|pod| pod.phase != Phase::Pending);
        let is_late = !self.history.has_started && self.has_lasted(limit);
        is_late
            .then(|| format!("did not start all its pods within its start deadline of {limit:#}"))
    }

    fn has_lasted(&mut self, limit: SignedDuration) -> bool {
        let started = self.plan.status.start_time;
        started
            .is_some_and(|started| self.plan.is_due(after(started.timestamp(), limit), self.cx.now))
    }
}
