//! The labels, annotations and finalizers of Ray objects.

use super::auth::PodAuth;
use crate::interned::Interned;
use crate::shared_map::SharedMap;
use crate::time::Time;
use crate::{StringMap, string_map};

pub const CLUSTER: &str = "ray.io/cluster";
pub const NODE_TYPE: &str = "ray.io/node-type";
pub const GROUP: &str = "ray.io/group";
pub const IS_RAY_NODE: &str = "ray.io/is-ray-node";
pub const IDENTIFIER: &str = "ray.io/identifier";
pub const REPLICA_INDEX: &str = "ray.io/worker-group-replica-index";
pub const REPLICA_NAME: &str = "ray.io/worker-group-replica-name";
pub const HOST_INDEX: &str = "ray.io/replica-host-index";
pub const HEADLESS_SERVICE: &str = "ray.io/headless-worker-svc";
pub const SERVE: &str = "ray.io/serve";
pub const ORIGIN_NAME: &str = "ray.io/originated-from-cr-name";
pub const ORIGIN_KIND: &str = "ray.io/originated-from-crd";
pub const SUBMISSION_MODE: &str = "ray.io/job-submission-mode";
pub const APP_NAME: &str = "app.kubernetes.io/name";
pub const CREATED_BY: &str = "app.kubernetes.io/created-by";

pub const OVERWRITE_COMMAND: &str = "ray.io/overwrite-container-cmd";
pub const FAULT_TOLERANT: &str = "ray.io/ft-enabled";
pub const STORAGE_NAMESPACE: &str = "ray.io/external-storage-namespace";
pub const ENABLE_SERVE_SERVICE: &str = "ray.io/enable-serve-service";
pub const NO_HEAD_RESTART: &str = "ray.io/disable-provisioned-head-restart";
pub const REDIS_CLEANUP_TIMEOUT: &str = "ray.io/gcs-ft-deletion-timeout";
/// Lets Ray's autoscaler resize pods in place.
pub const RESIZE_IN_PLACE: &str = "ray.io/ippr";
pub const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";

/// On a RayCluster: the name of the previous head pod. The next head's name is derived from it.
pub const PREVIOUS_HEAD: &str = "heliostat.dev/previous-head";
/// On a RayJob: the head pod and restart count at the time when this attempt was submitted.
pub const SUBMITTED_TO: &str = "heliostat.dev/submitted-to";
/// On a RayJob in `HTTPMode`: the only Ray session that this attempt may be submitted to.
pub const RAY_SESSION: &str = "heliostat.dev/ray-session";

/// On a Ray pod: digests of the spec fields that the pod was created from.
pub const DIGESTS: &str = "heliostat.dev/digests";
/// On a Ray pod: its [`PodAuth`], if the operator configured authentication.
pub const ACCESS: &str = "heliostat.dev/access";
/// On a head pod. KubeRay compares this hash only if `KUBERAY_VERSION` is its own version.
/// Otherwise KubeRay rewrites the hash and restarts nothing.
pub const RECREATE_HASH: &str = "ray.io/upgrade-strategy-recreate-hash";
pub const KUBERAY_VERSION: &str = "ray.io/kuberay-version";
pub const NO_KUBERAY_VERSION: &str = "heliostat";
/// On an outdated head pod: when the operator started to wait for the head's jobs to end.
pub const DRAINING_SINCE: &str = "heliostat.dev/draining-since";

/// On a RayCluster with an idle timeout: when the cluster became idle.
pub const IDLE_SINCE: &str = "heliostat.dev/idle-since";
/// Set with `IDLE_SINCE`: the number of jobs that Ray had run by then.
pub const IDLE_JOBS: &str = "heliostat.dev/idle-jobs";

pub const JOB_FINALIZER: &str = "ray.io/rayjob-finalizer";
pub const REDIS_FINALIZER: &str = "ray.io/gcs-ft-redis-cleanup-finalizer";

pub const HEAD_GROUP: &str = "headgroup";
/// KubeRay's value, since existing Services, dashboards and policies select on it.
pub const OPERATOR: &str = "kuberay-operator";

pub fn standard_labels() -> StringMap {
    string_map([(APP_NAME, "kuberay"), (CREATED_BY, OPERATOR)])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeType {
    Head,
    Worker,
}

impl NodeType {
    pub fn as_str(self) -> &'static str {
        match self {
            NodeType::Head => "head",
            NodeType::Worker => "worker",
        }
    }
}

/// The labels and annotations of a Ray pod, decoded. Pods that older operators created lack the
/// replica labels.
#[derive(Clone, Debug, Default)]
pub struct RayLabels {
    pub node_type: Option<NodeType>,
    pub group: Interned,
    pub replica_index: Option<u32>,
    pub replica_name: Option<String>,
    pub host_index: Option<u32>,
    /// The `ray.io/serve` label: whether a RayService's serve Service selects the pod.
    pub serves: Option<bool>,
    /// Whether the pod has the `heliostat.dev/retired-at` annotation.
    pub is_retired: bool,
    pub digests: Option<Interned>,
    pub auth: Option<Box<PodAuth>>,
    pub draining_since: Option<Time>,
    pub has_annotations: bool,
    pub has_kuberays_hash: bool,
}

impl RayLabels {
    pub fn of(labels: &SharedMap, annotations: &SharedMap) -> RayLabels {
        let number = |key| labels.get(key).and_then(|value| value.parse().ok());
        let is_labelled =
            |node: &NodeType| labels.get(NODE_TYPE).is_some_and(|value| value == node.as_str());
        RayLabels {
            node_type: [NodeType::Head, NodeType::Worker].into_iter().find(is_labelled),
            group: labels.get(GROUP).unwrap_or_default().into(),
            replica_index: number(REPLICA_INDEX),
            replica_name: labels.get(REPLICA_NAME).map(str::to_owned),
            host_index: number(HOST_INDEX),
            serves: labels.get(SERVE).map(|value| value == "true"),
            is_retired: annotations.contains_key(super::service::notes::RETIRED_AT),
            digests: annotations.get(DIGESTS).map(Into::into),
            auth: annotations.get(ACCESS).and_then(PodAuth::parse).map(Box::new),
            draining_since: annotations
                .get(DRAINING_SINCE)
                .and_then(|time| time.parse::<jiff::Timestamp>().ok())
                .map(Time::from),
            has_annotations: !annotations.is_empty(),
            has_kuberays_hash: annotations
                .get(KUBERAY_VERSION)
                .is_some_and(|version| version != NO_KUBERAY_VERSION),
        }
    }
}
