//! Patterns, defaults and list keys that the derived schemas of Kubernetes' own types lack.

use serde_json::{Value, json};

/// One malformed quantity would make a typed client's whole list call fail.
const QUANTITY: &str =
    r"^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]+)?$";

/// Lists that server-side apply merges by key. All others are replaced whole.
fn list_keys(r#type: &str, field: &str) -> Option<&'static [&'static str]> {
    Some(match (r#type, field) {
        ("PodSpec", "containers" | "initContainers" | "volumes")
        | ("PodSpec", "imagePullSecrets" | "resourceClaims" | "schedulingGates")
        | ("Container", "env")
        | ("ResourceRequirements", "claims") => &["name"],
        ("PodSpec", "hostAliases") => &["ip"],
        ("PodSpec", "topologySpreadConstraints") => &["topologyKey", "whenUnsatisfiable"],
        ("Container", "ports") => &["containerPort", "protocol"],
        ("Container", "volumeMounts") => &["mountPath"],
        ("Container", "volumeDevices") => &["devicePath"],
        ("ServiceSpec", "ports") => &["port", "protocol"],
        ("ServiceStatus", "conditions") => &["type"],
        _ => return None,
    })
}

fn default(r#type: &str, field: &str) -> Option<Value> {
    Some(match (r#type, field) {
        ("ContainerPort" | "ServicePort", "protocol") => json!("TCP"),
        ("LocalObjectReference" | "ConfigMapKeySelector" | "SecretKeySelector", "name")
        | ("ConfigMapEnvSource" | "SecretEnvSource" | "ConfigMapVolumeSource", "name")
        | ("ConfigMapProjection" | "SecretProjection", "name")
        | ("GRPCAction", "service") => json!(""),
        ("FileKeySelector", "optional") | ("AzureDiskVolumeSource", "readOnly") => json!(false),
        ("AzureDiskVolumeSource", "fsType") => json!("ext4"),
        ("ISCSIVolumeSource", "iscsiInterface") => json!("default"),
        ("RBDVolumeSource", "keyring") => json!("/etc/ceph/keyring"),
        ("RBDVolumeSource", "pool") => json!("rbd"),
        ("RBDVolumeSource", "user") => json!("admin"),
        ("ScaleIOVolumeSource", "fsType") => json!("xfs"),
        ("ScaleIOVolumeSource", "storageMode") => json!("ThinProvisioned"),
        _ => return None,
    })
}

/// `path` is the type's full name, such as `api.core.v1.PodSpec`.
pub fn as_embedded(path: &str, mut schema: Value) -> Value {
    let r#type = path.rsplit('.').next().unwrap_or(path);
    if r#type == "Quantity" {
        schema["pattern"] = json!(QUANTITY);
    }
    if r#type == "Service"
        && let Some(service) = schema.as_object_mut()
    {
        service.remove("required");
    }
    let Some(fields) = schema.get_mut("properties").and_then(Value::as_object_mut) else {
        return schema;
    };
    if r#type == "ObjectMeta" {
        fields.retain(|name, _| {
            matches!(name.as_str(), "name" | "namespace" | "labels" | "annotations" | "finalizers")
        });
    }
    if r#type == "PodSpec" {
        // A pod cannot be created with ephemeral containers, and their schema is an eighth of the
        // whole CRD.
        fields.insert(
            "ephemeralContainers".to_owned(),
            json!({"type": "array", "maxItems": 0, "items": {"type": "object"}}),
        );
    }
    for (name, field) in fields {
        if let Some(keys) = list_keys(r#type, name) {
            field["x-kubernetes-list-type"] = json!("map");
            field["x-kubernetes-list-map-keys"] = json!(keys);
        }
        if let Some(value) = default(r#type, name) {
            field["default"] = value;
        }
    }
    schema
}
