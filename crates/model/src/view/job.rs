use serde::Deserialize;
use serde::de::IgnoredAny;

use super::ChildCondition;
use crate::condition::Truth;
use crate::index_set::IndexSet;
use crate::meta::Meta;
use crate::time::Time;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct BatchJob {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Spec {
    parallelism: Option<i32>,
    completions: Option<i32>,
    pub suspend: bool,
    pub ttl_seconds_after_finished: Option<i32>,
    template: Template,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Template {
    spec: PodSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct PodSpec {
    affinity: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub conditions: Vec<ChildCondition>,
    pub start_time: Option<Time>,
    pub active: i32,
    pub ready: i32,
    pub succeeded: i32,
    pub failed: i32,
    pub completed_indexes: IndexSet,
}

impl BatchJob {
    /// The Job's `Complete` or `Failed` condition, if one is true.
    pub fn end(&self) -> Option<&ChildCondition> {
        self.holding("Failed").or(self.holding("Complete"))
    }

    pub fn is_complete(&self) -> bool {
        self.holding("Complete").is_some()
    }

    /// Present from when the Job controller decides to fail the Job, while its pods still stop.
    pub fn failure(&self) -> Option<&ChildCondition> {
        self.holding("FailureTarget").or(self.holding("Failed"))
    }

    /// Whether the Job has ended, or only waits for its pods to stop.
    pub fn has_result(&self) -> bool {
        self.end().or(self.failure()).or(self.holding("SuccessCriteriaMet")).is_some()
    }

    pub fn is_running(&self) -> bool {
        !self.spec.suspend && !self.has_result()
    }

    pub fn has_affinity(&self) -> bool {
        self.spec.template.spec.affinity.is_some()
    }

    pub fn pods_at_once(&self) -> i32 {
        self.spec.parallelism.unwrap_or(1).min(self.spec.completions.unwrap_or(i32::MAX))
    }

    /// Whether some indexes start only once others have finished.
    pub fn is_a_queue(&self) -> bool {
        self.spec.completions.is_some_and(|all| all > self.pods_at_once())
    }

    fn holding(&self, r#type: &str) -> Option<&ChildCondition> {
        self.status.conditions.iter().find(|it| it.r#type == r#type && it.status == Truth::True)
    }
}
