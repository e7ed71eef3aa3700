//! How an attempt ends: its result, retries, and the teardown before the next attempt.

use model::annotations::cancellation;
use model::kind::Kind;
use model::ray::job::is_flytes;
use model::ray::job_status::{JobStatus, RayJobStatus, Stage, without_logs};
use model::restarts::{RESTARTS, Restarts};
use serde_json::json;

use super::{Planner, submitter};

/// The values of `status.reason`. Clients match on these names.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reason {
    AppFailed,
    SubmissionFailed,
    DeadlineExceeded,
    PreRunningDeadlineExceeded,
    JobStatusCheckTimeoutExceeded,
    JobDeploymentStatusTransitionGracePeriodExceeded,
}

impl Planner<'_> {
    /// Ends the attempt with the final status that Ray gave it.
    pub(super) fn finish(&mut self, reason: Option<Reason>) {
        let status = &mut self.plan.status;
        let is_success = status.job_status == JobStatus::Succeeded;
        // Flyte treats `Complete` as success, so a stopped job must fail instead.
        if status.job_status == JobStatus::Failed || (!is_success && is_flytes(&self.job.meta)) {
            return self.retry_or_fail(reason.unwrap_or(Reason::AppFailed));
        }
        status.succeeded = status.succeeded.saturating_add(is_success.into());
        status.reason = reason.map(|reason| format!("{reason:?}")).unwrap_or_default();
        self.end(Stage::Complete);
    }

    /// Also sets `jobStatus` to FAILED, for a job that Ray has lost and cannot report on.
    pub(super) fn fail_in_ray(&mut self, reason: Reason, message: String) {
        self.plan.status.job_status = JobStatus::Failed;
        self.fail(reason, message);
    }

    pub(super) fn end_for_lost_head(&mut self, how: &str) {
        self.plan.status.job_status = JobStatus::Failed;
        self.set_message(&format!("The Ray head was lost, and the job with it: {how}."));
        match self.vanished_head().filter(|_| self.disruption().is_none()) {
            Some(disruption) => self.end_disrupted_attempt(Reason::AppFailed, &disruption),
            None => self.retry_or_fail(Reason::AppFailed),
        }
    }

    pub(super) fn fail(&mut self, reason: Reason, message: String) {
        self.set_message(&message);
        self.retry_or_fail(reason);
    }

    /// Fails the job without a retry, whatever `backoffLimit` allows.
    pub(super) fn fail_for_good(&mut self, reason: Reason, message: String) {
        self.set_message(&message);
        self.count_failure(reason);
        self.end(Stage::Failed);
    }

    /// A job that Ray has already finished keeps its result.
    pub(super) fn cancel_if_asked(&mut self) -> bool {
        let status = &self.plan.status;
        let has_result =
            status.job_deployment_status.is_final() || status.job_status == JobStatus::Succeeded;
        let Some(how) = cancellation(&self.job.meta).filter(|_| !has_result) else { return false };
        self.fail_for_good(Reason::AppFailed, format!("The RayJob {how}."));
        true
    }

    fn set_message(&mut self, message: &str) {
        self.plan.status.message = text::lines(message, 2 * text::QUOTE_LIMIT);
    }

    fn count_failure(&mut self, reason: Reason) {
        self.plan.status.failed = self.plan.status.failed.saturating_add(1);
        self.plan.status.reason = format!("{reason:?}");
    }

    fn retry_or_fail(&mut self, reason: Reason) {
        let was_running = self.plan.status.job_deployment_status == Stage::Running;
        if let Some(disruption) = self.disruption().filter(|_| was_running) {
            return self.end_disrupted_attempt(reason, &disruption);
        }
        self.count_failure(reason);
        let status = &self.plan.status;
        if status.failed > self.job.spec.backoff_limit {
            return self.end(Stage::Failed);
        }
        // The next attempt clears the message, so keep it in an Event and an annotation.
        let note =
            format!("Attempt {} failed with {}: {}", status.failed, status.reason, status.message);
        let (count, cause) =
            (status.failed.unsigned_abs(), without_logs(&status.message, &self.job.spec));
        self.plan.warn("RetryingRayJob", note);
        let restarts = Restarts { count, ..Restarts::after(None, &cause, self.cx.time()) };
        self.plan.annotate(&self.job.meta, RESTARTS, &json!(restarts).to_string());
        self.keep_cluster_record();
        self.start_over();
    }

    pub(super) fn start_over(&mut self) {
        self.plan.ray_calls.clear();
        // Flyte does not know `Retrying`. `Suspending` without `spec.suspend` has the same effect.
        self.enter(if is_flytes(&self.job.meta) { Stage::Suspending } else { Stage::Retrying });
    }

    fn end(&mut self, stage: Stage) {
        self.plan.status.end_time = Some(self.cx.time());
        self.plan.ray_calls.clear();
        self.enter(stage);
    }

    /// Deletes the attempt's cluster and submitter before the next attempt starts. Completes even
    /// if `suspend` is unset again.
    pub(super) fn tear_down(&mut self) {
        let is_retry = self.plan.status.job_deployment_status == Stage::Retrying;
        let why = if is_retry { "the job starts again" } else { "the job is suspended" };
        let cluster = self.own_cluster().map(|cluster| &cluster.meta);
        let submitter = self.seen.submitter.as_ref().map(|job| &job.meta);
        self.plan.delete(Kind::RAY_CLUSTER, "RayCluster", cluster, why);
        self.plan.delete(Kind::JOB, submitter::ROLE, submitter, why);
        if cluster.is_some() || submitter.is_some() || self.may_old_head_run() {
            return;
        }
        let RayJobStatus { succeeded, failed, start_time, observed_generation, .. } =
            self.plan.status;
        self.plan.status = RayJobStatus {
            succeeded,
            failed,
            start_time,
            observed_generation,
            ..RayJobStatus::default()
        };
        self.enter(if is_retry { Stage::New } else { Stage::Suspended });
    }
}
