//! The spec of a RayCluster. Doc comments on fields are what `kubectl explain` shows.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1::IngressTLS;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::cluster_status::RayClusterStatus;
use super::keys;
use super::options::{
    AuthMode, AuthOptions, AutoscalerOptions, AutoscalerVersion, CollectorOptions, GcsBackend,
    GcsFaultToleranceOptions, GcsStorage, HistoryServerOptions, NetworkPolicyConfig, TlsOptions,
    UpgradeStrategy,
};
use super::release::AUTOSCALER_V2_BY_DEFAULT;
use crate::StringMap;
use crate::kind::Kind;
use crate::meta::Meta;
use crate::names::is_label_value;
use crate::template::{PodTemplate, ServiceTemplate};
use crate::workload::{Spec, Valid, Violations};

pub const AUTOSCALER_V2_SWITCH: &str = "RAY_enable_autoscaler_v2";

pub type RayCluster = Valid<RayClusterSpec>;

/// A Ray cluster: one head and any number of worker groups.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RayClusterSpec {
    /// The head pod, and the Service and Ingress in front of it.
    pub head_group_spec: HeadGroupSpec,
    /// Groups of identical workers.
    #[serde(default)]
    pub worker_group_specs: Vec<WorkerGroupSpec>,
    /// The version of Ray in the images. From 2.53.0 on, default probes use HTTP.
    #[serde(default)]
    pub ray_version: String,
    /// Removes every pod and keeps the Services.
    #[serde(default)]
    pub suspend: bool,
    /// The controller that reconciles this object. Heliostat leaves alone any but
    /// `ray.io/kuberay-operator`.
    #[schemars(transform = super::managed_by_rules)]
    pub managed_by: Option<String>,
    /// Annotations for the head Service.
    #[serde(default)]
    pub head_service_annotations: StringMap,
    /// Runs Ray's autoscaler beside the head.
    #[serde(default)]
    pub enable_in_tree_autoscaling: bool,
    /// Settings of the autoscaler.
    pub autoscaler_options: Option<AutoscalerOptions>,
    /// What happens to running pods when the spec changes.
    pub upgrade_strategy: Option<UpgradeStrategy>,
    /// Token authentication.
    pub auth_options: Option<AuthOptions>,
    /// Keeps the cluster's state outside the head, so that it survives the head's loss.
    pub gcs_fault_tolerance_options: Option<GcsFaultToleranceOptions>,
    /// Ships logs and events to the Ray history server.
    pub history_server_options: Option<HistoryServerOptions>,
    /// Isolates the pods with NetworkPolicies.
    pub network_policy: Option<NetworkPolicyConfig>,
    /// Mutual TLS between Ray's processes, through cert-manager.
    pub tls_options: Option<TlsOptions>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HeadGroupSpec {
    /// The head pod. Its first container runs Ray.
    #[schemars(with = "core::PodTemplateSpec")]
    pub template: PodTemplate,
    /// Flags of `ray start`, without the dashes. A shell expands the values.
    #[serde(default)]
    pub ray_start_params: StringMap,
    /// Ray's logical resources on this node, as quantities.
    #[serde(default)]
    pub resources: StringMap,
    /// Ray node labels, also put on the pod.
    #[serde(default)]
    pub labels: StringMap,
    /// The type of the head and serve Services.
    #[serde(default)]
    pub service_type: String,
    /// The base of the head Service. Its selector is replaced, and the head's ports are added.
    #[schemars(with = "Option<core::Service>")]
    pub head_service: Option<ServiceTemplate>,
    /// Creates an Ingress for the dashboard.
    #[serde(default)]
    pub enable_ingress: bool,
    /// The rule of that Ingress.
    #[serde(default)]
    pub ingress_options: IngressOptions,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressOptions {
    /// The host to match. Any, if unset.
    pub host: String,
    /// The path to match. `/`, if unset.
    pub path: String,
    /// How the path is matched. `Prefix`, if unset.
    #[schemars(extend("enum" = ["Exact", "Prefix", "ImplementationSpecific"]))]
    pub path_type: String,
    /// TLS settings of the Ingress.
    #[schemars(with = "Vec<IngressTLS>")]
    pub tls: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerGroupSpec {
    /// Unique in the cluster, and valid as a label value.
    pub group_name: String,
    /// A worker pod. Its first container runs Ray.
    #[schemars(with = "core::PodTemplateSpec")]
    pub template: PodTemplate,
    /// How many replicas to run, held between `minReplicas` and `maxReplicas`.
    #[serde(default)]
    pub replicas: i32,
    /// The fewest replicas.
    #[serde(default)]
    pub min_replicas: i32,
    /// The most replicas.
    #[serde(default = "unbounded")]
    pub max_replicas: i32,
    /// Pods in one replica. They are created and removed together.
    #[serde(default = "one")]
    pub num_of_hosts: i32,
    /// Which pods go when the group shrinks.
    #[serde(default)]
    pub scale_strategy: ScaleStrategy,
    /// Removes this group's pods.
    #[serde(default)]
    pub suspend: bool,
    /// Flags of `ray start`, without the dashes. A shell expands the values.
    #[serde(default)]
    pub ray_start_params: StringMap,
    /// Ray's logical resources on each node, as quantities.
    #[serde(default)]
    pub resources: StringMap,
    /// Ray node labels, also put on the pods.
    #[serde(default)]
    pub labels: StringMap,
    /// How long autoscaler v2 keeps an idle worker of this group.
    pub idle_timeout_seconds: Option<i32>,
    /// Autoscaler v2 grows groups with a higher priority first.
    #[serde(default)]
    pub priority: i32,
}

fn unbounded() -> i32 {
    i32::MAX
}

fn one() -> i32 {
    1
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ScaleStrategy {
    /// Pods of this group to delete. They are replaced unless `replicas` is lowered too.
    pub workers_to_delete: Vec<String>,
}

impl Spec for RayClusterSpec {
    const KIND: Kind = Kind::RAY_CLUSTER;
    const MANAGER: &'static str = super::MANAGER;
    type Status = RayClusterStatus;

    fn crd() -> serde_json::Value {
        crate::ray::crd::cluster()
    }

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        super::validate::cluster(self, "spec", meta, violations);
        // Ray's autoscaler selects pods by a label whose value is the whole name.
        if self.enable_in_tree_autoscaling && !is_label_value(&meta.name) {
            let problem = format!(
                "has {} characters, and Ray's autoscaler works with at most 63",
                meta.name.len()
            );
            violations.add("metadata.name", problem, "Create the cluster under a shorter name.");
        }
    }
}

impl RayClusterSpec {
    pub fn is_fault_tolerant(&self, meta: &Meta) -> bool {
        self.gcs_fault_tolerance_options.is_some() || meta.annotation_is_true(keys::FAULT_TOLERANT)
    }

    pub fn uses_redis(&self, meta: &Meta) -> bool {
        self.is_fault_tolerant(meta) && self.embedded_storage().is_none()
    }

    /// The storage options, if the fault-tolerance backend is `rocksdb`.
    pub fn embedded_storage(&self) -> Option<GcsStorage> {
        let options = self.gcs_fault_tolerance_options.as_ref()?;
        (options.backend == Some(GcsBackend::Rocksdb))
            .then(|| options.storage.clone().unwrap_or_default())
    }

    /// `authOptions`, unless the mode is `disabled`. Options without a mode turn authentication on,
    /// so that a security setting is never silently ignored.
    pub fn auth(&self) -> Option<&AuthOptions> {
        self.auth_options.as_ref().filter(|auth| auth.mode != Some(AuthMode::Disabled))
    }

    /// The name of the token's Secret according to `authOptions`.
    pub fn token_secret(&self, cluster: &str) -> Option<String> {
        let auth = self.auth().filter(|auth| !auth.enable_k8s_token_auth)?;
        Some(if auth.secret_name.is_empty() {
            super::names::namesake(cluster)
        } else {
            auth.secret_name.clone()
        })
    }

    /// Whether the autoscaler would be v2, according to the spec or else to Ray's default.
    pub fn has_autoscaler_v2(&self) -> bool {
        let version = self.autoscaler_options.as_ref().and_then(|options| options.version);
        match (version, self.head().container().env(AUTOSCALER_V2_SWITCH)) {
            (Some(version), _) => version == AutoscalerVersion::V2,
            (None, Some(switch)) => matches!(&*switch.value.to_lowercase(), "1" | "true"),
            (None, None) => self.release() >= Some(AUTOSCALER_V2_BY_DEFAULT),
        }
    }

    pub fn uses_tls(&self) -> bool {
        self.tls_options.as_ref().is_some_and(|tls| tls.enabled)
    }

    pub fn collector(&self) -> Option<&CollectorOptions> {
        self.history_server_options.as_ref()?.collector_options.as_ref()
    }

    pub fn active_groups(&self) -> impl Iterator<Item = &WorkerGroupSpec> {
        self.worker_group_specs.iter().filter(|group| !group.suspend)
    }

    pub fn wanted_workers(&self) -> i64 {
        self.worker_group_specs
            .iter()
            .map(WorkerGroupSpec::wanted_pods)
            .fold(0, i64::saturating_add)
    }
}

impl WorkerGroupSpec {
    pub fn wanted_replicas(&self) -> u32 {
        let clamped = self.replicas.min(self.max_replicas).max(self.min_replicas);
        if self.suspend { 0 } else { clamped.try_into().unwrap_or(0) }
    }

    /// `numOfHosts`, at least 1. Typed clients that predate the field may store 0.
    pub fn hosts(&self) -> u32 {
        self.num_of_hosts.max(1).unsigned_abs()
    }

    pub fn wanted_pods(&self) -> i64 {
        i64::from(self.wanted_replicas()) * i64::from(self.hosts())
    }
}
