//! Snapshots for tests, in this crate and in those that read snapshots.
#![cfg(any(test, feature = "testing"))]
#![allow(clippy::unwrap_used, reason = "only tests call this")]

use model::kind::Kind;
use model::object::Object;
use serde_json::{Value, json};

use crate::Snapshot;

/// Each row has a kind, a name that is also the UID, the owner's name, and the rest of the object.
pub fn snapshot<const N: usize>(rows: [(Kind, &str, &str, Value); N]) -> Snapshot {
    let reference = |owner: &str| {
        let (kind, ..) = rows.iter().find(|(_, name, ..)| *name == owner)?;
        Some(
            json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": owner, "uid": owner, "controller": true}),
        )
    };
    let object = |(kind, name, owner, mut object): (Kind, &str, &str, Value)| {
        for (field, value) in [("name", name), ("uid", name), ("namespace", "team")] {
            object["metadata"][field] = value.into();
        }
        object["metadata"]["ownerReferences"] = reference(owner).into_iter().collect();
        (kind, Object::decode(kind, object.to_string().as_bytes()).unwrap())
    };
    rows.iter().cloned().map(object).collect()
}

pub fn running_pod(labels: Value, containers: &[&str]) -> Value {
    let each = |name| json!({"name": name, "ready": true, "state": {"running": {}}});
    let containers: Value = containers.iter().map(each).collect();
    let ready = json!([{"type": "Ready", "status": "True"}]);
    let status = json!({"phase": "Running", "podIP": "10.0.0.1", "conditions": ready, "containerStatuses": containers});
    json!({"metadata": {"labels": labels}, "spec": {"containers": containers}, "status": status})
}
