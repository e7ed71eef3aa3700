//! A TrainJob's patches of its runtime. The types only give the schema, and [`merge`] works on
//! JSON.

use k8s_openapi::api::core::v1 as core;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde_json::Value;

use crate::StringMap;
use crate::time::Time;

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RuntimePatch {
    /// Who owns the patch, such as example.com/team.
    #[schemars(length(min = 1, max = 253))]
    pub manager: String,
    /// When the patch was written. It has no effect.
    pub time: Option<Time>,
    /// Has the shape of a runtime's spec.
    pub training_runtime_spec: Option<Templated<Object<Jobs>>>,
}

#[derive(JsonSchema)]
pub struct Templated<T> {
    pub template: Option<T>,
}

#[derive(JsonSchema)]
pub struct Object<T> {
    pub metadata: Option<ObjectMeta>,
    pub spec: Option<T>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Jobs {
    #[schemars(length(max = 100))]
    pub replicated_jobs: Option<Vec<Job>>,
}

#[derive(JsonSchema)]
pub struct Job {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    pub template: Option<Object<Templated<Object<PodSpec>>>>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodSpec {
    pub node_selector: Option<StringMap>,
    pub affinity: Option<core::Affinity>,
    pub tolerations: Option<Vec<core::Toleration>>,
    pub scheduling_gates: Option<Vec<core::PodSchedulingGate>>,
    pub service_account_name: Option<String>,
    pub volumes: Option<Vec<core::Volume>>,
    pub init_containers: Option<Vec<Container>>,
    pub containers: Option<Vec<Container>>,
    pub image_pull_secrets: Option<Vec<core::LocalObjectReference>>,
    pub security_context: Option<core::PodSecurityContext>,
    pub termination_grace_period_seconds: Option<i64>,
}

#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    pub env: Option<Vec<core::EnvVar>>,
    pub volume_mounts: Option<Vec<core::VolumeMount>>,
    pub security_context: Option<core::SecurityContext>,
}

/// Merges `patch` into the value of `field`. Fails with the name of a replicated job or a container
/// that the runtime lacks.
pub fn merge(field: &str, base: &mut Value, patch: &Value) -> Result<(), String> {
    match (&mut *base, patch) {
        (_, Value::Null) => {}
        (Value::Object(fields), Value::Object(patches)) => {
            for (name, patch) in patches {
                merge(name, fields.entry(name).or_insert(Value::Null), patch)?;
            }
        }
        (_, Value::Array(patches))
            if matches!(field, "replicatedJobs" | "containers" | "initContainers") =>
        {
            for patch in patches {
                let mut items = base.as_array_mut().into_iter().flatten();
                let item = items.find(|item| item["name"] == patch["name"]);
                merge("", item.ok_or(format!("{} in {field}", patch["name"]))?, patch)?;
            }
        }
        // An item is replaced whole, since two sources of one volume or variable cannot be merged.
        (Value::Array(items), Value::Array(patches)) if let Some(key) = list_key(field) => {
            for patch in patches {
                match items.iter_mut().find(|item| item[key] == patch[key]) {
                    Some(item) => item.clone_from(patch),
                    None => items.push(patch.clone()),
                }
            }
        }
        _ => base.clone_from(patch),
    }
    Ok(())
}

fn list_key(field: &str) -> Option<&'static str> {
    match field {
        "env" | "volumes" | "schedulingGates" | "imagePullSecrets" => Some("name"),
        "volumeMounts" => Some("mountPath"),
        _ => None,
    }
}
