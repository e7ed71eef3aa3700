//! The `ray.io` kinds.

pub mod auth;
pub mod cluster;
pub mod cluster_status;
pub mod crd;
pub mod cron_job;
pub mod dashboard;
pub mod drift;
pub mod job;
pub mod job_status;
pub mod keys;
pub mod lifecycle;
pub mod names;
pub mod node;
pub mod options;
pub mod release;
pub mod schedule;
pub mod service;
pub(crate) mod validate;

use schemars::Schema;
use serde_json::json;

use crate::kind::{EventStyle, Family, Kind, KindInfo, group_of};
use crate::meta::Meta;

impl Family {
    pub const RAY: Family =
        Family { name: "ray", description: "Ray workloads", event_style: EventStyle::PastTense };
}

impl Kind {
    pub const RAY_CLUSTER: Kind =
        Kind(&KindInfo::new("ray.io/v1", "RayCluster", "rayclusters").workload(Family::RAY));
    pub const RAY_JOB: Kind =
        Kind(&KindInfo::new("ray.io/v1", "RayJob", "rayjobs").workload(Family::RAY));
    pub const RAY_SERVICE: Kind =
        Kind(&KindInfo::new("ray.io/v1", "RayService", "rayservices").workload(Family::RAY));
    pub const RAY_CRON_JOB: Kind =
        Kind(&KindInfo::new("ray.io/v1", "RayCronJob", "raycronjobs").workload(Family::RAY));
}

/// Whether another Ray workload, such as a RayJob, created this one and manages it.
pub fn has_ray_owner(meta: &Meta) -> bool {
    meta.controller
        .as_ref()
        .is_some_and(|owner| group_of(&owner.api_version) == Kind::RAY_CLUSTER.group())
}

/// The `managedBy` value that means this operator.
pub const MANAGER: &str = "ray.io/kuberay-operator";

pub(crate) fn managed_by_rules(schema: &mut Schema) {
    let managers = format!("['{MANAGER}', 'kueue.x-k8s.io/multikueue']");
    let rules = json!([
        {"rule": "self == oldSelf", "message": "the managedBy field is immutable"},
        {"rule": format!("self in {managers}"), "message": format!("managedBy must be one of {managers}")},
    ]);
    schema.insert("x-kubernetes-validations".to_owned(), rules);
}
