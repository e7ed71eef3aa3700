//! One version of one object.

use std::fmt;
use std::sync::OnceLock;

use bytes::Bytes;
use serde_json::{Value, json};

use super::{NAMESPACE, Version};
use crate::clock::{self, Millis};

#[derive(Debug)]
pub struct Object {
    /// Such as `pods`.
    pub resource: String,
    /// Empty for a Node.
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub version: Version,
    /// The UID in its owner reference.
    pub controller: Option<String>,
    /// The same, except that a rank which a Job creates belongs to that Job's workload.
    pub owner: Option<String>,
    /// Also true once it is gone.
    pub is_terminating: bool,
    pub is_gone: bool,
    pub json: Value,
    encoded: OnceLock<Bytes>,
}

/// Empty unless it is a string.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Empty unless it is a list.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Replaces the condition of the same type, or adds this one.
pub fn set_condition(object: &mut Value, condition: Value) {
    let mut conditions = items(&object["status"]["conditions"]).to_vec();
    match conditions.iter_mut().find(|it| it["type"] == condition["type"]) {
        Some(old)
            if old["status"] == condition["status"] && old["reason"] == condition["reason"] => {}
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
    object["status"]["conditions"] = conditions.into();
}

impl Object {
    pub(super) fn new(resource: &str, mut json: Value, version: Version, is_gone: bool) -> Object {
        json["metadata"]["resourceVersion"] = json!(version.to_string());
        let meta = &json["metadata"];
        let controller = meta["ownerReferences"][0]["uid"].as_str().map(str::to_owned);
        Object {
            resource: resource.to_owned(),
            namespace: text(&meta["namespace"]).to_owned(),
            name: text(&meta["name"]).to_owned(),
            uid: text(&meta["uid"]).to_owned(),
            version,
            owner: controller.clone(),
            controller,
            is_terminating: is_gone || meta["deletionTimestamp"].is_string(),
            is_gone,
            json,
            encoded: OnceLock::new(),
        }
    }

    pub fn encoded(&self) -> Bytes {
        self.encoded
            .get_or_init(|| serde_json::to_vec(&self.json).unwrap_or_default().into())
            .clone()
    }

    pub fn spec(&self) -> &Value {
        &self.json["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.json["status"]
    }

    pub fn label(&self, key: &str) -> &str {
        text(&self.json["metadata"]["labels"][key])
    }

    pub fn annotation(&self, key: &str) -> &str {
        text(&self.json["metadata"]["annotations"][key])
    }

    pub fn is_owned_by(&self, uid: &str) -> bool {
        self.owner.as_deref() == Some(uid)
    }

    pub fn is_controlled_by(&self, uid: &str) -> bool {
        self.controller.as_deref() == Some(uid)
    }

    /// Whether the condition is true.
    pub fn holds(&self, condition: &str) -> bool {
        items(&self.status()["conditions"])
            .iter()
            .any(|it| it["type"] == condition && it["status"] == "True")
    }

    /// Null if the object has no such condition.
    pub fn condition(&self, name: &str) -> &Value {
        let mut conditions = items(&self.status()["conditions"]).iter();
        conditions.find(|it| it["type"] == name).unwrap_or(&Value::Null)
    }

    /// Empty until a pod is scheduled.
    pub fn node(&self) -> &str {
        text(&self.spec()["nodeName"])
    }

    /// Since when a Node's readiness has been unknown.
    pub fn silent_since(&self) -> Option<Millis> {
        let ready = Some(self.condition("Ready")).filter(|it| it["status"] == "Unknown")?;
        clock::parse(text(&ready["lastTransitionTime"]))
    }

    pub fn has_taint(&self, key: &str) -> bool {
        items(&self.spec()["taints"]).iter().any(|taint| taint["key"] == key)
    }

    /// Whether a pod's phase is final.
    pub fn has_ended(&self) -> bool {
        matches!(text(&self.status()["phase"]), "Succeeded" | "Failed")
    }

    pub fn generation(&self) -> u64 {
        self.json["metadata"]["generation"].as_u64().unwrap_or_default()
    }

    pub(super) fn finalizers(&self) -> &[Value] {
        items(&self.json["metadata"]["finalizers"])
    }

    pub fn grace_seconds(&self) -> Option<u64> {
        self.json["metadata"]["deletionGracePeriodSeconds"].as_u64()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.resource, self.name)?;
        match &*self.namespace {
            "" | NAMESPACE => Ok(()),
            other => write!(f, " in {other}"),
        }
    }
}
