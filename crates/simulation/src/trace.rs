//! A human-readable trace of a run.

use std::fmt::Display;

use serde_json::Value;

use crate::api::Change;
use crate::clock::{Millis, SECOND};

const LONGEST_DETAIL: usize = 400;
/// Fields that change with almost every write, and are left out of the trace.
const NOISE: [&str; 4] =
    ["resourceVersion", "lastUpdateTime", "lastTransitionTime", "rayClusterStatus"];

/// `None` disables tracing, and no line is formatted.
pub struct Trace(pub Option<Vec<String>>);

impl Trace {
    pub fn note<T: Display>(&mut self, now: Millis, who: impl Display, what: impl FnOnce() -> T) {
        if let Some(lines) = &mut self.0 {
            lines.push(format!(
                "{:3}.{:03} {:<11} {}",
                now / SECOND,
                now % SECOND,
                who.to_string(),
                what()
            ));
        }
    }
}

pub fn describe(Change { before, after, .. }: &Change) -> String {
    let (verb, detail) = match before {
        None => (
            "creates",
            if after.resource.starts_with("ray") {
                after.spec().to_string()
            } else {
                String::new()
            },
        ),
        Some(_) if after.is_gone => ("removes", String::new()),
        Some(before) => ("updates", differences("", &before.json, &after.json).join(" ")),
    };
    format!("v{} {verb} {after} {detail:.LONGEST_DETAIL$}", after.version)
}

fn differences(name: &str, old: &Value, new: &Value) -> Vec<String> {
    match new {
        _ if old == new || NOISE.contains(&name) => Vec::new(),
        Value::Object(fields) => {
            let removed = old
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(field, _)| !fields.contains_key(*field));
            let changed =
                fields.iter().flat_map(|(field, value)| differences(field, &old[field], value));
            changed.chain(removed.map(|(field, _)| format!("-{field}"))).collect()
        }
        Value::Array(items) if name == "conditions" => {
            let is_new = |item: &&Value| !crate::api::items(old).contains(item);
            let show = |item: &Value| {
                format!("{}={}", crate::api::text(&item["type"]), crate::api::text(&item["status"]))
            };
            items.iter().filter(is_new).map(show).collect()
        }
        Value::Array(items) if items.first().is_some_and(Value::is_object) => items
            .iter()
            .enumerate()
            .flat_map(|(index, item)| differences(name, &old[index], item))
            .collect(),
        _ => vec![format!("{name}={new}")],
    }
}
