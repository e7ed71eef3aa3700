//! Generates a CustomResourceDefinition from a kind's Rust types.

mod builtin;
mod structural;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
pub(crate) use structural::without_descriptions;

use crate::workload::Spec;

/// A column of `kubectl get`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Column {
    name: &'static str,
    r#type: &'static str,
    json_path: &'static str,
    /// Omitted if 0. The API server drops a 0, so Helm's server-side apply would report a conflict
    /// with an identical CRD.
    #[serde(skip_serializing_if = "crate::is_default")]
    priority: u8,
}

impl Column {
    pub const fn new(name: &'static str, r#type: &'static str, json_path: &'static str) -> Column {
        Column { name, r#type, json_path, priority: 0 }
    }

    /// Shown only by `-o wide`.
    pub const fn wide(self) -> Column {
        Column { priority: 1, ..self }
    }
}

pub const AGE: Column = Column::new("age", "date", ".metadata.creationTimestamp");
pub const WHY: Column = Column::new("why", "string", ".status.diagnosis.summary");

/// A CRD with one version. The doc comments of the spec and the status become its descriptions.
pub fn of<S: Spec<Status: JsonSchema> + JsonSchema>(columns: &[Column]) -> Value {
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
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": kind.resource()},
        "spec": {
            "group": kind.group(),
            "scope": if kind.is_namespaced() { "Namespaced" } else { "Cluster" },
            "names": {
                "kind": kind.name(),
                "listKind": format!("{kind}List"),
                "plural": kind.plural(),
                "singular": kind.name().to_lowercase(),
                "categories": ["all"],
            },
            "versions": [{
                "name": kind.version(),
                "served": true,
                "storage": true,
                "subresources": {"status": {}},
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": schema},
            }],
        },
    })
}

/// Adds a CEL rule to a schema.
pub(crate) fn require(schema: &mut Value, rule: &str, message: &str) {
    let rules = &mut schema["x-kubernetes-validations"];
    let earlier = rules.as_array().cloned().unwrap_or_default();
    *rules = earlier.into_iter().chain([json!({"rule": rule, "message": message})]).collect();
}

/// The rule is on the parent, because a rule on the field is skipped if the field is added or
/// removed.
pub(crate) fn require_unchanged(parent: &mut Value, field: &str) {
    let (new, old) = (format!("self.{field}"), format!("oldSelf.{field}"));
    let rule = format!("has({new}) ? has({old}) && {new} == {old} : !has({old})");
    require(parent, &rule, &format!("{field} is immutable"));
}

/// Leaves the kind out of `kubectl get all`.
pub(crate) fn without_categories(mut crd: Value) -> Value {
    crd["spec"]["names"].as_object_mut().map(|names| names.remove("categories"));
    crd
}
