//! The status of a RayCluster.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::condition::Conditions;
use crate::diagnosis::Diagnosis;
use crate::quantity::Quantity;
use crate::time::Time;
use crate::workload::Status;
use crate::{StringMap, is_default};

pub const READY: &str = "ready";
pub const SUSPENDED: &str = "suspended";

pub mod condition {
    pub const HEAD_POD_READY: &str = "HeadPodReady";
    pub const PROVISIONED: &str = "RayClusterProvisioned";
    pub const REPLICA_FAILURE: &str = "ReplicaFailure";
    pub const SUSPENDING: &str = "RayClusterSuspending";
    pub const SUSPENDED: &str = "RayClusterSuspended";
}

/// What the operator last saw of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct RayClusterStatus {
    /// `ready` or `suspended`, whichever was reached last. It stays when pods die; the conditions
    /// are current.
    #[serde(skip_serializing_if = "is_default")]
    pub state: String,
    /// When each state was last entered.
    #[serde(skip_serializing_if = "is_default")]
    pub state_transition_times: BTreeMap<String, Time>,
    /// The diagnosis in one line.
    #[serde(skip_serializing_if = "is_default")]
    pub reason: String,
    #[serde(skip_serializing_if = "is_default")]
    pub diagnosis: Option<Diagnosis>,
    /// HeadPodReady, RayClusterProvisioned, ReplicaFailure, RayClusterSuspending and
    /// RayClusterSuspended.
    #[serde(skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// Where the head is.
    pub head: HeadInfo,
    /// The head Service's ports by name: the node port if there is one, else the target port.
    #[serde(skip_serializing_if = "is_default")]
    pub endpoints: StringMap,
    /// Worker pods that are running and ready.
    #[serde(skip_serializing_if = "is_default")]
    pub ready_worker_replicas: i32,
    /// Worker pods that are running.
    #[serde(skip_serializing_if = "is_default")]
    pub available_worker_replicas: i32,
    /// Worker pods that the spec asks for.
    #[serde(skip_serializing_if = "is_default")]
    pub desired_worker_replicas: i32,
    /// The fewest worker pods that the spec allows.
    #[serde(skip_serializing_if = "is_default")]
    pub min_worker_replicas: i32,
    /// The most worker pods that the spec allows.
    #[serde(skip_serializing_if = "is_default")]
    pub max_worker_replicas: i32,
    /// CPU that the wanted pods ask for.
    #[serde(rename = "desiredCPU", skip_serializing_if = "is_default")]
    pub desired_cpu: Option<Quantity>,
    /// Memory that the wanted pods ask for.
    #[serde(skip_serializing_if = "is_default")]
    pub desired_memory: Option<Quantity>,
    /// GPUs that the wanted pods ask for.
    #[serde(rename = "desiredGPU", skip_serializing_if = "is_default")]
    pub desired_gpu: Option<Quantity>,
    /// TPUs that the wanted pods ask for.
    #[serde(rename = "desiredTPU", skip_serializing_if = "is_default")]
    pub desired_tpu: Option<Quantity>,
    /// When this status last changed.
    #[serde(skip_serializing_if = "is_default")]
    #[schemars(extend("nullable" = true))]
    pub last_update_time: Option<Time>,
    /// The generation of the spec that this status describes.
    #[serde(skip_serializing_if = "is_default")]
    pub observed_generation: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct HeadInfo {
    /// The head pod.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_name: String,
    /// The head pod's address.
    #[serde(rename = "podIP", skip_serializing_if = "is_default")]
    pub pod_ip: String,
    /// The head Service.
    #[serde(skip_serializing_if = "is_default")]
    pub service_name: String,
    /// The head Service's address, or the pod's if the Service is headless.
    #[serde(rename = "serviceIP", skip_serializing_if = "is_default")]
    pub service_ip: String,
}

impl Status for RayClusterStatus {
    const MAY_FOLLOW_FIRST_CHILDREN: bool = true;

    fn diagnosis(&self) -> Option<&Diagnosis> {
        self.diagnosis.as_ref()
    }

    fn is_only_starting(&self) -> bool {
        use condition::*;
        let news = [HEAD_POD_READY, PROVISIONED, REPLICA_FAILURE, SUSPENDING, SUSPENDED];
        self.state.is_empty() && !news.iter().any(|it| self.conditions.holds(it))
    }

    fn differs_only_in_counts(&self, stored: &Self) -> bool {
        let RayClusterStatus {
            ready_worker_replicas,
            available_worker_replicas,
            last_update_time,
            ..
        } = *self;
        let recounted = Self {
            ready_worker_replicas,
            available_worker_replicas,
            last_update_time,
            ..stored.clone()
        };
        // The count that reaches the desired number is written at once, since clients wait for it.
        self != stored
            && *self == recounted
            && ready_worker_replicas != self.desired_worker_replicas
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_ready_head_is_news_and_one_that_starts_is_not() {
        let is_only_starting = |is_ready| {
            let time = "2030-01-01T00:00:00Z";
            let head = json!({"type": "HeadPodReady", "status": is_ready, "lastTransitionTime": time, "reason": "A", "message": ""});
            let status = json!({"desiredWorkerReplicas": 2, "conditions": [head]});
            RayClusterStatus::deserialize(status).unwrap().is_only_starting()
        };
        assert_eq!(["False", "True"].map(is_only_starting), [true, false]);
    }
}
