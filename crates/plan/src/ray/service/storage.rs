//! Gives each of a service's clusters its own fault-tolerance storage, even if the spec names a
//! fixed location.
//!
//! A new cluster that shared the active cluster's storage would report running applications, and
//! be promoted too early. Deleting either cluster would also remove the other's keys.

use model::StringMap;
use model::ray::keys::STORAGE_NAMESPACE;
use serde_json::{Value, json};

const VARIABLE: &str = "RAY_external_storage_namespace";
/// Receives a `valueFrom` of `VARIABLE`, since only the kubelet knows that value.
const BASE_VARIABLE: &str = "HELIOSTAT_STORAGE_NAMESPACE";

/// Appends the cluster's name to each storage location. The user's value stays as the prefix, for
/// Redis ACLs.
pub fn isolate(cluster: &str, spec: &mut Value, annotations: &mut StringMap) {
    let own = |shared: &str| format!("{shared}-{cluster}");
    if let Some(namespace) = annotations.get_mut(STORAGE_NAMESPACE).filter(|it| !it.is_empty()) {
        *namespace = own(namespace);
    }
    if let Some(Value::String(namespace)) =
        spec.pointer_mut("/gcsFaultToleranceOptions/externalStorageNamespace")
        && !namespace.is_empty()
    {
        *namespace = own(namespace);
    }
    if let Some(Value::Array(env)) =
        spec.pointer_mut("/headGroupSpec/template/spec/containers/0/env")
        && let Some(index) = env.iter().rposition(|variable| variable["name"] == VARIABLE)
    {
        if env[index]["valueFrom"].is_null() {
            env[index]["value"] = json!(own(env[index]["value"].as_str().unwrap_or_default()));
        } else {
            env[index]["name"] = json!(BASE_VARIABLE);
            env.insert(
                index + 1,
                json!({"name": VARIABLE, "value": own(&format!("$({BASE_VARIABLE})"))}),
            );
        }
    }
    if let Some(storage) = spec.pointer_mut("/gcsFaultToleranceOptions/storage")
        && storage["claimName"].as_str().is_some_and(|claim| !claim.is_empty())
    {
        storage["subPath"] =
            match storage["subPath"].as_str().unwrap_or_default().trim_end_matches('/') {
                "" => json!(cluster),
                parent => json!(format!("{parent}/{cluster}")),
            };
    }
}
