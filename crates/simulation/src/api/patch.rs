//! Merge patches, and the JSON Patch operations that the operator uses.

use serde_json::{Value, json};

use super::{Refusal, items, text};

const INAPPLICABLE: Refusal =
    Refusal(422, "the server rejected our request due to an error in our request");

/// Null removes the field.
pub fn set(object: &mut Value, field: &str, value: Value) {
    match (object.as_object_mut(), value) {
        (Some(fields), Value::Null) => drop(fields.remove(field)),
        (Some(fields), value) => drop(fields.insert(field.to_owned(), value)),
        (None, _) => {}
    }
}

pub fn merge(target: &mut Value, patch: &Value) {
    let Some(fields) = patch.as_object() else { return target.clone_from(patch) };
    if !target.is_object() {
        *target = json!({});
    }
    for (field, value) in fields {
        if value.is_null() {
            set(target, field, Value::Null)
        } else {
            merge(&mut target[field], value)
        }
    }
}

pub fn apply(target: &mut Value, operations: &Value) -> Result<(), Refusal> {
    for operation in items(operations) {
        let (path, value) = (text(&operation["path"]), &operation["value"]);
        match text(&operation["op"]) {
            "test" if target.pointer(path) == Some(value) => {}
            "replace" => target.pointer_mut(path).ok_or(INAPPLICABLE)?.clone_from(value),
            "add" => {
                let (parent, field) = path.rsplit_once('/').ok_or(INAPPLICABLE)?;
                match target.pointer_mut(parent) {
                    Some(Value::Array(items)) if field == "-" => items.push(value.clone()),
                    Some(Value::Object(fields)) => {
                        fields.insert(field.replace("~1", "/").replace("~0", "~"), value.clone());
                    }
                    _ => return Err(INAPPLICABLE),
                }
            }
            _ => return Err(INAPPLICABLE),
        }
    }
    Ok(())
}
