//! The spec of a JobSet.

use std::sync::OnceLock;

use k8s_openapi::api::{batch::v1 as batch, core::v1 as core};
use regex::{Regex, RegexBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::template::{PodTemplate, Rest, TemplateMeta};

/// Runs groups of Jobs that start, fail and succeed together.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSetSpec {
    /// The groups of identical Jobs.
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub replicated_jobs: Vec<ReplicatedJob>,
    /// How the pods find each other.
    #[schemars(extend("default" = {"enableDNSHostnames": true}))]
    pub network: Network,
    /// Which Jobs must complete.
    #[schemars(extend("default" = {"operator": "All"}))]
    pub success_policy: SuccessPolicy,
    /// What a failed Job leads to. Without it, the JobSet fails.
    pub failure_policy: Option<FailurePolicy>,
    /// Whether each replicated job waits for the one before it. `dependsOn` is more flexible.
    #[schemars(extend("default" = {"startupPolicyOrder": "AnyOrder"}))]
    pub startup_policy: StartupPolicy,
    /// Suspends the Jobs that have not ended, which deletes their pods.
    pub suspend: bool,
    /// A pod whose DNS name every Job and pod gets as the label `jobset.sigs.k8s.io/coordinator`.
    pub coordinator: Option<Coordinator>,
    /// The controller that runs the JobSet, if not `jobset.sigs.k8s.io/jobset-controller`.
    #[schemars(length(max = 63))]
    pub managed_by: Option<String>,
    /// Deletes the JobSet this long after it ends.
    #[schemars(range(min = 0))]
    pub ttl_seconds_after_finished: Option<i32>,
    /// PersistentVolumeClaims that the Jobs share.
    #[schemars(length(max = 50))]
    pub volume_claim_policies: Vec<VolumeClaimPolicy>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReplicatedJob {
    /// The Jobs are named JOBSET-NAME-INDEX.
    #[schemars(length(max = 63))]
    pub name: String,
    /// Replicated jobs with the same group name are numbered together in their labels.
    #[serde(default = "default_group")]
    pub group_name: String,
    /// What each Job is made from.
    #[schemars(with = "batch::JobTemplateSpec")]
    pub template: JobTemplate,
    /// The number of Jobs.
    #[serde(default = "one")]
    #[schemars(range(min = 0))]
    pub replicas: i32,
    /// Earlier replicated jobs that must be ready or complete before these Jobs start.
    #[serde(default)]
    #[schemars(length(max = 5))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub depends_on: Vec<Dependency>,
}

fn default_group() -> String {
    "default".to_owned()
}

fn one() -> i32 {
    1
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct JobTemplate {
    pub metadata: TemplateMeta,
    pub spec: JobSpec,
}

/// Like the types in [`crate::template`], keeps the fields that it does not name.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completions: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_mode: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub backoff_limit: Option<i32>,
    #[serde(skip_serializing_if = "Value::is_null")]
    pub pod_failure_policy: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_seconds_after_finished: Option<i32>,
    pub suspend: bool,
    pub template: PodTemplate,
    #[serde(flatten)]
    pub rest: Rest,
}

impl JobSpec {
    pub fn is_indexed(&self) -> bool {
        self.completion_mode.as_ref().is_none_or(|mode| mode == "Indexed")
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct Dependency {
    /// An earlier replicated job.
    #[schemars(length(max = 63))]
    pub name: String,
    /// What all its Jobs must have reached. A Job that has ended counts as ready.
    pub status: Milestone,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum Milestone {
    Ready,
    Complete,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Network {
    /// Creates a headless Service, so that each pod is JOBSET-NAME-JOBINDEX-PODINDEX.SUBDOMAIN.
    #[serde(rename = "enableDNSHostnames")]
    pub enable_dns_hostnames: bool,
    /// The name of the Service. The JobSet's name, if unset.
    pub subdomain: String,
    /// Whether a pod has its DNS name before it is ready.
    pub publish_not_ready_addresses: bool,
}

impl Default for Network {
    fn default() -> Network {
        Network {
            enable_dns_hostnames: true,
            subdomain: String::new(),
            publish_not_ready_addresses: true,
        }
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SuccessPolicy {
    /// Whether all the targeted Jobs must complete, or any one.
    pub operator: Quantifier,
    /// The replicated jobs that count. All, if empty.
    #[serde(default)]
    pub target_replicated_jobs: Targets,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Quantifier {
    #[default]
    All,
    Any,
}

/// Names of replicated jobs.
#[derive(Debug, Default, Deserialize, JsonSchema)]
pub struct Targets(pub Vec<String>);

impl Targets {
    pub fn include(&self, job: &ReplicatedJob) -> bool {
        self.0.is_empty() || self.0.contains(&job.name)
    }
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct FailurePolicy {
    /// How often the JobSet may restart for its own failures. Disruptions do not count.
    pub max_restarts: i32,
    /// Recreate replaces each Job as soon as it is gone. BlockingRecreate waits until all are gone.
    #[schemars(extend("default" = "Recreate"))]
    pub restart_strategy: RestartStrategy,
    /// The first rule that matches a failed Job applies. If none matches, the JobSet restarts.
    pub rules: Vec<FailureRule>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum RestartStrategy {
    #[default]
    Recreate,
    BlockingRecreate,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct FailureRule {
    /// Appears in the reason of the condition RestartingJobSet.
    #[serde(default)]
    pub name: String,
    /// What happens if the rule matches.
    pub action: FailureAction,
    /// Reasons of the Job's Failed condition. Any, if empty.
    #[serde(default)]
    pub on_job_failure_reasons: Vec<String>,
    /// Regular expressions for the message of the Job's Failed condition. Any, if empty.
    #[serde(default)]
    pub on_job_failure_message_patterns: Vec<String>,
    /// The replicated jobs to which the rule applies. All, if empty.
    #[serde(default)]
    pub target_replicated_jobs: Targets,
    #[serde(skip)]
    patterns: OnceLock<Vec<Result<Regex, regex::Error>>>,
}

impl FailureRule {
    /// Compiled on first use. The size limit bounds the time and memory that one tenant can take.
    pub fn patterns(&self) -> &[Result<Regex, regex::Error>] {
        let compile = |it: &String| RegexBuilder::new(it).size_limit(1 << 20).build();
        self.patterns
            .get_or_init(|| self.on_job_failure_message_patterns.iter().map(compile).collect())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
pub enum FailureAction {
    FailJobSet,
    RestartJobSet,
    RestartJobSetAndIgnoreMaxRestarts,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StartupPolicy {
    /// With InOrder, each replicated job starts once the one before it is ready.
    pub startup_policy_order: StartupOrder,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum StartupOrder {
    #[default]
    AnyOrder,
    InOrder,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coordinator {
    /// The pod's replicated job.
    pub replicated_job: String,
    /// The index of the pod's Job.
    #[serde(default)]
    pub job_index: i64,
    /// The pod's completion index.
    #[serde(default)]
    pub pod_index: i64,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct VolumeClaimPolicy {
    /// Each gives a claim named TEMPLATE-JOBSET, for the containers that mount the template's name.
    #[schemars(with = "Vec<core::PersistentVolumeClaim>", length(max = 50))]
    pub templates: Vec<ClaimTemplate>,
    /// What happens to the claims.
    #[schemars(extend("default" = {"whenDeleted": "Delete"}))]
    pub retention_policy: RetentionPolicy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct ClaimTemplate {
    pub metadata: TemplateMeta,
    pub spec: Rest,
}

#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RetentionPolicy {
    /// Whether the claims are deleted with the JobSet.
    #[schemars(extend("default" = "Delete"))]
    pub when_deleted: Retention,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub enum Retention {
    #[default]
    Delete,
    Retain,
}
