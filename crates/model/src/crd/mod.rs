//! Generates a CustomResourceDefinition from a kind's Rust types.

mod builtin;
mod structural;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};
pub(crate) use structural::{schema_of, without_descriptions};

use crate::kind::Kind;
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
    let spec = schema_of::<S>();
    let fields = json!({"spec": spec, "status": schema_of::<S::Status>()});
    let mut crd = with_fields(S::KIND, spec["description"].clone(), fields, columns);
    crd["spec"]["names"]["categories"] = json!(["all"]);
    crd["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    crd
}

/// `fields` has the schemas of the top-level fields, besides those that every object has.
pub(crate) fn with_fields(
    kind: Kind,
    description: Value,
    mut fields: Value,
    columns: &[Column],
) -> Value {
    for (field, r#type) in [("apiVersion", "string"), ("kind", "string"), ("metadata", "object")] {
        fields[field] = json!({"type": r#type});
    }
    let schema = json!({"type": "object", "description": description, "properties": fields});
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
            },
            "versions": [{
                "name": kind.version(),
                "served": true,
                "storage": true,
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
