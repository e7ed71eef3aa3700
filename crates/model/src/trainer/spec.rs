//! The spec of a TrainJob.

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::patch::RuntimePatch;
use crate::template::{EnvVar, Resources};

/// Trains a model with a runtime that the platform team provides.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrainJobSpec {
    /// The runtime. The TrainJob keeps a copy, so later edits of the runtime do not affect it.
    pub runtime_ref: RuntimeRef,
    /// Overrides the runtime's trainer.
    #[serde(default)]
    pub trainer: Trainer,
    /// Overrides the runtime's initializers.
    #[serde(default)]
    pub initializer: Initializers,
    /// Applied to the runtime in order. A queue uses one to place the pods.
    #[serde(default)]
    #[schemars(with = "Vec<RuntimePatch>", length(max = 16))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["manager"]))]
    pub runtime_patches: Vec<Value>,
    /// Deletes the running pods, and starts no new ones.
    #[serde(default)]
    pub suspend: bool,
    /// Fails the job this long after it was created or last resumed.
    #[schemars(range(min = 1))]
    pub active_deadline_seconds: Option<i64>,
    /// The controller that runs the job.
    pub managed_by: Option<String>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimeRef {
    /// The runtime's name.
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// The runtime's API group.
    #[schemars(extend("default" = "trainer.kubeflow.org", "enum" = ["trainer.kubeflow.org"]))]
    pub api_group: Option<String>,
    /// A TrainingRuntime must be in the TrainJob's namespace.
    #[serde(default)]
    #[schemars(extend("default" = "ClusterTrainingRuntime"))]
    pub kind: RuntimeKind,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, JsonSchema)]
pub enum RuntimeKind {
    #[default]
    ClusterTrainingRuntime,
    TrainingRuntime,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Trainer {
    /// Replaces the container's image.
    pub image: Option<String>,
    /// Replaces the container's command.
    pub command: Option<Vec<String>>,
    /// Replaces the container's arguments.
    pub args: Option<Vec<String>>,
    /// Added to the container's variables.
    #[schemars(with = "Vec<core::EnvVar>")]
    pub env: Vec<EnvVar>,
    /// The number of pods that train.
    pub num_nodes: Option<i32>,
    /// Merged into the container's resources.
    #[schemars(with = "core::ResourceRequirements")]
    pub resources_per_node: Resources,
    /// The processes in each pod. If unset, one for each GPU, or under torch without GPUs for each
    /// CPU.
    pub num_proc_per_node: Option<i32>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Initializers {
    /// For the runtime's `dataset-initializer`.
    pub dataset: Option<Initializer>,
    /// For the runtime's `model-initializer`.
    pub model: Option<Initializer>,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Initializer {
    /// What to download, such as hf://owner/name. The container gets it as STORAGE_URI.
    #[schemars(pattern(r"^([A-Za-z][A-Za-z0-9+.-]*://.+)?$"))]
    pub storage_uri: Option<String>,
    /// Added to the container's variables.
    #[schemars(with = "Vec<core::EnvVar>")]
    pub env: Vec<EnvVar>,
    /// A Secret whose keys become variables of the container.
    #[schemars(with = "Option<core::LocalObjectReference>")]
    pub secret_ref: Option<Value>,
}
