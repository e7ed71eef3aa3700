//! Where a workload's stacks come from.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::ray::cluster::RayClusterSpec;
use model::ray::dashboard::Dashboard;
use model::ray::keys::NodeType;
use model::ray::node::DASHBOARD_PORT;
use model::view::Pod;

use crate::Snapshot;

pub enum StackSource {
    /// The pods whose main container is running.
    Pods(Vec<Arc<Pod>>),
    /// `job` is a submission id, and `None` stands for all jobs.
    Ray { head: Dashboard, job: Option<String> },
}

impl StackSource {
    /// The workload's newest Ray head if it has one, and otherwise its pods.
    pub fn of(workload: &Key, snapshot: &Snapshot) -> StackSource {
        if let Some(head) = newest_head(workload, snapshot).filter(|head| head.is_ready()) {
            return StackSource::Ray { head: dashboard(&head, snapshot), job: None };
        }
        let mut pods = snapshot.pods(workload);
        pods.retain(|pod| pod.running_since().is_some() && pod.ray().node_type.is_none());
        pods.sort_by_cached_key(|pod| pod.display_order());
        StackSource::Pods(pods)
    }
}

pub(crate) fn newest_head(workload: &Key, snapshot: &Snapshot) -> Option<Arc<Pod>> {
    let pods = snapshot.pods(workload).into_iter();
    let heads = pods.filter(|pod| pod.ray().node_type == Some(NodeType::Head));
    heads.max_by_key(|pod| pod.meta.creation_timestamp)
}

pub(crate) fn dashboard(head: &Pod, snapshot: &Snapshot) -> Dashboard {
    let cluster = head.meta.controller.as_ref().map_or("", |owner| &owner.name);
    let key = Key::new(Kind::RAY_CLUSTER, &head.meta.namespace, cluster);
    let spec = snapshot.workload(&key).and_then(|stored| stored.spec::<RayClusterSpec>());
    Dashboard {
        namespace: head.meta.namespace.to_string(),
        pod: head.meta.name.clone(),
        ip: head.ip.clone(),
        port: spec.as_ref().map_or(DASHBOARD_PORT.default, |spec| spec.head().dashboard_port()),
        token_secret: model::ray::auth::token_secret(head, cluster, spec.as_ref()),
    }
}
