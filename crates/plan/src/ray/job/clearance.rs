//! Asks Ray, before a submission, what keeps the job from running twice and from reporting another
//! job's result.

use model::ray::dashboard::{Reply, Request};
use model::ray::job::{RayJob, SubmissionMode};
use model::ray::job_status::{JobInfo, RayJobStatus};

use super::ending::Reason;
use super::head::HeadRun;
use super::{ObservedCluster, Planner, head};

/// The value in Ray's job metadata that identifies this attempt.
pub fn attempt(job: &RayJob, status: &RayJobStatus) -> String {
    format!("{}/{}", job.meta.uid, status.ray_cluster_name)
}

/// Permission to submit.
#[derive(Default)]
pub struct Clearance {
    /// If known, the only Ray session that may take the job.
    pub session: Option<String>,
}

impl Planner<'_> {
    /// `None` until Ray has answered, and if a user-chosen id is taken. The id is checked before
    /// submitting, since a job that someone else submitted has no attempt metadata to compare later.
    pub(super) fn clearance(&mut self, cluster: &ObservedCluster) -> Option<Clearance> {
        let (meta, spec) = (&self.job.meta, &self.job.spec);
        let remembers_jobs = head::is_fault_tolerant(cluster);
        let may_be_taken =
            !spec.job_id.is_empty() && (spec.own_cluster().is_none() || remembers_jobs);
        let is_submitted_later =
            matches!(spec.submission_mode, SubmissionMode::K8sJob | SubmissionMode::Http);
        // In a dry run the job has no UID, and there is no Ray to call.
        if (remembers_jobs && !may_be_taken) || !is_submitted_later || meta.uid.is_empty() {
            return Some(Clearance::default());
        }
        let head_run = HeadRun::of(cluster)?.to_string();
        let session = match self.ask(Request::Session { head_run })? {
            Reply::Job(info)
                if may_be_taken
                    && info.attempt() != Some(&attempt(self.job, &self.plan.status)) =>
            {
                self.fail_for_taken_id();
                return None;
            }
            Reply::Unreachable(why)
                if may_be_taken || spec.submission_mode == SubmissionMode::Http =>
            {
                self.wait_out_outage(&why);
                return None;
            }
            Reply::Session(name) if !remembers_jobs => name,
            // A submitter may reach a Ray that the operator cannot.
            _ => None,
        };
        self.plan.status.job_status_check_failure_start_time = None;
        Some(Clearance { session })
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
