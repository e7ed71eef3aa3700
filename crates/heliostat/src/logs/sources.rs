//! Which logs make up a workload's.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::object::View;
use model::ray::cluster::RayClusterSpec;
use model::ray::dashboard::Dashboard;
use model::ray::job::{RayJobSpec, SUBMITTER_CONTAINER, SubmissionMode};
use model::ray::job_status::{JobStatus, RayJobStatus};
use model::ray::keys::NodeType;
use model::ray::node::DASHBOARD_PORT;
use model::view::Pod;
use model::workload::Stored;

use crate::survey::{Survey, order};

#[derive(Clone, Debug, PartialEq)]
pub struct Source {
    pub origin: Origin,
    /// Stands before each line. A driver has none.
    pub label: Option<String>,
    /// The number of the container's run, once that has ended and its log is complete.
    pub ended_run: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Container { pod: Key, uid: String, name: String },
    Ray { head: Dashboard, job_id: String },
}

/// Those that have begun.
pub fn of(survey: &Survey, kind: Kind, workload: &Stored) -> Vec<Source> {
    match kind {
        Kind::RAY_JOB => driver(survey, workload).into_iter().collect(),
        Kind::RAY_CRON_JOB => {
            let runs = survey.children(kind, &workload.meta).filter_map(|(_, job)| Stored::of(job));
            runs.max_by_key(|job| job.meta.creation_timestamp)
                .and_then(|job| driver(survey, &job))
                .into_iter()
                .collect()
        }
        _ => {
            let mut pods = survey.pods(kind, &workload.meta);
            pods.sort_by_cached_key(|pod| order(pod));
            let main = model::training::facts(kind).and_then(|facts| facts.endpoint.as_ref()).map(|it| it.container);
            let labelled = |pod: &Arc<Pod>| Some(Source { label: Some(label(workload, pod)), ..container(pod, main)? });
            pods.iter().filter_map(labelled).collect()
        }
    }
}

/// Where there is a submitter, it has a copy of the driver's log, which outlives the cluster.
fn driver(survey: &Survey, job: &Stored) -> Option<Source> {
    let mode = job.spec::<RayJobSpec>()?.submission_mode;
    if mode == SubmissionMode::K8sJob {
        let submitters = survey.children(Kind::RAY_JOB, &job.meta).filter(|(kind, _)| *kind == Kind::JOB);
        let pods = submitters.flat_map(|(kind, submitter)| survey.pods(kind, submitter.meta()));
        return container(&*pods.max_by_key(|pod| pod.meta.creation_timestamp)?, None);
    }
    let cluster = survey.cluster_of(job)?;
    let pods = survey.pods(Kind::RAY_CLUSTER, &cluster.meta);
    let heads = pods.iter().filter(|pod| pod.ray.node_type == Some(NodeType::Head));
    let head = heads.max_by_key(|pod| pod.meta.creation_timestamp)?;
    if mode == SubmissionMode::Sidecar {
        return container(head, Some(SUBMITTER_CONTAINER));
    }
    let (status, spec) = (job.status::<RayJobStatus>(), cluster.spec::<RayClusterSpec>());
    let head = Dashboard {
        namespace: head.meta.namespace.clone(),
        pod: head.meta.name.clone(),
        ip: head.ip.clone(),
        port: spec.as_ref().map_or(DASHBOARD_PORT.default, |spec| spec.head().dashboard_port()),
        token_secret: model::ray::auth::token_secret(head, &cluster.meta.name, spec.as_ref()),
    };
    let ended_run = (status.job_status.is_terminal() || status.job_deployment_status.is_final()).then_some(0);
    let origin = Origin::Ray { head, job_id: status.job_id };
    (status.job_status != JobStatus::Unseen).then_some(Source { origin, label: None, ended_run })
}

/// The container of this name, or else the first.
fn container(pod: &Pod, name: Option<&str>) -> Option<Source> {
    let it = name.and_then(|name| pod.container(name)).or(pod.containers.first())?;
    let is_running = it.state.running.is_some();
    let origin = Origin::Container { pod: pod.meta.key(Kind::POD), uid: pod.meta.uid.clone(), name: it.name.clone() };
    it.has_started().then(|| Source { origin, label: None, ended_run: (!is_running).then_some(it.restart_count) })
}

/// What sets the pod's name apart, such as `worker-3`.
fn label(workload: &Stored, pod: &Pod) -> String {
    let rest = pod.meta.name.strip_prefix(&workload.meta.name).and_then(|rest| rest.strip_prefix('-'));
    rest.unwrap_or(&pod.meta.name).to_owned()
}

#[cfg(test)]
mod tests {
    use model::kind::Kind::*;
    use model::training::keys::{REPLICA_INDEX, REPLICA_TYPE};
    use serde_json::json;

    use super::*;
    use crate::survey::testing::{running_pod, survey};

    fn read(survey: &Survey, kind: Kind, name: &str) -> Vec<String> {
        let sources = of(survey, kind, &survey.workload(&Key::new(kind, "team", name)).unwrap());
        let describe = |source: Source| match source.origin {
            Origin::Container { pod, name, .. } => format!("{}:{}/{name}", source.label.unwrap_or_default(), pod.name),
            Origin::Ray { head, job_id } => format!("{}:{}/{job_id}", head.pod, head.port),
        };
        sources.into_iter().map(describe).collect()
    }

    #[test]
    fn ranks_come_in_order_without_their_sidecars_or_those_that_wait() {
        let rank =
            |index: &str| running_pod(json!({REPLICA_TYPE: "worker", REPLICA_INDEX: index}), &["mesh", "pytorch"]);
        let survey = survey([
            (PyTorchJob, "j", "", json!({})),
            (Pod, "j-worker-10", "j", rank("10")),
            (Pod, "j-worker-2", "j", rank("2")),
            (Pod, "j-worker-3", "j", json!({"spec": {"containers": [{"name": "pytorch"}]}})),
        ]);
        assert_eq!(read(&survey, PyTorchJob, "j"), ["worker-2:j-worker-2/pytorch", "worker-10:j-worker-10/pytorch"]);
    }

    #[test]
    fn each_mode_has_the_drivers_log_in_another_place() {
        let modes =
            [("K8sJobMode", ":j-x/own"), ("SidecarMode", ":head/ray-job-submitter"), ("HTTPMode", "head:8265/id")];
        for (mode, expected) in modes {
            let status = json!({"rayClusterName": "c", "jobId": "id", "jobStatus": "RUNNING"});
            let survey = survey([
                (RayCronJob, "nightly", "", json!({})),
                (RayJob, "j", "nightly", json!({"spec": {"submissionMode": mode}, "status": status})),
                (Job, "submitter", "j", json!({})),
                (Pod, "j-x", "submitter", running_pod(json!({}), &["own"])),
                (RayCluster, "c", "j", json!({})),
                (Pod, "head", "c", running_pod(json!({"ray.io/node-type": "head"}), &["ray", SUBMITTER_CONTAINER])),
            ]);
            assert_eq!(read(&survey, RayJob, "j"), [expected]);
            assert_eq!(read(&survey, RayCronJob, "nightly"), [expected]);
        }
    }
}
