//! The status of a RayService.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::diagnosis::Diagnosis;
use crate::is_default;
use crate::ray::cluster_status::RayClusterStatus;
use crate::time::Time;
use crate::workload::Status;

pub mod condition {
    pub const READY: &str = "Ready";
    pub const UPGRADING: &str = "UpgradeInProgress";
    pub const ROLLING_BACK: &str = "RollbackInProgress";
    pub const SUSPENDING: &str = "Suspending";
    pub const SUSPENDED: &str = "Suspended";
}

/// The reasons of the `Ready` condition that later reconciles depend on.
pub mod reason {
    pub const INITIALIZING: &str = "Initializing";
    pub const TIMED_OUT: &str = "InitializingTimeout";
    pub const INVALID: &str = "ValidationFailed";
}

/// What the operator last saw of the service.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayServiceStatus {
    /// Ready, UpgradeInProgress, RollbackInProgress, Suspending and Suspended.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// `Running` while the condition Ready is true. Prefer that condition.
    #[serde(skip_serializing_if = "is_default")]
    pub service_status: String,
    #[serde(skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
    /// The cluster that serves.
    #[serde(rename = "activeServiceStatus")]
    pub active: Side,
    /// The cluster that is being prepared to take over.
    #[serde(rename = "pendingServiceStatus")]
    pub pending: Side,
    /// Ready pods that requests are sent to.
    #[serde(skip_serializing_if = "is_default")]
    pub num_serve_endpoints: i32,
    /// When this status last changed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_update_time: Option<Time>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Side {
    /// The RayCluster.
    #[serde(skip_serializing_if = "is_default")]
    pub ray_cluster_name: String,
    pub ray_cluster_status: RayClusterStatus,
    /// What Ray Serve says of each application.
    #[serde(skip_serializing_if = "is_default")]
    pub application_statuses: Applications,
    /// In an incremental upgrade, the percentage of each deployment's replicas that this cluster
    /// runs.
    #[serde(skip_serializing_if = "is_default")]
    pub target_capacity: Option<i32>,
    /// In an incremental upgrade, the percentage of requests that this cluster gets.
    #[serde(skip_serializing_if = "is_default")]
    pub traffic_routed_percent: Option<i32>,
    /// When that percentage last changed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_traffic_migrated_time: Option<Time>,
}

pub type Applications = BTreeMap<String, Application>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Application {
    /// NOT_STARTED, DEPLOYING, RUNNING, DEPLOY_FAILED, UNHEALTHY or DELETING.
    #[serde(skip_serializing_if = "is_default")]
    pub status: String,
    /// Ray's explanation.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// The application's deployments.
    #[serde(skip_serializing_if = "is_default")]
    pub serve_deployment_statuses: BTreeMap<String, Deployment>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Deployment {
    /// Such as UPDATING, HEALTHY or UNHEALTHY.
    #[serde(skip_serializing_if = "is_default")]
    pub status: String,
    /// Ray's explanation.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
}

impl Application {
    pub fn is_running(&self) -> bool {
        self.status == "RUNNING"
    }

    pub fn has_failed(&self) -> bool {
        matches!(&*self.status, "DEPLOY_FAILED" | "UNHEALTHY")
    }
}

impl Side {
    pub fn is_named(&self) -> bool {
        !self.ray_cluster_name.is_empty()
    }

    /// Whether there is at least one application, and all applications are `RUNNING`.
    pub fn runs(&self) -> bool {
        !self.application_statuses.is_empty()
            && self.application_statuses.values().all(Application::is_running)
    }
}

impl RayServiceStatus {
    /// The reason of the condition Ready; empty before the first status.
    pub fn ready_reason(&self) -> &str {
        self.conditions.get(condition::READY).map_or("", |ready| &ready.reason)
    }
}

impl Status for RayServiceStatus {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }
}
