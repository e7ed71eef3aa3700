//! The spec of a RayJob.

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::cluster::RayClusterSpec;
use super::job_status::RayJobStatus;
use super::keys;
use crate::StringMap;
use crate::kind::{Kind, group_of};
use crate::meta::Meta;
use crate::template::PodTemplate;
use crate::workload::{Spec, Valid, Violations};

/// On a RayJob: digests of the spec fields that the current attempt started with.
pub const SPEC_DIGESTS: &str = "heliostat.dev/spec-digests";
pub const SUBMITTER_CONTAINER: &str = "ray-job-submitter";

pub type RayJob = Valid<RayJobSpec>;

/// One Ray job, and the cluster that it runs on.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayJobSpec {
    /// The shell command that starts the job.
    pub entrypoint: String,
    /// Ray's runtime environment, as YAML.
    #[serde(rename = "runtimeEnvYAML")]
    pub runtime_env_yaml: String,
    /// Metadata that Ray stores with the job.
    pub metadata: StringMap,
    /// The job's id in Ray. Generated if unset; in InteractiveMode, set it after you submit.
    pub job_id: String,
    /// CPUs to reserve for the entrypoint.
    pub entrypoint_num_cpus: Option<f64>,
    /// GPUs to reserve for the entrypoint.
    pub entrypoint_num_gpus: Option<f64>,
    /// Other resources to reserve for the entrypoint, as a JSON object of numbers.
    pub entrypoint_resources: String,
    /// The cluster to create for each attempt.
    pub ray_cluster_spec: Option<RayClusterSpec>,
    /// Runs on the existing RayCluster named under `ray.io/cluster`, instead of a new one.
    pub cluster_selector: StringMap,
    /// Who submits: a Job (K8sJobMode), the operator (HTTPMode), a container beside the head
    /// (SidecarMode), or you (InteractiveMode).
    #[schemars(with = "String", extend("default" = "K8sJobMode"))]
    pub submission_mode: SubmissionMode,
    /// Replaces the submitter's pod in K8sJobMode. Its first container submits.
    #[schemars(with = "Option<core::PodTemplateSpec>")]
    pub submitter_pod_template: Option<PodTemplate>,
    /// Settings of the submitter's Job.
    pub submitter_config: Option<SubmitterConfig>,
    /// How often a failed attempt is retried, each time on a new cluster.
    pub backoff_limit: i32,
    /// How long an attempt may take, from `status.startTime`. Passing it is never retried.
    pub active_deadline_seconds: Option<i32>,
    /// How long an attempt may take to reach Running.
    #[schemars(range(min = 1))]
    pub pre_running_deadline_seconds: Option<i32>,
    /// Removes the cluster. The job starts again from the beginning when resumed.
    pub suspend: bool,
    /// Deletes the cluster when the job has ended.
    pub shutdown_after_job_finishes: bool,
    /// How long to wait before that.
    pub ttl_seconds_after_finished: i32,
    /// What to delete when the job has ended, by its result.
    pub deletion_strategy: Option<DeletionStrategy>,
    /// The controller that reconciles this object. Heliostat leaves alone any but
    /// `ray.io/kuberay-operator`.
    #[schemars(transform = super::managed_by_rules)]
    pub managed_by: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum SubmissionMode {
    #[default]
    #[serde(rename = "K8sJobMode", alias = "")]
    K8sJob,
    #[serde(rename = "HTTPMode")]
    Http,
    #[serde(rename = "InteractiveMode")]
    Interactive,
    #[serde(rename = "SidecarMode")]
    Sidecar,
}

