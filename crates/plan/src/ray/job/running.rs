//! The `Running` stage. Ray's job status decides the result. The submitter and the deadlines decide
//! only if Ray reports no final status.

use jiff::{SignedDuration, Timestamp};
use model::diagnosis::quotes_logs;
use model::ray::dashboard::{Call, JobInfo, Reply, Request};
use model::ray::job::SubmissionMode;
use model::ray::job_status::{JobStatus, RayJobInfo, Stage, without_logs};
use model::ray::keys;
use model::time::{Time, after};
use text::traceback::without_traceback;

use super::ending::Reason;
use super::submitter::{self, Submitter};
use super::{Planner, children, head};

/// Ray has no watch for jobs. A submitter that exits triggers a reconcile sooner.
const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(2);
/// How long a job may stay unfinished in Ray after its submitter has exited.
const AFTER_SUBMITTER_SECONDS: i64 = 30;
/// How long to wait for the Job controller to mark the submitter's Job as finished. Clients read
/// that Job as soon as the RayJob ends.
const JOB_CONTROLLER_SECONDS: i64 = 10;

impl Planner<'_> {
    pub(super) fn run(&mut self) {
        self.record_cluster();
        children::job_service(self.job, self.seen, self.cx.settings, &mut self.plan);
        let submitter = Submitter::of(self.job, self.seen, self.cx.now);
        let head_loss = self.head_loss();

        let reply = match &head_loss {
            None if !self.plan.status.job_status.is_terminal() => self.ask_ray(&submitter),
            _ => None,
        };
        match &reply {
            Some(Reply::Job(info)) if self.is_another_attempts(info) => {
                return self.fail_for_taken_id();
            }
            Some(Reply::Job(info)) => self.record(info),
            Some(Reply::Unreachable(_)) => {}
            // The outage may yet turn out to be a restart of the head's node.
            Some(Reply::NoSuchJob) if self.plan.status.job_status != JobStatus::Unseen => {}
            Some(_) => self.plan.status.job_status_check_failure_start_time = None,
            None => {}
        }
        let ray_is_silent =
            head_loss.is_some() || matches!(reply, Some(Reply::Unreachable(_) | Reply::NoSuchJob));
        if let Some(result) = submitter
            .result()
            .filter(|_| ray_is_silent && !self.plan.status.job_status.is_terminal())
        {
            self.plan.status.message =
                "Ray could not be asked; this is the result that the submitter saw.".to_owned();
            self.plan.status.job_status = result;
        }

        if self.plan.status.job_status.is_terminal() {
            if !self.waits_for_node() {
                self.finish_after_submitter(&submitter, head_loss.is_some());
            }
        } else if self.job.spec.suspend && (head_loss.is_some() || reply.is_some()) {
            self.enter(Stage::Suspending);
        } else if let Some(how) = head_loss {
            self.end_for_lost_head(&how);
        } else if let Some(reply) = reply
            && !self.fail_if_past_deadline()
            && (matches!(reply, Reply::Unreachable(_)) || !self.apply_edit())
        {
            self.check_unfinished(&reply, &submitter);
        }
    }

    /// Submits the job or polls its status. Returns Ray's reply, if one has arrived.
    fn ask_ray(&mut self, submitter: &Submitter) -> Option<Reply> {
        let is_final_check = self.job.spec.suspend
            || self.is_past_deadline()
            || submitter.has_ended()
            || self.has_edit_to_apply();
        let is_unsubmitted = self.job.spec.submission_mode == SubmissionMode::Http
            && self.plan.status.job_status == JobStatus::Unseen;
        self.ask(if is_unsubmitted && !is_final_check {
            Request::Submit {
                body: submitter::request(self.job, &self.plan.status),
                session: self.job.meta.annotation(keys::RAY_SESSION).map(str::to_owned),
            }
        } else {
            Request::Status { is_final_check }
        })
    }

    /// Returns the latest reply to `request`, and repeats the call every `POLL_INTERVAL`.
    pub(super) fn ask(&mut self, request: Request) -> Option<Reply> {
        let Some(dashboard) = self.seen.cluster.as_ref().and_then(head::dashboard) else {
            return Some(Reply::Unreachable("the cluster has no running head".to_owned()));
        };
        let call = Call { dashboard, job_id: self.plan.status.job_id.clone(), request };
        let answer = self.seen.answer_to(&call);
        if answer
            .is_none_or(|answer| self.plan.is_due(after(answer.at, POLL_INTERVAL), self.cx.now))
        {
            self.plan.ray_calls.push(call);
        }
        answer.map(|answer| answer.reply.clone())
    }

    fn record(&mut self, info: &JobInfo) {
        let time = |millis: Option<i64>| {
            Timestamp::from_millisecond(millis.filter(|&ms| ms > 0)?).ok().map(Time::from)
        };
        let message = info.message.as_deref().unwrap_or_default();
        let message = match self.quotes_logs() {
            true => text::lines(message, 4 * text::QUOTE_LIMIT),
            false => without_logs(message, &self.job.spec),
        };
        let status = &mut self.plan.status;
        (status.job_status, status.message) = (info.status.clone(), message);
        status.ray_job_info =
            RayJobInfo { start_time: time(info.start_time), end_time: time(info.end_time) };
        status.job_status_check_failure_start_time = None;
    }

    fn quotes_logs(&self) -> bool {
        quotes_logs(&self.job.meta, self.cx.settings.logs_in_status)
    }

    /// Gives the submitter time to copy the end of the log before the cluster can be deleted.
    fn finish_after_submitter(&mut self, submitter: &Submitter, head_is_lost: bool) {
        let may_wait = !head_is_lost && !self.job.spec.suspend && !self.is_past_deadline();
        let (due, reason) = match (submitter, self.plan.status.ray_job_info.end_time) {
            (Submitter::Active, Some(ended)) if may_wait => (
                ended.plus_seconds(self.cx.settings.ray.submitter_grace_seconds),
                Some(Reason::JobDeploymentStatusTransitionGracePeriodExceeded),
            ),
            (Submitter::Finished { at, .. } | Submitter::LostTouch { at }, _)
                if may_wait && submitter::job_is_about_to_end(self.seen) =>
            {
                (at.plus_seconds(JOB_CONTROLLER_SECONDS), None)
            }
            _ => return self.finish(None),
        };
        if self.plan.is_due(due, self.cx.now) {
            self.finish(reason);
        }
    }

    fn fail_as_forgotten(&mut self) {
        if !self.waits_for_head_status() {
            self.plan.status.job_status_check_failure_start_time = None;
            let message = format!("Ray no longer knows job {}.", self.plan.status.job_id);
            self.fail_in_ray(Reason::AppFailed, message);
        }
    }

    fn check_unfinished(&mut self, reply: &Reply, submitter: &Submitter) {
        let job_id = self.plan.status.job_id.clone();
        match (reply, submitter) {
            (Reply::Unreachable(_), _) if self.is_head_silent() => {
                self.plan.status.job_status_check_failure_start_time = None;
            }
            (Reply::Rejected(traceback), _) => {
                let why =
                    traceback.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default();
                self.fail(Reason::SubmissionFailed, format!("Ray refused the job: {why}"));
            }
            (Reply::NoSuchJob, _) if self.plan.status.job_status != JobStatus::Unseen => {
                self.fail_as_forgotten();
            }
            (_, Submitter::Failed { what, last_end, .. }) => {
                let how =
                    last_end.as_ref().map(|end| submitter::how_it_ended(end, self.quotes_logs()));
                let how = how.map(|how| format!("; it {how}")).unwrap_or_default();
                self.fail(
                    Reason::SubmissionFailed,
                    format!("Job submission has failed: {what}{how}."),
                );
            }
            // Nothing has run, so even a job that may run only once can start again.
            (Reply::NoSuchJob, Submitter::Disrupted(disruption)) => {
                let note = format!("The job was not submitted: pod {disruption}");
                self.plan.warn("RetryingRayJob", note);
                self.start_over();
            }
            (Reply::NoSuchJob, Submitter::Deleted) => {
                self.fail(
                    Reason::SubmissionFailed,
                    "The submitter was deleted before it submitted the job.".to_owned(),
                );
            }
            (Reply::NoSuchJob, Submitter::Finished { .. } | Submitter::LostTouch { .. }) => {
                self.fail(
                    Reason::AppFailed,
                    format!("The submitter finished, but Ray has no job {job_id}."),
                );
            }
            (Reply::NoSuchJob, Submitter::Absent) => {
                self.plan.status.message =
                    format!("Ray has no job {job_id} yet. Submit it with that submission id.");
            }
            (Reply::Unreachable(why), _) => self.wait_out_outage(why),
            (Reply::Job(_), Submitter::Finished { at, .. }) => self.wait_after_submitter(*at),
            _ => {}
        }
    }

    pub(super) fn wait_out_outage(&mut self, why: &str) {
        let since =
            *self.plan.status.job_status_check_failure_start_time.get_or_insert(self.cx.time());
        let seconds = self.cx.settings.ray.status_check_timeout_seconds;
        if self.plan.is_due(since.plus_seconds(seconds), self.cx.now) {
            let message = format!("Ray did not answer for {seconds} s: {}", without_traceback(why));
            self.fail_for_good(Reason::JobStatusCheckTimeoutExceeded, message);
        }
    }

    /// Needs a reply from after the grace period, since the job may have ended after an older
    /// reply.
    fn wait_after_submitter(&mut self, ended: Time) {
        if self
            .seen
            .answer
            .as_ref()
            .is_some_and(|answer| answer.at >= ended.plus_seconds(AFTER_SUBMITTER_SECONDS))
        {
            let message = format!(
                "The RayJob submitter finished at {ended} but the ray job did not reach terminal state within \
                 {AFTER_SUBMITTER_SECONDS}s"
            );
            self.fail_in_ray(Reason::JobDeploymentStatusTransitionGracePeriodExceeded, message);
        }
    }
}
