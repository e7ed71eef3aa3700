//! The optional features of a RayCluster.

use std::str::FromStr;

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::networking::v1 as networking;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::quantity::Quantity;
use crate::template::{EnvVar, Resources, VolumeMount};

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct UpgradeStrategy {
    /// `Recreate` replaces every pod at once; `None` leaves running pods as they are.
    pub r#type: Option<UpgradeType>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum UpgradeType {
    Recreate,
    None,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AuthOptions {
    /// `token`, the default, makes Ray refuse callers without the token.
    pub mode: Option<AuthMode>,
    /// A Secret of yours with the key `auth_token`. If unset, one is generated.
    pub secret_name: String,
    /// Checks Kubernetes service account tokens instead of one shared token.
    #[serde(rename = "enableK8sTokenAuth")]
    pub enable_k8s_token_auth: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AuthMode {
    Disabled,
    Token,
}

impl AuthMode {
    /// As Ray spells it in `RAY_AUTH_MODE`.
    pub fn as_str(self) -> &'static str {
        match self {
            AuthMode::Disabled => "disabled",
            AuthMode::Token => "token",
        }
    }
}

impl FromStr for AuthMode {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<AuthMode, Self::Err> {
        let mut modes = [AuthMode::Disabled, AuthMode::Token].into_iter();
        modes.find(|mode| mode.as_str() == text).ok_or("Write token or disabled.")
    }
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct AutoscalerOptions {
    /// Which of Ray's autoscalers runs. If unset, Ray decides.
    pub version: Option<AutoscalerVersion>,
    /// How long an idle worker is kept. 60, if unset.
    pub idle_timeout_seconds: Option<i32>,
    /// `Conservative` limits how many workers start at once.
    #[schemars(extend("enum" = ["Default", "Aggressive", "Conservative"]))]
    pub upscaling_mode: String,
    /// The sidecar's image. The head's, if unset.
    pub image: String,
    /// The sidecar's pull policy. `IfNotPresent`, if unset.
    pub image_pull_policy: String,
    /// The sidecar's resources. 500m and 512Mi, if unset.
    #[schemars(with = "Option<core::ResourceRequirements>")]
    pub resources: Option<Resources>,
    /// The sidecar's security context.
    #[schemars(with = "Option<core::SecurityContext>")]
    pub security_context: Option<Value>,
    /// More variables for the sidecar.
    #[schemars(with = "Vec<core::EnvVar>")]
    pub env: Vec<EnvVar>,
    /// More sources of variables for the sidecar.
    #[schemars(with = "Vec<core::EnvFromSource>")]
    pub env_from: Vec<Value>,
    /// More mounts for the sidecar.
    #[schemars(with = "Vec<core::VolumeMount>")]
    pub volume_mounts: Vec<VolumeMount>,
    /// Replaces the sidecar's command.
    pub command: Vec<String>,
    /// Replaces the sidecar's arguments.
    pub args: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AutoscalerVersion {
    V1,
    V2,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GcsFaultToleranceOptions {
    /// Where the state is kept. `redis`, if unset.
    #[schemars(extend("x-kubernetes-validations" = [
        {"rule": "self == oldSelf", "message": "gcsFaultToleranceOptions.backend is immutable"},
    ]))]
    pub backend: Option<GcsBackend>,
    /// The Redis server, as `host:port` or a URL.
    pub redis_address: String,
    /// The Redis user.
    pub redis_username: Option<Credential>,
    /// The Redis password.
    pub redis_password: Option<Credential>,
    /// The prefix of this cluster's keys in Redis. The cluster's UID, if unset.
    pub external_storage_namespace: String,
    /// The volume of the `rocksdb` backend.
    pub storage: Option<GcsStorage>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GcsBackend {
    Redis,
    Rocksdb,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Credential {
    /// The value itself.
    pub value: String,
    /// Where to read it from.
    #[schemars(with = "Option<core::EnvVarSource>")]
    pub value_from: Option<Value>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct GcsStorage {
    /// A claim of yours. If unset, one is created.
    pub claim_name: String,
    /// The size of the created claim. 1Gi, if unset.
    pub size: Option<Quantity>,
    /// The class of the created claim.
    pub storage_class_name: Option<String>,
    /// The access modes of the created claim. `ReadWriteOnce`, if unset.
    pub access_modes: Vec<String>,
    /// The folder in the volume to use.
    pub sub_path: String,
    /// Whether the created claim outlives the cluster. `DeleteWithCluster`, if unset.
    #[schemars(extend("enum" = ["DeleteWithCluster", "Retain"]))]
    pub deletion_policy: String,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HistoryServerOptions {
    /// The sidecar that collects logs and events.
    pub collector_options: Option<CollectorOptions>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct CollectorOptions {
    /// The collector's image.
    pub image: String,
    /// The collector's pull policy. `IfNotPresent`, if unset.
    pub image_pull_policy: String,
    /// The collector's resources.
    #[schemars(with = "Option<core::ResourceRequirements>")]
    pub resources: Option<Resources>,
    /// The collector's variables, which choose its storage.
    #[schemars(with = "Vec<core::EnvVar>")]
    pub env: Vec<EnvVar>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkPolicyConfig {
    /// Which directions are closed to pods outside the cluster.
    #[schemars(extend("default" = "DenyAll"))]
    pub mode: NetworkPolicyMode,
    /// What else the head is allowed.
    pub head: Option<NetworkRules>,
    /// What else workers are allowed.
    pub worker: Option<NetworkRules>,
    /// Rules that replace `worker` for one group.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["groupName"]))]
    pub worker_groups: Vec<GroupNetworkRules>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum NetworkPolicyMode {
    #[default]
    DenyAll,
    DenyAllIngress,
    DenyAllEgress,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct NetworkRules {
    /// Allowed traffic in.
    #[schemars(with = "Vec<networking::NetworkPolicyIngressRule>")]
    pub ingress_rules: Vec<Value>,
    /// Allowed traffic out.
    #[schemars(with = "Vec<networking::NetworkPolicyEgressRule>")]
    pub egress_rules: Vec<Value>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GroupNetworkRules {
    /// The worker group.
    pub group_name: String,
    #[serde(flatten)]
    pub rules: NetworkRules,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TlsOptions {
    /// Turns mutual TLS on.
    pub enabled: bool,
}
