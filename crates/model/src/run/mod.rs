//! `Run`: the record that a job or a RayCluster leaves behind. It is a stored format, so a later
//! release may add fields and values, and must read everything that an earlier one wrote.

mod append;
pub mod archive;
mod attempt;
mod crd;
mod logs;
#[cfg(test)]
mod tests;
mod time;

use std::fmt;

pub use attempt::{Attempt, Exit};
pub use crd::crds;
pub use logs::{LogRole, RunLog, SavedLog};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
pub use time::{Activity, Breakdown, Period};

use crate::diagnosis::Diagnosis;
use crate::kind::{Key, Kind, KindInfo};
use crate::meta::Meta;
use crate::time::Time;
use crate::{StringMap, is_default, names, string_map};

const API_VERSION: &str = "heliostat.dev/v1alpha1";

/// A label of a Run: the workload's kind, in lower case.
pub const KIND_LABEL: &str = "heliostat.dev/kind";
/// A label of a Run: the workload's name, shortened if it is too long for a label.
pub const NAME_LABEL: &str = "heliostat.dev/name";
/// A label of a Run: `status.result`.
pub const RESULT_LABEL: &str = "heliostat.dev/result";
/// On a Run: the size of the Run and its RunLog. With this and [`UPDATED`], the operator enforces
/// its limits from metadata alone.
pub const BYTES: &str = "heliostat.dev/bytes";
/// On a Run: when its latest attempt ended.
pub const UPDATED: &str = "heliostat.dev/updated";

impl Kind {
    pub const RUN: Kind = Kind(&KindInfo::new(API_VERSION, "Run", "runs"));
    pub const RUN_LOG: Kind = Kind(&KindInfo::new(API_VERSION, "RunLog", "runlogs"));
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    api_version: String,
    kind: String,
    pub metadata: RecordMeta,
    pub spec: RunSpec,
    #[serde(default)]
    pub status: RunStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RecordMeta {
    pub name: String,
    pub namespace: String,
    #[serde(skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(skip_serializing_if = "is_default")]
    pub resource_version: String,
    #[serde(skip_serializing_if = "is_default")]
    pub labels: StringMap,
    #[serde(skip_serializing_if = "is_default")]
    pub annotations: StringMap,
    #[serde(skip_serializing_if = "is_default")]
    pub finalizers: Vec<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub owner_references: Vec<serde_json::Value>,
}

/// What was run. It holds no value of an environment variable.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunSpec {
    /// The workload's API version.
    pub api_version: String,
    /// The workload's kind.
    pub kind: String,
    /// The workload's name.
    pub name: String,
    /// The workload's UID.
    pub uid: String,
    /// When the workload was created.
    pub created_at: Time,
    /// The queue of Kueue or of the gang scheduler.
    #[serde(skip_serializing_if = "is_default")]
    pub queue: String,
    /// The workload's controller, as KIND/NAME.
    #[serde(skip_serializing_if = "is_default")]
    pub owner: String,
    /// The workload's annotation heliostat.dev/submitted-by.
    #[serde(skip_serializing_if = "is_default")]
    pub submitted_by: String,
    /// The images of the main containers.
    #[serde(skip_serializing_if = "is_default")]
    pub images: Vec<String>,
    /// The entrypoint, or the first command in the spec.
    #[serde(skip_serializing_if = "is_default")]
    pub command: String,
}

/// What happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RunStatus {
    /// Running, Succeeded, Failed, Cancelled or Deleted.
    #[schemars(with = "String")]
    pub result: RunResult,
    /// Why, in one line.
    #[serde(skip_serializing_if = "is_default")]
    pub message: String,
    /// The workload's diagnosis at its end.
    #[serde(skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
    /// When the run ended.
    #[serde(skip_serializing_if = "is_default")]
    pub ended_at: Option<Time>,
    /// The time from the workload's creation to the end of its latest attempt, by activity.
    pub seconds: Breakdown,
    /// The same time, multiplied by the accelerators that the pods held.
    pub accelerator_seconds: Breakdown,
    /// How many attempts have ended.
    pub attempt_count: i32,
    /// The first attempt, and as many of the latest as fit.
    pub attempts: Vec<Attempt>,
}

/// How a run or an attempt ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum RunResult {
    /// The run has not ended.
    #[default]
    Running,
    Succeeded,
    Failed,
    Cancelled,
    /// The workload was deleted before it had a result. A RayCluster ends no other way.
    Deleted,
    /// Only an attempt ends in this and the next two ways.
    Disrupted,
    Suspended,
    /// Its pods were replaced although none had failed, as after an edit.
    Restarted,
    /// A value from a later release.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for RunResult {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(self, f)
    }
}

/// The name of a workload's Run and RunLog.
pub fn name_of(workload: &Meta) -> String {
    let id = &names::digest(&[&workload.uid])[..8];
    names::derive(&workload.name, &format!("-{id}"), names::is_subdomain)
}

/// The label selector for the runs of the workloads that have had this kind and name.
pub fn selector(kind: Kind, name: &str) -> String {
    let (kind, name) = (kind.name().to_lowercase(), names::label_value(name));
    format!("{KIND_LABEL}={kind},{NAME_LABEL}={name}")
}

impl Run {
    pub fn new(key: &Key, spec: RunSpec) -> Run {
        let labels = string_map([
            (KIND_LABEL, &spec.kind.to_lowercase()),
            (NAME_LABEL, &names::label_value(&spec.name)),
        ]);
        let (name, namespace) = (key.name.clone(), key.namespace.to_string());
        Run {
            api_version: API_VERSION.to_owned(),
            kind: Kind::RUN.name().to_owned(),
            metadata: RecordMeta { name, namespace, labels, ..RecordMeta::default() },
            spec,
            status: RunStatus::default(),
        }
    }

    pub fn has_ended(&self) -> bool {
        self.status.result != RunResult::Running
    }

    /// The end of the latest attempt, which is where the next one starts.
    pub fn updated_at(&self) -> Time {
        self.status.attempts.last().map_or(self.spec.created_at, |last| last.ended_at)
    }

    /// `kind/name`, as the commands accept it.
    pub fn workload(&self) -> String {
        text::line(&format!("{}/{}", self.spec.kind.to_lowercase(), self.spec.name), 320)
    }

    /// The diagnosis, or else the message, as one line.
    pub fn why(&self) -> String {
        let diagnosis = self.status.diagnosis.as_ref();
        let headline = diagnosis.map(|it| format!("{}: {}", it.code, it.summary));
        text::line(headline.as_ref().unwrap_or(&self.status.message), text::QUOTE_LIMIT)
    }

    pub fn attempt(&self, number: i32) -> Option<&Attempt> {
        self.status.attempts.iter().find(|attempt| attempt.number == number)
    }

    /// Brings the labels and annotations up to date, and returns the size that [`BYTES`] states.
    pub fn stamp(&mut self, log_bytes: usize) -> usize {
        let (bytes, updated_at) = (size_of_json(self) + log_bytes, self.updated_at());
        let RecordMeta { labels, annotations, .. } = &mut self.metadata;
        labels.insert(RESULT_LABEL.to_owned(), self.status.result.to_string());
        annotations.insert(BYTES.to_owned(), bytes.to_string());
        annotations.insert(UPDATED.to_owned(), updated_at.to_string());
        bytes
    }
}

/// An object's size once stored. The API server adds metadata, such as `managedFields`.
fn size_of_json(object: &impl Serialize) -> usize {
    const ADDED_BYTES: usize = 1536;
    serde_json::to_vec(object).map_or(0, |json| json.len()) + ADDED_BYTES
}
