//! Edits of a job's spec. An attempt keeps the spec that it started with, so an edit takes effect
//! by starting a new attempt, and only while no work can be lost.

use model::ray::drift::Digests;
use model::ray::job::{RayJob, SPEC_DIGESTS, SubmissionMode};
use model::ray::job_status::{JobStatus, RayJobStatus, Stage};
use model::view::{ContainerStatus, Pod};
use model::workload::Violation;
use text::some_of;

use super::{Observed, Planner, rejection, submitter};

/// Fields that are not read until the job is submitted. SidecarMode is the exception: the head pod
/// includes them.
const SUBMISSION_FIELDS: [&str; 8] = [
    "spec.entrypoint",
    "spec.entrypointNumCpus",
    "spec.entrypointNumGpus",
    "spec.entrypointResources",
    "spec.metadata",
    "spec.runtimeEnvYAML",
    "spec.submitterConfig",
    "spec.submitterPodTemplate",
];
const ATTEMPT_FIELDS: [&str; 3] = ["spec.clusterSelector", "spec.jobId", "spec.submissionMode"];

/// Digests of the fields that are fixed for an attempt. Edits of other fields, such as deadlines
/// and clean-up, always take effect.
fn digests(job: &RayJob) -> Digests {
    let spec = job.written_spec();
    let entries = |path: &str, map: &serde_json::Value| {
        let entries = map.as_object().into_iter().flatten();
        Vec::from_iter(entries.map(|(field, value)| (format!("{path}.{field}"), value.clone())))
    };
    // In interactive mode the user submits, and sets the id afterwards.
    let is_interactive = job.spec.submission_mode == SubmissionMode::Interactive;
    let mut fields = entries("spec", &spec);
    fields.retain(|(path, _)| match &**path {
        "spec.jobId" => !is_interactive,
        path => {
            ATTEMPT_FIELDS.contains(&path) || (SUBMISSION_FIELDS.contains(&path) && !is_interactive)
        }
    });
    fields.extend(entries("spec.rayClusterSpec", &spec["rayClusterSpec"]));
    Digests::new(fields)
}

/// Empty while the job is suspended: the attempt ends anyway, and Kueue edits the templates when it
/// suspends a job.
fn changed_fields(job: &RayJob) -> Vec<String> {
    let stored =
        job.meta.annotation(SPEC_DIGESTS).and_then(Digests::parse).filter(|_| !job.spec.suspend);
    let changed = stored.map(|stored| {
        digests(job).differences(&stored).cloned().collect::<std::collections::BTreeSet<_>>()
    });
    changed.into_iter().flatten().collect()
}

/// The edited fields that the current attempt will not pick up.
pub fn ignored(job: &RayJob, status: &RayJobStatus, seen: &Observed) -> Vec<String> {
    match status.job_deployment_status {
        _ if rejection::is_final_despite_correction(&job.meta, status) => vec!["spec".to_owned()],
        Stage::Initializing | Stage::Waiting | Stage::Running | Stage::Complete | Stage::Failed
            if !has_nothing_to_lose(job, status, seen) =>
        {
            changed_fields(job)
        }
        _ => Vec::new(),
    }
}

/// Rejects a change of cluster or submission mode after submission, since the operator could no
/// longer track the job.
pub fn conflict(job: &RayJob, status: &RayJobStatus) -> Option<Violation> {
    let is_under_way = matches!(status.job_deployment_status, Stage::Waiting | Stage::Running);
    let mut fields = if is_under_way { changed_fields(job) } else { Vec::new() }.into_iter();
    let field =
        fields.find(|field| matches!(&**field, "spec.clusterSelector" | "spec.submissionMode"))?;
    Some(Violation::new(
        field,
        "was changed after the job had started",
        "Undo the edit, or create the job again.",
    ))
}

fn has_nothing_to_lose(job: &RayJob, status: &RayJobStatus, seen: &Observed) -> bool {
    let has_own_cluster = job.spec.own_cluster().is_some();
    match (&status.job_deployment_status, job.spec.submission_mode, &status.job_status) {
        (Stage::Initializing, SubmissionMode::Interactive, _) => status.dashboard_url.is_empty(),
        (Stage::Initializing, SubmissionMode::Sidecar, _) => {
            let head = seen.cluster.as_ref().and_then(|cluster| cluster.children.head());
            !head.and_then(submitter::sidecar_in).is_some_and(ContainerStatus::has_started)
        }
        (Stage::Initializing, ..) => true,
        (Stage::Running, SubmissionMode::Interactive, _) => false,
        // On a shared cluster, the pending job would still start later.
        (Stage::Running, _, JobStatus::Pending) => has_own_cluster,
        (Stage::Running, SubmissionMode::K8sJob, JobStatus::Unseen) => {
            !seen.submitter_pods.iter().any(|pod| may_submit(pod, has_own_cluster))
        }
        _ => false,
    }
}

/// A pod that is deleted while its container is being created may still run for its grace period.
fn may_submit(pod: &Pod, has_own_cluster: bool) -> bool {
    pod.containers.first().is_some_and(|submitter| {
        let is_about_to_run =
            submitter.state.waiting.as_ref().is_some_and(|it| it.reason == "ContainerCreating");
        submitter.state.running.is_some() || (is_about_to_run && !has_own_cluster)
    })
}

impl Planner<'_> {
    pub(super) fn record_spec(&mut self) {
        self.plan.annotate(&self.job.meta, SPEC_DIGESTS, &digests(self.job).to_string());
    }

    pub(super) fn has_edit_to_apply(&self) -> bool {
        has_nothing_to_lose(self.job, &self.plan.status, self.seen)
            && !changed_fields(self.job).is_empty()
    }

    /// Returns whether the edit restarts the attempt. Such a restart does not count as a retry.
    pub(super) fn apply_edit(&mut self) -> bool {
        if !self.has_edit_to_apply() {
            return false;
        }
        let fields = changed_fields(self.job);
        let is_unread = self.plan.status.job_deployment_status == Stage::Initializing
            && self.job.spec.submission_mode != SubmissionMode::Sidecar
            && fields.iter().all(|field| SUBMISSION_FIELDS.contains(&&**field));
        if is_unread {
            self.record_spec();
        } else {
            self.plan.emit(
                "RestartingRayJob",
                format!("The job starts again with the edit of {}.", some_of(&fields)),
            );
            self.start_over();
        }
        !is_unread
    }
}
