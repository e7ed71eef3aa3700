//! Where the log of a RayJob's driver can be read.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::ray::job::{RayJobSpec, SUBMITTER_CONTAINER, SubmissionMode};
use model::ray::job_status::{JobStatus, RayJobStatus};
use model::view::Pod;
use model::workload::Stored;

use crate::stacks::{dashboard, newest_head};
use crate::{LogOrigin, LogSource, Snapshot};

/// A submitter has a copy of the driver's log, which outlives the cluster. Without a submitter,
/// only Ray has the log.
pub fn find(job: &Stored, snapshot: &Snapshot) -> Option<LogSource> {
    let mode = job.spec::<RayJobSpec>()?.submission_mode;
    if mode == SubmissionMode::K8sJob {
        let children = snapshot.children(&job.meta.key(Kind::RAY_JOB));
        let pods = children
            .iter()
            .filter(|(key, _)| key.kind == Kind::JOB)
            .flat_map(|(key, _)| snapshot.pods(key));
        return LogSource::of_container(
            &*pods.max_by_key(|pod| pod.meta.creation_timestamp)?,
            None,
        );
    }
    if mode == SubmissionMode::Sidecar {
        let head = head(job, &job.status(), snapshot)?;
        return LogSource::of_container(&head, Some(SUBMITTER_CONTAINER));
    }
    in_ray(job, snapshot)
}

/// Ray's own copy, which is lost with the head.
pub fn in_ray(job: &Stored, snapshot: &Snapshot) -> Option<LogSource> {
    let status: RayJobStatus = job.status();
    let head = dashboard(&*head(job, &status, snapshot)?, snapshot);
    let ended_run =
        (status.job_status.is_terminal() || status.job_deployment_status.is_final()).then_some(0);
    let origin = LogOrigin::Ray { head, job_id: status.job_id };
    (status.job_status != JobStatus::Unseen).then_some(LogSource { origin, label: None, ended_run })
}

fn head(job: &Stored, status: &RayJobStatus, snapshot: &Snapshot) -> Option<Arc<Pod>> {
    let cluster = Key::new(Kind::RAY_CLUSTER, &job.meta.namespace, &status.ray_cluster_name);
    newest_head(&cluster, snapshot)
}
