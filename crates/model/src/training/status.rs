//! The status of every kind of training job.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::condition::Truth;
use crate::diagnosis::{Code, Diagnosis, Severity};
use crate::is_default;
use crate::time::Time;
use crate::workload::Status;

/// The condition types. Clients break on any other type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Created,
    Running,
    Restarting,
    Suspended,
    Succeeded,
    Failed,
}

impl Stage {
    pub fn name(self) -> &'static str {
        match self {
            Stage::Created => "Created",
            Stage::Running => "Running",
            Stage::Restarting => "Restarting",
            Stage::Suspended => "Suspended",
            Stage::Succeeded => "Succeeded",
            Stage::Failed => "Failed",
        }
    }
}

/// Where a training job stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct TrainingStatus {
    /// Created, Running, Restarting, Suspended, Succeeded and Failed, with the latest last.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Vec<JobCondition>,
    /// The pods that each role has now.
    pub replica_statuses: BTreeMap<String, ReplicaStatus>,
    /// When the job was first seen, resumed, or admitted by the gang scheduler.
    #[serde(skip_serializing_if = "is_default")]
    pub start_time: Option<Time>,
    /// When the job succeeded or failed.
    #[serde(skip_serializing_if = "is_default")]
    pub completion_time: Option<Time>,
    /// Since when the job may create no pod, because it is queued or invalid.
    #[serde(skip_serializing_if = "is_default")]
    pub last_reconcile_time: Option<Time>,
    /// Why the job waits or failed, and what to do.
    #[serde(skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct JobCondition {
    /// The stage.
    pub r#type: String,
    /// Whether the job is in it.
    #[schemars(with = "String")]
    pub status: Truth,
    /// Why, in one CamelCase word.
    #[serde(default)]
    pub reason: String,
    /// Why, for people.
    #[serde(default)]
    pub message: String,
    /// When any of this last changed.
    #[serde(skip_serializing_if = "is_default")]
    pub last_update_time: Option<Time>,
    /// When `status` last changed. No two true conditions share a second.
    #[serde(skip_serializing_if = "is_default")]
    pub last_transition_time: Option<Time>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaStatus {
    /// Pods that are running.
    #[serde(skip_serializing_if = "is_default")]
    pub active: i32,
    /// Pods that succeeded.
    #[serde(skip_serializing_if = "is_default")]
    pub succeeded: i32,
    /// Pods that failed and are still there.
    #[serde(skip_serializing_if = "is_default")]
    pub failed: i32,
    /// Selects the role's pods, for autoscalers.
    #[serde(skip_serializing_if = "is_default")]
    pub selector: String,
    /// Never written.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(with = "Option<LabelSelector>")]
    pub label_selector: Option<Value>,
}

impl TrainingStatus {
    /// The condition, if it is true.
    pub fn holding(&self, stage: Stage) -> Option<&JobCondition> {
        self.conditions.iter().find(|it| it.r#type == stage.name() && it.status == Truth::True)
    }

    pub fn is(&self, stage: Stage) -> bool {
        self.holding(stage).is_some()
    }

    /// `Failed` or `Succeeded`, if one is true.
    pub fn end(&self) -> Option<&JobCondition> {
        self.holding(Stage::Failed).or(self.holding(Stage::Succeeded))
    }

    /// The diagnosis of a failed job, if that diagnosis is the cause of the failure.
    pub fn cause_of_failure(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref().filter(|diagnosis| self.is(Stage::Failed) && is_cause(diagnosis))
    }

    /// The true condition that was set last.
    pub fn current(&self) -> Option<&JobCondition> {
        self.conditions.iter().rfind(|it| it.status == Truth::True)
    }
}

/// Whether the diagnosis is a root cause. The excluded codes repeat an earlier fault or are about
/// an edit.
pub fn is_cause(diagnosis: &Diagnosis) -> bool {
    diagnosis.severity == Severity::Error
        && ![Code::JOB_FAILED, Code::RESTART_LOOP, Code::EDIT_NOT_APPLIED, Code::NODE_LOST]
            .contains(&diagnosis.code)
}

impl Status for TrainingStatus {
    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }

    /// Only a rise from above zero may wait, since Kueue acts on whether any pod is active.
    fn differs_only_in_counts(&self, stored: &Self) -> bool {
        let mut recounted = stored.clone();
        for (role, counts) in &mut recounted.replica_statuses {
            if let Some(new) = self.replica_statuses.get(role).filter(|_| counts.active > 0) {
                counts.active = counts.active.max(new.active);
            }
        }
        self != stored && *self == recounted
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_more_active_pods_may_wait_for_a_later_write() {
        let status = |(active, succeeded)| {
            let counts = ReplicaStatus { active, succeeded, ..Default::default() };
            TrainingStatus {
                replica_statuses: [("Worker".to_owned(), counts)].into(),
                ..Default::default()
            }
        };
        let may_wait = |old, new| status(new).differs_only_in_counts(&status(old));
        assert!(may_wait((1, 0), (5, 0)));
        for (old, new) in [((0, 0), (1, 0)), ((2, 0), (1, 0)), ((1, 0), (2, 1)), ((1, 0), (1, 0))] {
            assert!(!may_wait(old, new), "{old:?} to {new:?}");
        }
    }
}
