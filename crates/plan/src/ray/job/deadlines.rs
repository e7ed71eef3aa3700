//! The limits on an attempt's duration. All count from `status.startTime`.

use jiff::SignedDuration;
use model::annotations;
use model::ray::job_status::JobStatus;
use model::time::after;

use super::ending::Reason;
use super::{Planner, headline};

impl Planner<'_> {
    /// Whether `activeDeadlineSeconds` or the start deadline has passed.
    pub(super) fn is_past_deadline(&mut self) -> bool {
        self.passed_seconds(self.job.spec.active_deadline_seconds).is_some()
            || self.passed_start_deadline().is_some()
    }

    /// Neither deadline is retried, whatever `backoffLimit` says.
    pub(super) fn fail_if_past_deadline(&mut self) -> bool {
        if let Some(seconds) = self.passed_seconds(self.job.spec.active_deadline_seconds) {
            self.fail_for_good(
                Reason::DeadlineExceeded,
                self.has_passed("activeDeadlineSeconds", seconds),
            );
        } else if let Some(limit) = self.passed_start_deadline() {
            let plain =
                || format!("The job did not start in Ray within its start deadline of {limit:#}.");
            self.fail_for_good(
                Reason::PreRunningDeadlineExceeded,
                headline(self.cx).unwrap_or_else(plain),
            );
        } else {
            return false;
        }
        true
    }

    pub(super) fn fail_if_late_to_run(&mut self) -> bool {
        let Some(seconds) = self.passed_seconds(self.job.spec.pre_running_deadline_seconds) else {
            return false;
        };
        self.fail(
            Reason::PreRunningDeadlineExceeded,
            self.has_passed("preRunningDeadlineSeconds", seconds),
        );
        true
    }

    fn has_passed(&self, field: &str, seconds: i32) -> String {
        let cause = headline(self.cx)
            .map(|headline| format!(" It was held up by {headline}"))
            .unwrap_or_default();
        format!("The RayJob has passed the {field} of {seconds}.{cause}")
    }

    /// Unlike `preRunningDeadlineSeconds`, the start deadline applies until Ray has started the
    /// job.
    fn passed_start_deadline(&mut self) -> Option<SignedDuration> {
        let is_unstarted =
            matches!(self.plan.status.job_status, JobStatus::Unseen | JobStatus::Pending);
        let limit = annotations::start_deadline(&self.job.meta).or(self.cx.settings.start_deadline);
        limit.filter(|&limit| is_unstarted && self.has_lasted(limit))
    }

    fn passed_seconds(&mut self, limit: Option<i32>) -> Option<i32> {
        limit.filter(|&seconds| self.has_lasted(SignedDuration::from_secs(seconds.into())))
    }

    fn has_lasted(&mut self, limit: SignedDuration) -> bool {
        let started = self.plan.status.start_time;
        started
            .is_some_and(|started| self.plan.is_due(after(started.timestamp(), limit), self.cx.now))
    }
}
