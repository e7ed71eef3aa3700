//! A new job like an existing one.

use std::collections::BTreeSet;

use model::annotations::{CANCELLED_BY, SETTINGS};
use model::meta::OWN_PREFIX;
use serde_json::{Value, json};

use super::{fresh_name, signed};
use crate::code::{Part, SECRET_PREFIX};
use crate::facts::Facts;

/// What Kueue and kubectl write about one job, which would be wrong for the next.
const NOT_COPIED: [&str; 7] = [
    "kueue.x-k8s.io/workload",
    "kueue.x-k8s.io/podset",
    "kueue.x-k8s.io/local-queue-name",
    "kueue.x-k8s.io/cluster-queue-name",
    "kueue.x-k8s.io/prebuilt-workload-name",
    "kubectl.kubernetes.io/last-applied-configuration",
    CANCELLED_BY,
];

pub fn copy(job: &Value, name: Option<&str>, facts: &Facts) -> Value {
    let (old, mut spec) = (&job["metadata"], job["spec"].clone());
    forget_queue(&mut spec);
    if let Some(fields) = spec.as_object_mut() {
        // Ray takes a submission id only once, and a queue suspends a new job by itself.
        fields.retain(|name, _| !matches!(&**name, "jobId" | "suspend"));
        fields.get_mut("runPolicy").and_then(Value::as_object_mut).map(|it| it.remove("suspend"));
    }
    let copied = |map: &Value| {
        let is_operators = |key: &str| key.starts_with(OWN_PREFIX) && !SETTINGS.contains(&key);
        let entries = map.as_object().cloned().into_iter().flatten();
        Value::from_iter(
            entries.filter(|(key, _)| !is_operators(key) && !NOT_COPIED.contains(&&**key)),
        )
    };
    let metadata =
        json!({"labels": copied(&old["labels"]), "annotations": copied(&old["annotations"])});
    let name = name.map_or_else(
        || fresh_name(without_ending(old["name"].as_str().unwrap_or_default())),
        str::to_owned,
    );
    signed(
        json!({"apiVersion": job["apiVersion"], "kind": job["kind"], "metadata": metadata, "spec": spec}),
        &name,
        facts,
    )
}

/// A random ending has five characters and no vowel.
fn without_ending(name: &str) -> &str {
    let is_random = |ending: &str| {
        ending.len() == 5 && !ending.contains(['a', 'e', 'i', 'o', 'u', 'y', '0', '1', '3'])
    };
    name.rsplit_once('-').filter(|(_, ending)| is_random(ending)).map_or(name, |(stem, _)| stem)
}

fn forget_queue(value: &mut Value) {
    match value {
        Value::Array(items) => {
            items.retain(|it| {
                !it["manager"].as_str().is_some_and(|it| it.starts_with("kueue.x-k8s.io"))
            });
            items.iter_mut().for_each(forget_queue);
        }
        Value::Object(fields) => {
            fields.retain(|name, _| !NOT_COPIED.contains(&&**name));
            fields.values_mut().for_each(forget_queue);
        }
        _ => {}
    }
}

/// The Secrets with the code that a job mounts.
pub fn code_of(job: &Value) -> Vec<Part> {
    fn collect<'a>(value: &'a Value, names: &mut BTreeSet<&'a str>) {
        names.extend(
            value["secret"]["name"].as_str().filter(|name| name.starts_with(SECRET_PREFIX)),
        );
        let children = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(|it| it.values()));
        children.for_each(|child| collect(child, names));
    }
    let mut names = BTreeSet::new();
    collect(&job["spec"], &mut names);
    names.into_iter().map(|name| Part { name: name.to_owned(), data: None }).collect()
}
