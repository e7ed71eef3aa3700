//! The CRDs of the Ray kinds.

use serde_json::{Value, json};

use super::cluster::RayClusterSpec;
use super::cron_job::RayCronJobSpec;
use super::job::RayJobSpec;
use super::service::RayServiceSpec;
use crate::crd::{self, AGE, Column, WHY};

const CLUSTER_COLUMNS: &[Column] = &[
    Column::new("desired workers", "integer", ".status.desiredWorkerReplicas"),
    Column::new("available workers", "integer", ".status.availableWorkerReplicas"),
    Column::new("cpus", "string", ".status.desiredCPU"),
    Column::new("memory", "string", ".status.desiredMemory"),
    Column::new("gpus", "string", ".status.desiredGPU"),
    Column::new("tpus", "string", ".status.desiredTPU").wide(),
    Column::new("status", "string", ".status.state"),
    AGE,
    Column::new("head pod IP", "string", ".status.head.podIP").wide(),
    Column::new("head service IP", "string", ".status.head.serviceIP").wide(),
    WHY,
];

const JOB_COLUMNS: &[Column] = &[
    Column::new("job status", "string", ".status.jobStatus"),
    Column::new("deployment status", "string", ".status.jobDeploymentStatus"),
    Column::new("ray cluster name", "string", ".status.rayClusterName"),
    Column::new("start time", "string", ".status.startTime"),
    Column::new("end time", "string", ".status.endTime"),
    AGE,
    WHY,
];

const CRON_JOB_COLUMNS: &[Column] = &[
    Column::new("schedule", "string", ".spec.schedule"),
    Column::new("timezone", "string", ".spec.timeZone"),
    Column::new("last schedule", "date", ".status.lastScheduleTime"),
    AGE,
    Column::new("suspend", "boolean", ".spec.suspend"),
    WHY,
];

const SERVICE_COLUMNS: &[Column] = &[
    Column::new("service status", "string", ".status.serviceStatus"),
    Column::new("num serve endpoints", "string", ".status.numServeEndpoints"),
    AGE,
    WHY,
];

pub fn cluster() -> Value {
    with_alpha(crd::of::<RayClusterSpec>(CLUSTER_COLUMNS), Alpha::Served)
}

pub fn job() -> Value {
    with_alpha(crd::of::<RayJobSpec>(JOB_COLUMNS), Alpha::Listed)
}

pub fn service() -> Value {
    with_alpha(crd::of::<RayServiceSpec>(SERVICE_COLUMNS), Alpha::Listed)
}

pub fn cron_job() -> Value {
    crd::of::<RayCronJobSpec>(CRON_JOB_COLUMNS)
}

/// `v1alpha1` must stay in the CRD, since a cluster may have stored objects in that version.
enum Alpha {
    /// Served with the schema of `v1`. Old autoscalers write through `v1alpha1`, and a narrower
    /// schema would prune fields.
    Served,
    /// Not served, because a second copy of the schema would make the CRD too large for `kubectl
    /// apply`.
    Listed,
}

fn with_alpha(mut crd: Value, alpha: Alpha) -> Value {
    let (kind, v1) =
        (crd["spec"]["names"]["kind"].as_str().unwrap_or_default(), &crd["spec"]["versions"][0]);
    let schema = match alpha {
        Alpha::Served => crd::without_descriptions(v1["schema"]["openAPIV3Schema"].clone()),
        Alpha::Listed => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    };
    crd["spec"]["versions"] = json!([v1, {
        "name": "v1alpha1",
        "served": matches!(alpha, Alpha::Served),
        "storage": false,
        "deprecated": true,
        "deprecationWarning": format!("ray.io/v1alpha1 {kind} is deprecated; use ray.io/v1"),
        "subresources": v1["subresources"],
        "additionalPrinterColumns": v1["additionalPrinterColumns"],
        "schema": {"openAPIV3Schema": schema},
    }]);
    crd
}
