//! Which logs make up a workload's log.

use model::kind::{Key, Kind};
use model::ray::dashboard::Dashboard;
use model::view::Pod;
use model::workload::Stored;

use crate::Snapshot;

#[derive(Clone, Debug, PartialEq)]
pub struct LogSource {
    pub origin: LogOrigin,
    /// Printed before each line. A job's driver has none, since it is the only source.
    pub label: Option<String>,
    /// The container's restart count, set once that run has ended and its log is complete.
    pub ended_run: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum LogOrigin {
    Container { pod: Key, uid: String, name: String },
    Ray { head: Dashboard, job_id: String },
}

impl LogSource {
    /// One container of each of the workload's pods, labelled with the suffix of the pod's name,
    /// such as `worker-3`.
    pub fn of_pods(
        kind: Kind,
        workload: &Stored,
        snapshot: &Snapshot,
        container: Option<&str>,
    ) -> Vec<LogSource> {
        let mut pods = snapshot.pods(&workload.meta.key(kind));
        pods.sort_by_cached_key(|pod| pod.display_order());
        let labelled = pods.iter().filter_map(|pod| {
            let suffix = pod
                .meta
                .name
                .strip_prefix(&workload.meta.name)
                .and_then(|rest| rest.strip_prefix('-'));
            let label = Some(suffix.unwrap_or(&pod.meta.name).to_owned());
            Some(LogSource { label, ..LogSource::of_container(pod, container)? })
        });
        labelled.collect()
    }

    /// The container with this name, or else the pod's main one. `None` until it has started.
    pub fn of_container(pod: &Pod, name: Option<&str>) -> Option<LogSource> {
        let container = name.and_then(|name| pod.container(name)).or(pod.containers.first())?;
        let (key, uid, name) =
            (pod.meta.key(Kind::POD), pod.meta.uid.clone(), container.name.to_string());
        container.has_started().then(|| LogSource {
            origin: LogOrigin::Container { pod: key, uid, name },
            label: None,
            ended_run: container.state.running.is_none().then_some(container.restart_count),
        })
    }
}

#[cfg(test)]
mod tests {
    use model::ray::job::SUBMITTER_CONTAINER;
    use model::training::keys::{REPLICA_INDEX, REPLICA_TYPE};
    use serde_json::json;

    use super::*;
    use crate::testing::{running_pod, snapshot};

    fn read(snapshot: &Snapshot, kind: Kind, name: &str) -> Vec<String> {
        let sources = crate::of(kind)
            .unwrap()
            .logs(&snapshot.workload(&Key::new(kind, "team", name)).unwrap(), snapshot);
        let describe = |source: LogSource| match source.origin {
            LogOrigin::Container { pod, name, .. } => {
                format!("{}:{}/{name}", source.label.unwrap_or_default(), pod.name)
            }
            LogOrigin::Ray { head, job_id } => format!("{}:{}/{job_id}", head.pod, head.port),
        };
        sources.into_iter().map(describe).collect()
    }

    #[test]
    fn ranks_come_in_order_without_their_sidecars_or_those_that_wait() {
        let rank = |index: &str| {
            running_pod(json!({REPLICA_TYPE: "worker", REPLICA_INDEX: index}), &["mesh", "pytorch"])
        };
        let snapshot = snapshot([
            (Kind::PYTORCH_JOB, "j", "", json!({})),
            (Kind::POD, "j-worker-10", "j", rank("10")),
            (Kind::POD, "j-worker-2", "j", rank("2")),
            (Kind::POD, "j-worker-3", "j", json!({"spec": {"containers": [{"name": "pytorch"}]}})),
        ]);
        assert_eq!(
            read(&snapshot, Kind::PYTORCH_JOB, "j"),
            ["worker-2:j-worker-2/pytorch", "worker-10:j-worker-10/pytorch"]
        );
    }

    #[test]
    fn each_mode_has_the_drivers_log_in_another_place() {
        let modes = [
            ("K8sJobMode", ":j-x/own"),
            ("SidecarMode", ":head/ray-job-submitter"),
            ("HTTPMode", "head:8265/id"),
        ];
        for (mode, expected) in modes {
            let status = json!({"rayClusterName": "c", "jobId": "id", "jobStatus": "RUNNING"});
            let snapshot = snapshot([
                (Kind::RAY_CRON_JOB, "nightly", "", json!({})),
                (
                    Kind::RAY_JOB,
                    "j",
                    "nightly",
                    json!({"spec": {"submissionMode": mode}, "status": status}),
                ),
                (Kind::JOB, "submitter", "j", json!({})),
                (Kind::POD, "j-x", "submitter", running_pod(json!({}), &["own"])),
                (Kind::RAY_CLUSTER, "c", "j", json!({})),
                (
                    Kind::POD,
                    "head",
                    "c",
                    running_pod(json!({"ray.io/node-type": "head"}), &["ray", SUBMITTER_CONTAINER]),
                ),
            ]);
            assert_eq!(read(&snapshot, Kind::RAY_JOB, "j"), [expected]);
            assert_eq!(read(&snapshot, Kind::RAY_CRON_JOB, "nightly"), [expected]);
        }
    }
}
