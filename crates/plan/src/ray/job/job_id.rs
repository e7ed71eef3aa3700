//! Handles a user-chosen job id that is already taken on a long-lived cluster. The RayJob must not
//! report the other job's result.

use model::ray::dashboard::{Reply, Request};
use model::ray::job::{RayJob, SubmissionMode};
use model::ray::job_status::{JobInfo, RayJobStatus};

use super::ending::Reason;
use super::{ObservedCluster, Planner, head};

/// The value in Ray's job metadata that identifies this attempt.
pub fn attempt(job: &RayJob, status: &RayJobStatus) -> String {
    format!("{}/{}", job.meta.uid, status.ray_cluster_name)
}

impl Planner<'_> {
    /// Checks with Ray before submitting, since a job that someone else submitted has no attempt
    /// metadata to compare later.
    pub(super) fn job_id_is_free(&mut self, cluster: &ObservedCluster) -> bool {
        let (meta, spec) = (&self.job.meta, &self.job.spec);
        let may_have_jobs = spec.own_cluster().is_none() || head::is_fault_tolerant(cluster);
        let is_submitted_later =
            matches!(spec.submission_mode, SubmissionMode::K8sJob | SubmissionMode::Http);
        // In a dry run the job has no UID, and there is no Ray to call.
        if spec.job_id.is_empty() || !may_have_jobs || !is_submitted_later || meta.uid.is_empty() {
            return true;
        }
        match self.ask(Request::Status { is_final_check: false }) {
            Some(Reply::Job(info))
                if info.attempt() != Some(&attempt(self.job, &self.plan.status)) =>
            {
                self.fail_for_taken_id();
                false
            }
            Some(Reply::Unreachable(why)) => {
                self.wait_out_outage(&why);
                false
            }
            Some(_) => {
                self.plan.status.job_status_check_failure_start_time = None;
                true
            }
            None => false,
        }
    }

    /// Detects the race in which two RayJobs both found the id free. Does not apply in interactive
    /// mode, where the user says which job to track.
    pub(super) fn is_another_attempts(&self, info: &JobInfo) -> bool {
        self.job.spec.submission_mode != SubmissionMode::Interactive
            && self.plan.status.ray_job_info.start_time.is_none()
            && info.attempt().is_some_and(|mark| mark != attempt(self.job, &self.plan.status))
    }

    /// Clears the id from the status, so that nothing stops the other job or shows its log for this
    /// RayJob.
    pub(super) fn fail_for_taken_id(&mut self) {
        let job_id = std::mem::take(&mut self.plan.status.job_id);
        let message = format!(
            "RayCluster {} already has a job {job_id}, which this RayJob did not submit. Change spec.jobId, or remove it \
             to have one generated.",
            self.plan.status.ray_cluster_name
        );
        self.fail_for_good(Reason::SubmissionFailed, message);
    }
}
