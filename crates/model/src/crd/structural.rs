//! From a derived JSON Schema to the structural form that a CRD needs: no references, no unions.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::builtin;

type Schema = Map<String, Value>;

pub fn schema_of<T: JsonSchema>() -> Value {
    let root =
        SchemaSettings::draft2020_12().into_generator().into_root_schema_for::<T>().to_value();
    inline(&root, &root["$defs"])
}

fn inline(derived: &Value, definitions: &Value) -> Value {
    let mut own = derived.as_object().cloned().unwrap_or_default();
    own.retain(|key, _| !matches!(key.as_str(), "$schema" | "$defs" | "title"));
    simplify(&mut own);
    for child in children(&mut own) {
        *child = inline(child, definitions);
    }
    // An optional reference is a union of that reference and null.
    let reference =
        own.remove("$ref").or_else(|| Some(own.remove("anyOf")?.get(0)?.get("$ref")?.clone()));
    let Some(name) =
        reference.as_ref().and_then(Value::as_str).and_then(|path| path.strip_prefix("#/$defs/"))
    else {
        return own.into();
    };
    let mut target = inline(&definitions[name], definitions);
    if let Some(builtin) = name.strip_prefix("io.k8s.") {
        target = builtin::as_embedded(builtin, without_descriptions(target));
    }
    if let Some(target) = target.as_object_mut() {
        target.extend(own);
    }
    target
}

/// Removes the traces of `Option` and `#[serde(default)]`, which only say that a field may be
/// absent.
fn simplify(schema: &mut Schema) {
    if let Some(first) = schema.get("type").and_then(|types| types.get(0)).cloned() {
        schema.insert("type".to_owned(), first);
    }
    let zero_values = [json!(null), json!(false), json!(""), json!([]), json!({})];
    if schema.get("default").is_some_and(|default| zero_values.contains(default)) {
        schema.remove("default");
    }
    if schema.get("type") == Some(&json!("number")) {
        schema.remove("format");
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

fn children(schema: &mut Schema) -> impl Iterator<Item = &mut Value> {
    schema.iter_mut().flat_map(|(key, value)| match (key.as_str(), value) {
        ("properties", Value::Object(properties)) => properties.values_mut().collect(),
        ("items" | "additionalProperties", child @ Value::Object(_)) => vec![child],
        _ => Vec::new(),
    })
}

pub fn without_descriptions(mut schema: Value) -> Value {
    if let Some(schema) = schema.as_object_mut() {
        schema.remove("description");
        for child in children(schema) {
            *child = without_descriptions(child.take());
        }
    }
    schema
}