impl SubmissionMode {
    pub fn as_str(self) -> &'static str {
        match self {
            SubmissionMode::K8sJob => "K8sJobMode",
            SubmissionMode::Http => "HTTPMode",
            SubmissionMode::Interactive => "InteractiveMode",
            SubmissionMode::Sidecar => "SidecarMode",
        }
    }
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubmitterConfig {
    /// How often a failed submitter is retried. 2, if unset.
    pub backoff_limit: Option<i32>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [
    {
        "rule": "!has(self.deletionRules) || !(has(self.onSuccess) || has(self.onFailure))",
        "message": "deletionRules cannot be combined with onSuccess or onFailure",
    },
    {
        "rule": "has(self.deletionRules) || (has(self.onSuccess) && has(self.onFailure))",
        "message": "set deletionRules, or both onSuccess and onFailure",
    },
]))]
pub struct DeletionStrategy {
    /// Each rule deletes something some time after a given end.
    #[schemars(length(min = 1))]
    pub deletion_rules: Option<Vec<DeletionRule>>,
    /// What to delete after a success, once `ttlSecondsAfterFinished` has passed. Prefer
    /// `deletionRules`.
    pub on_success: Option<LegacyDeletion>,
    /// What to delete after a failure, once `ttlSecondsAfterFinished` has passed. Prefer
    /// `deletionRules`.
    pub on_failure: Option<LegacyDeletion>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct LegacyDeletion {
    /// What to delete.
    pub policy: Option<DeletionPolicy>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
pub struct DeletionRule {
    /// What to delete.
    pub policy: DeletionPolicy,
    /// When.
    pub condition: DeletionCondition,
}

// Ordered from weakest to strongest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
pub enum DeletionPolicy {
    DeleteNone,
    DeleteWorkers,
    DeleteCluster,
    DeleteSelf,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.jobStatus) != has(self.jobDeploymentStatus)",
    "message": "set exactly one of jobStatus and jobDeploymentStatus",
}]))]
pub struct DeletionCondition {
    /// Matches the result that Ray reported.
    pub job_status: Option<OnJobStatus>,
    /// Matches any failure, also one that Ray never saw.
    pub job_deployment_status: Option<OnDeploymentStatus>,
    /// How long to wait after the end.
    #[schemars(range(min = 0))]
    pub ttl_seconds: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum OnJobStatus {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum OnDeploymentStatus {
    Failed,
}

impl Spec for RayJobSpec {
    const KIND: Kind = Kind::RAY_JOB;
    const MANAGER: &'static str = super::MANAGER;
    type Status = RayJobStatus;

    fn crd() -> serde_json::Value {
        crate::ray::crd::job()
    }

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        super::validate::job(self, meta, violations);
    }
}

impl RayJobSpec {
    /// The existing cluster to run on. `clusterSelector` takes precedence over `rayClusterSpec`.
    pub fn selected_cluster(&self) -> Option<&str> {
        self.cluster_selector.get(keys::CLUSTER).map(String::as_str)
    }

    /// The cluster to create, unless one is selected.
    pub fn own_cluster(&self) -> Option<&RayClusterSpec> {
        self.ray_cluster_spec.as_ref().filter(|_| self.cluster_selector.is_empty())
    }

    pub fn runtime_env(&self) -> Result<Map<String, Value>, String> {
        text::yaml::mapping(&self.runtime_env_yaml)
    }

    pub fn entrypoint_resources(&self) -> Result<Map<String, Value>, String> {
        if self.entrypoint_resources.trim().is_empty() {
            return Ok(Map::new());
        }
        let resources: Map<_, _> =
            serde_json::from_str(&self.entrypoint_resources).map_err(|e| e.to_string())?;
        match resources.iter().find(|(_, amount)| !amount.is_number()) {
            Some((name, _)) => Err(format!("{name:?} is not a number")),
            None => Ok(resources),
        }
    }
}

/// Flyte's jobs need special handling. Flyte aborts a whole workflow on a state that it does not
/// know, and treats `Complete` as success.
pub fn is_flytes(meta: &Meta) -> bool {
    let owner = meta.controller.as_ref();
    owner
        .is_some_and(|owner| matches!(group_of(&owner.api_version), "flyte.lyft.com" | "flyte.org"))
}
