//! The status of a TrainJob.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::{Condition, Conditions};
use crate::diagnosis::Diagnosis;
use crate::is_default;
use crate::jobset::status::JobCounts;
use crate::time::Time;
use crate::workload::Status;

pub const COMPLETE: &str = "Complete";
pub const FAILED: &str = "Failed";
pub const SUSPENDED: &str = "Suspended";

/// How far the TrainJob has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TrainJobStatus {
    /// Suspended, Complete and Failed. A job that was never suspended has none while it runs.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The JobSet's Jobs, counted by replicated job.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub jobs_status: Vec<JobCounts>,
    /// What the training program has last reported to the status server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trainer_status: Option<TrainerStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct TrainerStatus {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    progress_percentage: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    estimated_remaining_seconds: Option<i32>,
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    metrics: Vec<Metric>,
    last_updated_time: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Metric {
    name: String,
    value: String,
}

impl TrainerStatus {
    pub const FIELDS: [&str; 4] =
        ["progressPercentage", "estimatedRemainingSeconds", "metrics", "lastUpdatedTime"];
}

impl TrainJobStatus {
    /// The condition Complete or Failed, if one is true.
    pub fn end(&self) -> Option<&Condition> {
        self.conditions.holding(FAILED).or(self.conditions.holding(COMPLETE))
    }
}

impl Status for TrainJobStatus {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }
}
