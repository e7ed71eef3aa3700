//! Reads and edits objects by JSON pointer, such as `/spec/workerGroupSpecs/0/replicas`.

use serde_json::Value;

pub trait Json {
    /// Null if absent.
    fn at(&self, pointer: &str) -> &Value;

    /// Sets a field, and makes the maps on the way to it. `-` appends to a list, and null removes a
    /// field.
    #[must_use]
    fn with(self, pointer: &str, value: impl Into<Value>) -> Value;

    /// Empty if absent.
    fn text(&self, pointer: &str) -> &str {
        self.at(pointer).as_str().unwrap_or_default()
    }

    /// Empty if absent.
    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    /// The item with this `name` in a list of containers, variables, ports or volumes. Null if
    /// absent.
    fn named(&self, pointer: &str, name: &str) -> &Value {
        self.items(pointer).iter().find(|item| item["name"] == name).unwrap_or(&Value::Null)
    }

    /// A container's variable. Null if absent.
    fn variable(&self, name: &str) -> &Value {
        let variable = self.named("/env", name);
        variable.get("valueFrom").unwrap_or(&variable["value"])
    }

    /// Null if absent.
    fn condition(&self, kind: &str) -> &Value {
        self.items("/status/conditions")
            .iter()
            .find(|condition| condition["type"] == kind)
            .unwrap_or(&Value::Null)
    }

    fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    fn uid(&self) -> &str {
        self.text("/metadata/uid")
    }

    /// Empty if absent.
    fn label(&self, key: &str) -> &str {
        self.at("/metadata/labels")[key].as_str().unwrap_or_default()
    }
}

pub fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Json::name).collect()
}

pub fn uids(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(Json::uid).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}

/// Every field of `expected` is in `actual`, which may have more. Null stands for an absent field.
#[track_caller]
pub fn assert_fields(actual: &Value, expected: Value) {
    assert_eq!(cut_to(actual, &expected), expected, "in {actual}");
}

fn cut_to(actual: &Value, shape: &Value) -> Value {
    match (actual, shape) {
        (_, Value::Object(fields)) => {
            fields.iter().map(|(key, it)| (key.clone(), cut_to(&actual[key], it))).collect()
        }
        (Value::Array(items), Value::Array(shapes)) if items.len() == shapes.len() => {
            items.iter().zip(shapes).map(|(item, shape)| cut_to(item, shape)).collect()
        }
        _ => actual.clone(),
    }
}

impl Json for Value {
    fn at(&self, pointer: &str) -> &Value {
        self.pointer(pointer).unwrap_or(&Value::Null)
    }

    fn with(mut self, pointer: &str, value: impl Into<Value>) -> Value {
        let (parents, last) = pointer.rsplit_once('/').expect("a pointer starts with a slash");
        let parent = parents.split('/').skip(1).fold(&mut self, child);
        match (parent, value.into()) {
            (Value::Object(fields), Value::Null) => drop(fields.remove(&unescaped(last))),
            (parent, value) => *child(parent, last) = value,
        }
        self
    }
}

fn child<'a>(parent: &'a mut Value, step: &str) -> &'a mut Value {
    if step == "-" {
        let mut items = parent.as_array().cloned().unwrap_or_default();
        items.push(Value::Null);
        *parent = items.into();
        return parent.as_array_mut().unwrap().last_mut().unwrap();
    }
    if parent.is_array() {
        &mut parent[step.parse::<usize>().unwrap()]
    } else {
        &mut parent[unescaped(step)]
    }
}

fn unescaped(step: &str) -> String {
    step.replace("~1", "/").replace("~0", "~")
}
