//! The spec of a RayService.

use jiff::SignedDuration;
use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{INITIALIZING_TIMEOUT, RayServiceStatus};
use crate::kind::Kind;
use crate::meta::Meta;
use crate::ray::cluster::RayClusterSpec;
use crate::template::ServiceTemplate;
use crate::workload::{Spec, Valid, Violations};

pub type RayService = Valid<RayServiceSpec>;

/// Ray Serve applications, and the cluster that they run on.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayServiceSpec {
    /// Ray Serve's config, as YAML. An edit is applied to the running cluster.
    #[serde(default)]
    pub serve_config_v2: String,
    /// The cluster. Most edits start a new one, which takes over once its applications run.
    pub ray_cluster_config: RayClusterSpec,
    /// How traffic moves to a new cluster.
    pub upgrade_strategy: Option<UpgradeStrategy>,
    /// How long a replaced cluster stays, to finish its requests. 60, if unset.
    #[schemars(range(min = 0))]
    pub ray_cluster_deletion_delay_seconds: Option<i32>,
    /// The base of the Service that requests go to. Its selector is replaced.
    #[schemars(with = "Option<core::Service>")]
    pub serve_service: Option<ServiceTemplate>,
    /// Sends requests to workers only.
    #[serde(default)]
    pub exclude_head_pod_from_serve_svc: bool,
    /// Deletes the clusters and Services. The service starts anew when resumed.
    #[serde(default)]
    pub suspend: bool,
    /// The controller that reconciles this object. Heliostat leaves alone any but
    /// `ray.io/kuberay-operator`.
    #[schemars(transform = crate::ray::managed_by_rules)]
    pub managed_by: Option<String>,
    /// Has no effect.
    pub service_unhealthy_second_threshold: Option<i32>,
    /// Has no effect.
    pub deployment_unhealthy_second_threshold: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UpgradeStrategy {
    /// All at once (NewCluster, the default), in steps through a Gateway
    /// (NewClusterWithIncrementalUpgrade), or never (None).
    #[schemars(with = "Option<String>")]
    pub r#type: Option<Strategy>,
    /// The steps of an incremental upgrade.
    pub cluster_upgrade_options: Option<ClusterUpgradeOptions>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
pub enum Strategy {
    NewCluster,
    #[serde(rename = "NewClusterWithIncrementalUpgrade")]
    Incremental,
    None,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClusterUpgradeOptions {
    /// How much capacity, in percent, one step adds to one cluster or takes from the other.
    #[serde(default = "all")]
    pub max_surge_percent: i32,
    /// How much traffic, in percent, one step moves.
    pub step_size_percent: i32,
    /// The pause between two moves of traffic.
    pub interval_seconds: i32,
    /// The class of the Gateway.
    pub gateway_class_name: String,
}

fn all() -> i32 {
    100
}

impl Spec for RayServiceSpec {
    const KIND: Kind = Kind::RAY_SERVICE;
    const MANAGER: &'static str = crate::ray::MANAGER;
    type Status = RayServiceStatus;

    fn crd() -> serde_json::Value {
        crate::ray::crd::service()
    }

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        super::validate::check(self, meta, violations);
    }
}

impl RayServiceSpec {
    pub fn serve_config(&self) -> Result<Map<String, Value>, String> {
        text::yaml::mapping(&self.serve_config_v2)
    }

    pub fn strategy(&self) -> Option<Strategy> {
        self.upgrade_strategy.as_ref()?.r#type
    }

    /// `clusterUpgradeOptions`, if the strategy is incremental.
    pub fn steps(&self) -> Option<&ClusterUpgradeOptions> {
        let strategy =
            self.upgrade_strategy.as_ref().filter(|it| it.r#type == Some(Strategy::Incremental))?;
        strategy.cluster_upgrade_options.as_ref()
    }

    pub fn deletion_delay_seconds(&self) -> i32 {
        self.ray_cluster_deletion_delay_seconds.unwrap_or(60)
    }
}

impl RayService {
    pub fn initializing_timeout(&self) -> Option<SignedDuration> {
        crate::annotations::duration(self.meta.annotation(INITIALIZING_TIMEOUT)?).ok()
    }
}
