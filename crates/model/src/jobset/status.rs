//! The status of a JobSet.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, Conditions};
use crate::diagnosis::Diagnosis;
use crate::is_default;
use crate::training::status::is_cause;
use crate::workload::Status;

pub const COMPLETED: &str = "Completed";
pub const FAILED: &str = "Failed";
pub const SUSPENDED: &str = "Suspended";
pub const RESTARTING: &str = "RestartingJobSet";
pub const STARTUP_IN_PROGRESS: &str = "StartupPolicyInProgress";
pub const STARTUP_COMPLETED: &str = "StartupPolicyCompleted";

/// How far the JobSet has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSetStatus {
    /// Completed, Failed, Suspended, RestartingJobSet, and the progress of the start-up policy.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// How often all Jobs have been recreated.
    pub restarts: i32,
    /// How many of those restarts count towards `failurePolicy.maxRestarts`.
    #[serde(skip_serializing_if = "is_default")]
    pub restarts_count_towards_max: i32,
    /// Completed or Failed, once the JobSet has ended.
    #[serde(skip_serializing_if = "is_default")]
    pub terminal_state: String,
    /// The Jobs of the current attempt, counted by replicated job.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub replicated_jobs_status: Vec<JobCounts>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobCounts {
    /// The replicated job.
    pub name: String,
    /// Jobs that have not ended, and whose pods are all ready or have succeeded.
    pub ready: i32,
    /// Jobs that are complete.
    pub succeeded: i32,
    /// Jobs that have failed.
    pub failed: i32,
    /// Jobs with a pending or running pod.
    pub active: i32,
    /// Jobs that are suspended.
    pub suspended: i32,
}

/// One word for a JobSet that is neither suspended nor over.
pub fn progress(counts: &[JobCounts]) -> &'static str {
    match counts {
        [] => "",
        _ if counts.iter().any(|it| it.ready > 0 || it.succeeded > 0) => "Running",
        _ => "Starting",
    }
}

impl JobSetStatus {
    /// The condition Completed or Failed, if one is true.
    pub fn end(&self) -> Option<&Condition> {
        [FAILED, COMPLETED].into_iter().find_map(|r#type| self.conditions.holding(r#type))
    }

    /// The diagnosis, if it could explain a failure.
    pub fn cause(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref().filter(|diagnosis| is_cause(diagnosis))
    }
}

impl Status for JobSetStatus {
    const MAY_FOLLOW_FIRST_CHILDREN: bool = true;

    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }

    fn differs_only_in_counts(&self, stored: &JobSetStatus) -> bool {
        let replicated_jobs_status = stored.replicated_jobs_status.clone();
        JobSetStatus { replicated_jobs_status, ..self.clone() } == *stored
    }
}
