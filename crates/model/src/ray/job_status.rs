//! The status of a RayJob, which is the only record of the current attempt.

mod message;

pub use message::without_logs;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::cluster_status::RayClusterStatus;
use crate::diagnosis::Diagnosis;
use crate::is_default;
use crate::time::Time;
use crate::workload::Status;

/// How far the job has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayJobStatus {
    /// Initializing, Waiting, Running, Retrying, Suspending, Suspended, Complete, Failed or
    /// ValidationFailed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub job_deployment_status: Stage,
    /// What Ray reports: PENDING, RUNNING, STOPPED, SUCCEEDED or FAILED.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "String")]
    pub job_status: JobStatus,
    /// Why the job failed, in one word.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    /// The diagnosis in one line, else Ray's message or the cause of the failure.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
    /// The id of this attempt's job in Ray.
    #[serde(skip_serializing_if = "is_default")]
    pub job_id: String,
    /// This attempt's cluster.
    #[serde(skip_serializing_if = "is_default")]
    pub ray_cluster_name: String,
    /// A copy of that cluster's status.
    #[serde(skip_serializing_if = "is_default")]
    pub ray_cluster_status: RayClusterStatus,
    /// The dashboard, as `host:port`.
    #[serde(rename = "dashboardURL", skip_serializing_if = "is_default")]
    pub dashboard_url: String,
    /// When this attempt began.
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Time>,
    /// When the job became Complete or Failed.
    #[serde(skip_serializing_if = "is_default")]
    pub end_time: Option<Time>,
    /// The times that Ray reports.
    #[serde(skip_serializing_if = "is_default")]
    pub ray_job_info: RayJobInfo,
    /// Attempts that succeeded.
    pub succeeded: i32,
    /// Attempts that failed.
    pub failed: i32,
    /// Since when Ray has not answered.
    #[serde(skip_serializing_if = "is_default")]
    pub job_status_check_failure_start_time: Option<Time>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayJobInfo {
    /// When Ray started the job.
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Time>,
    /// When the job ended in Ray.
    #[serde(skip_serializing_if = "is_default")]
    pub end_time: Option<Time>,
}

/// `jobDeploymentStatus`. Clients break on values that they do not know, so this list never grows.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stage {
    #[default]
    #[serde(rename = "")]
    New,
    Initializing,
    Waiting,
    Running,
    Retrying,
    Suspending,
    Suspended,
    Complete,
    Failed,
    ValidationFailed,
    /// A value that another controller wrote. The operator leaves such a job alone.
    #[serde(untagged)]
    Other(String),
}

impl Stage {
    pub fn is_final(&self) -> bool {
        matches!(self, Stage::Complete | Stage::Failed | Stage::ValidationFailed)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum JobStatus {
    #[default]
    #[serde(rename = "")]
    Unseen,
    Pending,
    Running,
    Stopped,
    Succeeded,
    Failed,
    #[serde(untagged)]
    Other(String),
}

impl JobStatus {
    pub fn is_terminal(&self) -> bool {
        matches!(self, JobStatus::Stopped | JobStatus::Succeeded | JobStatus::Failed)
    }
}

/// A job as Ray's Jobs API reports it.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
pub struct JobInfo {
    pub status: JobStatus,
    pub message: Option<String>,
    /// Milliseconds since the epoch; 0 means unset.
    pub start_time: Option<i64>,
    pub end_time: Option<i64>,
    pub metadata: Option<JobMetadata>,
}

/// A key in Ray's job metadata, set if the user chose the job id. The value identifies the RayJob
/// and the attempt that submitted the job.
pub const ATTEMPT_KEY: &str = "heliostat.dev/attempt";

#[derive(Clone, Debug, PartialEq, Deserialize)]
pub struct JobMetadata {
    #[serde(rename = "heliostat.dev/attempt")]
    pub attempt: Option<String>,
}

impl JobInfo {
    pub fn attempt(&self) -> Option<&str> {
        self.metadata.as_ref()?.attempt.as_deref()
    }
}

impl Status for RayJobStatus {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }
}
