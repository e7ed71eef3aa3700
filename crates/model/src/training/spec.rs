//! The parts of the spec that all training jobs share.

use std::collections::BTreeMap;
use std::str::FromStr;

use k8s_openapi::api::core::v1 as core;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::quantity::Quantity;
use crate::template::PodTemplate;

pub type ReplicaSpecs = BTreeMap<String, ReplicaSpec>;

/// The pods of one role.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaSpec {
    /// How many pods. 1 if unset, or 0 for an MPIJob's workers.
    #[schemars(range(min = 0))]
    pub replicas: Option<i32>,
    /// What each pod is made from. An edit replaces the pods only while no work can be lost.
    #[schemars(with = "Option<core::PodTemplateSpec>")]
    pub template: PodTemplate,
    /// What a failure leads to. With ExitCode, a code of 128 or more restarts the pod and a lower
    /// one fails the job.
    #[schemars(with = "Option<String>", extend("enum" = ["", "Always", "OnFailure", "Never", "ExitCode"]))]
    pub restart_policy: RestartPolicy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum RestartPolicy {
    /// The kind's default applies.
    #[default]
    #[serde(rename = "")]
    Unset,
    Always,
    OnFailure,
    Never,
    ExitCode,
}

/// What restarts when a rank fails.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RestartScope {
    #[default]
    Pod,
    Job,
}

impl FromStr for RestartScope {
    type Err = String;

    fn from_str(text: &str) -> Result<RestartScope, String> {
        match text {
            "Pod" => Ok(RestartScope::Pod),
            "Job" => Ok(RestartScope::Job),
            _ => Err(format!("{text:?} is neither Pod nor Job")),
        }
    }
}

/// How the job is scheduled, limited and cleaned up.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunPolicy {
    /// Which pods to delete when the job ends. None, if unset: they are then stopped, and keep
    /// their logs.
    #[schemars(with = "Option<String>", extend("enum" = CLEAN_POD_POLICIES))]
    pub clean_pod_policy: Option<CleanPodPolicy>,
    /// Deletes the job this long after it ends.
    pub ttl_seconds_after_finished: Option<i32>,
    /// Fails the job this long after `status.startTime`.
    pub active_deadline_seconds: Option<i64>,
    /// How many restarts the job may have in all. If unset: unlimited, or 6 in version v2beta1.
    pub backoff_limit: Option<i32>,
    /// Deletes all pods. The job starts again when resumed.
    pub suspend: bool,
    /// The controller that reconciles this job. Heliostat leaves the jobs of MultiKueue alone.
    pub managed_by: Option<String>,
    /// For the gang scheduler, if the operator has one.
    pub scheduling_policy: Option<SchedulingPolicy>,
}

pub(super) const CLEAN_POD_POLICIES: [&str; 4] = ["", "None", "Running", "All"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum CleanPodPolicy {
    #[default]
    #[serde(alias = "")]
    None,
    Running,
    /// The upstream schema accepts any string, and the upstream operator treats unknown ones as
    /// `All`.
    #[serde(other)]
    All,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SchedulingPolicy {
    /// How many pods must fit before any starts. All, if unset.
    pub min_available: Option<i32>,
    /// The scheduler's queue.
    #[schemars(extend("x-kubernetes-validations" = [{"rule": "self == oldSelf", "message": "the queue is immutable"}]))]
    pub queue: String,
    /// What must be free before any pod starts. What `minAvailable` pods ask for, if unset.
    pub min_resources: Option<BTreeMap<String, Quantity>>,
    /// The PriorityClass of the PodGroup.
    pub priority_class: String,
    /// How long the pods that fit wait for the others.
    pub schedule_timeout_seconds: Option<i32>,
}
