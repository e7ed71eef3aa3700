//! The CustomResourceDefinitions, generated from the Rust types.

mod builtin;
mod structural;

use schemars::JsonSchema;
use serde_json::{Value, json};

use crate::ray::cluster::RayClusterSpec;
use crate::ray::cron_job::RayCronJobSpec;
use crate::ray::job::RayJobSpec;
use crate::workload::Spec;

/// Name, type, path, and whether only `-o wide` shows it.
pub(crate) type Column = (&'static str, &'static str, &'static str, bool);

pub(crate) const AGE: Column = ("age", "date", ".metadata.creationTimestamp", false);
pub(crate) const WHY: Column = ("why", "string", ".status.diagnosis.summary", false);

const CLUSTER_COLUMNS: &[Column] = &[
    ("desired workers", "integer", ".status.desiredWorkerReplicas", false),
    ("available workers", "integer", ".status.availableWorkerReplicas", false),
    ("cpus", "string", ".status.desiredCPU", false),
    ("memory", "string", ".status.desiredMemory", false),
    ("gpus", "string", ".status.desiredGPU", false),
    ("tpus", "string", ".status.desiredTPU", true),
    ("status", "string", ".status.state", false),
    AGE,
    ("head pod IP", "string", ".status.head.podIP", true),
    ("head service IP", "string", ".status.head.serviceIP", true),
    WHY,
];

const JOB_COLUMNS: &[Column] = &[
    ("job status", "string", ".status.jobStatus", false),
    ("deployment status", "string", ".status.jobDeploymentStatus", false),
    ("ray cluster name", "string", ".status.rayClusterName", false),
    ("start time", "string", ".status.startTime", false),
    ("end time", "string", ".status.endTime", false),
    AGE,
    WHY,
];

const CRON_JOB_COLUMNS: &[Column] = &[
    ("schedule", "string", ".spec.schedule", false),
    ("timezone", "string", ".spec.timeZone", false),
    ("last schedule", "date", ".status.lastScheduleTime", false),
    AGE,
    ("suspend", "boolean", ".spec.suspend", false),
    WHY,
];

/// `v1alpha1` must stay listed, since a cluster may have stored objects in it.
pub(crate) enum Alpha {
    /// With `v1`'s schema: old autoscalers write through it, and a narrower one would prune.
    Served,
    /// A second copy of the schema would make the CRD too large for `kubectl apply`.
    Listed,
    /// The kind never had that version.
    Absent,
}

pub fn all() -> Vec<Value> {
    let ray = [crd::<RayClusterSpec>(CLUSTER_COLUMNS, Alpha::Served), crd::<RayJobSpec>(JOB_COLUMNS, Alpha::Listed)];
    let cron_job = crd::<RayCronJobSpec>(CRON_JOB_COLUMNS, Alpha::Absent);
    ray.into_iter().chain(crate::ray::service::crd()).chain([cron_job]).chain(crate::training::crds()).collect()
}

pub(crate) fn crd<S: Spec<Status: JsonSchema> + JsonSchema>(columns: &[Column], alpha: Alpha) -> Value {
    let kind = S::KIND;
    let spec = structural::schema_of::<S>();
    let schema = json!({
        "type": "object",
        "description": spec["description"],
        "properties": {
            "apiVersion": {"type": "string"},
            "kind": {"type": "string"},
            "metadata": {"type": "object"},
            "spec": spec,
            "status": structural::schema_of::<S::Status>(),
        },
    });
    let columns: Vec<Value> = columns
        .iter()
        .map(|&(name, r#type, path, is_wide)| {
            let mut column = json!({"name": name, "type": r#type, "jsonPath": path});
            // The server drops a 0, and Helm's server-side apply would then conflict with an identical CRD.
            if is_wide {
                column["priority"] = json!(1);
            }
            column
        })
        .collect();
    let alpha_schema = match alpha {
        Alpha::Served => structural::without_descriptions(schema.clone()),
        Alpha::Listed | Alpha::Absent => json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}),
    };
    let mut crd = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource()},
        "spec": {
            "group": kind.group(),
            "scope": "Namespaced",
            "names": {
                "kind": kind.name(),
                "listKind": format!("{kind}List"),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "categories": ["all"],
            },
            "versions": [
                {
                    "name": "v1",
                    "served": true,
                    "storage": true,
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": schema},
                },
                {
                    "name": "v1alpha1",
                    "served": matches!(alpha, Alpha::Served),
                    "storage": false,
                    "deprecated": true,
                    "deprecationWarning": format!("ray.io/v1alpha1 {kind} is deprecated; use ray.io/v1"),
                    "subresources": {"status": {}},
                    "additionalPrinterColumns": columns,
                    "schema": {"openAPIV3Schema": alpha_schema},
                },
            ],
        },
    });
    if let (Alpha::Absent, Some(versions)) = (alpha, crd["spec"]["versions"].as_array_mut()) {
        versions.truncate(1);
    }
    crd
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `kubectl apply` keeps a copy in an annotation, which may hold 262,144 bytes.
    #[test]
    fn each_crd_fits_client_side_apply() {
        for crd in all() {
            let size = crd.to_string().len();
            assert!(size < 250_000, "{} has {size} bytes", crd["metadata"]["name"]);
        }
    }

    #[test]
    fn our_own_fields_have_descriptions() {
        for crd in all() {
            let root = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
            for (name, field) in
                ["spec", "status"].iter().flat_map(|part| root[part]["properties"].as_object().unwrap())
            {
                assert!(field["description"].is_string(), "{name}");
            }
        }
    }
}
