//! The shape of a cluster: digests of the spec fields that cannot be updated in place. A changed
//! shape needs a new cluster.

use std::fmt;

use model::names::digest;
use serde_json::{Value, json};

/// Shapes are stored, so changing the fields that they cover needs a new version. A shape of an
/// unknown version starts no upgrade.
const VERSION: &str = "v1:";

const CLUSTER_EDITS: &[&str] =
    &["/suspend", "/upgradeStrategy", "/headGroupSpec/headService/metadata/name"];
const GROUP_EDITS: &[&str] = &["/replicas", "/minReplicas", "/maxReplicas", "/scaleStrategy"];
const POD_EDITS: &[&str] = &["/template/spec/tolerations", "/template/spec/schedulingGates"];

/// A digest for the cluster with its head, and then one for each worker group.
#[derive(Debug, PartialEq)]
pub struct Shape(Vec<String>);

impl Shape {
    pub fn of(spec: &Value) -> Shape {
        let mut rest = spec.clone();
        let groups = replace(&mut rest, "/workerGroupSpecs", Value::Null);
        clear(&mut rest, CLUSTER_EDITS);
        rest.get_mut("headGroupSpec").into_iter().for_each(|head| clear(head, POD_EDITS));
        let groups = groups.as_array().into_iter().flatten().cloned().map(|mut group| {
            clear(&mut group, GROUP_EDITS);
            clear(&mut group, POD_EDITS);
            group
        });
        Shape(
            std::iter::once(rest)
                .chain(groups)
                .map(|part| digest(&[&essence(part).to_string()]))
                .collect(),
        )
    }

    pub fn parse(text: &str) -> Option<Shape> {
        Some(Shape(text.strip_prefix(VERSION)?.split(',').map(str::to_owned).collect()))
    }

    /// Whether a cluster of this shape can be updated to `wanted` in place, at most by adding
    /// worker groups.
    pub fn fits(&self, wanted: &Shape) -> bool {
        wanted.0.starts_with(&self.0)
    }
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{VERSION}{}", self.0.join(","))
    }
}

/// Sets a field of an object, or removes it if `new` is null. Returns the old value.
pub fn replace(value: &mut Value, pointer: &str, new: Value) -> Value {
    let Some((parent, field)) = pointer.rsplit_once('/') else { return Value::Null };
    let Some(fields) = value.pointer_mut(parent).and_then(Value::as_object_mut) else {
        return Value::Null;
    };
    if new.is_null() { fields.remove(field) } else { fields.insert(field.to_owned(), new) }
        .unwrap_or_default()
}

fn clear(value: &mut Value, pointers: &[&str]) {
    pointers.iter().for_each(|pointer| drop(replace(value, pointer, Value::Null)));
}

/// Removes the empty fields and defaults that a typed client or another CRD release would add.
fn essence(value: Value) -> Value {
    let is_default = |name: &str, value: &Value| match (name, value) {
        (_, Value::Null) => true,
        (_, Value::Object(fields)) => fields.is_empty(),
        (_, Value::Array(items)) => items.is_empty(),
        ("numOfHosts", _) => *value == json!(1),
        ("priority", _) => *value == json!(0),
        ("protocol", _) => value == "TCP",
        ("name", _) => value == "",
        _ => false,
    };
    match value {
        Value::Array(items) => items.into_iter().map(essence).collect(),
        Value::Object(fields) => {
            let mut fields: Vec<_> =
                fields.into_iter().map(|(name, value)| (name, essence(value))).collect();
            fields.sort_by(|a, b| a.0.cmp(&b.0));
            fields.into_iter().filter(|(name, value)| !is_default(name, value)).collect()
        }
        other => other,
    }
}
