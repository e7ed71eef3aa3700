//! Validates an object against its CRD as the API server does, but continues after each error.

use std::collections::{BTreeMap, BTreeSet};

use model::diagnosis::Severity;
use regex::Regex;
use serde_json::{Map, Value, json};

use super::{Draft, entries};
use crate::read::between;
use crate::read::json::{items, text};
use crate::rules::unknown_field::{self, Level, join, nearest};

/// Drops nulls and unknown fields, and replaces each invalid value with a placeholder.
pub fn check(object: &mut Value, schema: &'static Value, draft: &mut Draft) {
    let mut walk = Walk { draft, levels: Vec::new(), patterns: BTreeMap::new() };
    walk.value(object, schema, "");
}

struct Walk<'d> {
    draft: &'d mut Draft,
    levels: Vec<Level<'static>>,
    patterns: BTreeMap<&'static str, Option<Regex>>,
}

/// What is wrong, and the fix.
type Fault = (String, String);

impl Walk<'_> {
    fn value(&mut self, value: &mut Value, schema: &'static Value, path: &str) {
        let fault = type_fault(value, schema)
            .or_else(|| choice_fault(value, schema))
            .or_else(|| bound_fault(value, schema));
        if let Some((problem, fix)) = fault.or_else(|| self.pattern_fault(value, schema)) {
            self.draft.reject(path, &problem, &fix);
            *value = placeholder(schema);
            return;
        }
        match value {
            Value::Object(fields) if schema.get("properties").is_some() => {
                self.record(fields, schema, path)
            }
            Value::Object(fields) if schema["additionalProperties"].is_object() => {
                fields.retain(|_, field| !field.is_null());
                for (key, field) in fields {
                    self.value(field, &schema["additionalProperties"], &join(path, key));
                }
            }
            Value::Array(list) if schema["items"].is_object() => {
                for (index, item) in list.iter_mut().enumerate() {
                    self.value(item, &schema["items"], &format!("{path}[{index}]"));
                }
                self.list_keys(list, schema, path);
            }
            _ => {}
        }
    }

    fn record(&mut self, fields: &mut Map<String, Value>, schema: &'static Value, path: &str) {
        let known = &schema["properties"];
        self.levels.push((path.to_owned(), schema));
        fields.retain(|_, field| !field.is_null());
        let unknown: Vec<String> =
            fields.keys().filter(|name| known.get(name).is_none()).cloned().collect();
        for name in unknown {
            fields.remove(&name);
            self.unknown(&name, path, fields);
        }
        for (name, field) in fields.iter_mut() {
            self.value(field, &known[name], &join(path, name));
        }
        for name in required(schema).filter(|name| !fields.contains_key(*name)).collect::<Vec<_>>()
        {
            self.draft.reject(&join(path, name), "is missing", &format!("Add `{name}`."));
            fields.insert(name.to_owned(), placeholder(&known[name]));
        }
        self.levels.pop();
    }

    fn unknown(&mut self, name: &str, path: &str, siblings: &Map<String, Value>) {
        if self.draft.has_too_many_faults() {
            return;
        }
        let (meant, fix) = unknown_field::advice(name, &self.levels);
        self.draft.add(
            unknown_field::PAGE,
            Severity::Error,
            &join(path, name),
            "is not a field",
            &fix,
        );
        // Do not also report the intended field as missing. This applies only to a sibling of the
        // unknown field, since a field elsewhere may be present.
        let is_absent_here = |meant: &String| {
            entries(&self.levels.last().map_or(&Value::Null, |(_, schema)| schema)["properties"])
                .any(|(real, _)| join(path, real) == *meant && !siblings.contains_key(real))
        };
        if let Some(meant) = meant.filter(is_absent_here) {
            self.draft.mark_invalid(meant);
        }
    }

    fn list_keys(&mut self, list: &[Value], schema: &Value, path: &str) {
        let keys: Vec<&str> =
            items(&schema["x-kubernetes-list-map-keys"]).iter().map(text).collect();
        let Some(first) = keys.first() else { return };
        let mut seen = BTreeSet::new();
        for (index, item) in list.iter().enumerate() {
            let of = |key: &&str| {
                format!(
                    "{key} {}",
                    item.get(key).unwrap_or(&schema["items"]["properties"][key]["default"])
                )
            };
            let identity = keys.iter().map(of).collect::<Vec<_>>().join(" and ");
            if !seen.insert(identity.clone()) {
                let problem = format!("repeats an earlier entry with {identity}");
                self.draft.reject(
                    &format!("{path}[{index}].{first}"),
                    &problem,
                    "Remove or rename one of the two.",
                );
            }
        }
    }

    fn pattern_fault(&mut self, value: &Value, schema: &'static Value) -> Option<Fault> {
        let (written, pattern) = value.as_str().zip(schema["pattern"].as_str())?;
        if self
            .patterns
            .entry(pattern)
            .or_insert_with(|| Regex::new(pattern).ok())
            .as_ref()?
            .is_match(written)
        {
            return None;
        }
        Some(match is_int_or_string(schema) {
            true => (
                format!("is {value}, which is not a quantity"),
                "Write one such as 2, 500m, 512Mi or 4Gi.".to_owned(),
            ),
            false => (format!("is {value}"), format!("Make it match {pattern}.")),
        })
    }
}

fn is_int_or_string(schema: &Value) -> bool {
    schema["x-kubernetes-int-or-string"] == true
}

/// A field with a default is never missing.
fn required(schema: &Value) -> impl Iterator<Item = &str> {
    items(&schema["required"])
        .iter()
        .map(text)
        .filter(|name| schema["properties"][name].get("default").is_none())
}

/// The message does not quote the value, which may be a password that YAML read as a number.
fn type_fault(value: &Value, schema: &Value) -> Option<Fault> {
    let (wanted, fits) = match text(&schema["type"]) {
        _ if is_int_or_string(schema) => {
            ("an integer or a string", value.is_i64() || value.is_string())
        }
        "string" => ("a string", value.is_string()),
        "integer" => ("an integer", value.is_i64()),
        "number" => ("a number", value.is_number()),
        "boolean" => ("true or false", value.is_boolean()),
        "array" => ("a list", value.is_array()),
        "object" => ("a mapping", value.is_object()),
        _ => return None,
    };
    let found = match value {
        _ if fits => return None,
        Value::Null => "empty",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "a list",
        Value::Object(_) => "a mapping",
    };
    let would_fit_unquoted =
        || text(value).parse().is_ok_and(|bare: Value| type_fault(&bare, schema).is_none());
    let fix = match value {
        Value::Bool(_) | Value::Number(_) if wanted.ends_with("string") => {
            "Put the value in quotes.".to_owned()
        }
        Value::String(_) if would_fit_unquoted() => "Remove the quotes.".to_owned(),
        Value::Null => "Fill in or remove this item.".to_owned(),
        _ if wanted == "a list" => "Start each item with `- `.".to_owned(),
        Value::Array(_) if wanted == "a mapping" => {
            "Write `key: value` lines, without `- `.".to_owned()
        }
        _ => format!("Write {wanted}."),
    };
    Some((format!("is {found}, and must be {wanted}"), fix))
}

/// Checks an `enum`, or a CEL rule of the form `self in [...]`. Each kind's own validation covers
/// the other CEL rules.
fn choice_fault(value: &Value, schema: &Value) -> Option<Fault> {
    let rules = items(&schema["x-kubernetes-validations"]).iter();
    let by_rule = rules
        .filter_map(|rule| between(text(&rule["rule"]), "self in ['", "']"))
        .flat_map(|list| list.split("', '"));
    one_of(
        value.as_str()?,
        &items(&schema["enum"]).iter().map(text).chain(by_rule).collect::<Vec<_>>(),
    )
}

pub fn one_of(written: &str, choices: &[&str]) -> Option<Fault> {
    if choices.is_empty() || choices.contains(&written) {
        return None;
    }
    let guess =
        nearest(written, choices.iter().copied()).map(|near| format!("Did you mean `{near}`? "));
    Some((
        format!("is {written:?}"),
        format!("{}Use one of: {}.", guess.unwrap_or_default(), choices.join(", ")),
    ))
}

fn bound_fault(value: &Value, schema: &Value) -> Option<Fault> {
    let (size, unit, [least, most]) = match value {
        Value::Array(list) => (list.len() as i64, "items", ["minItems", "maxItems"]),
        Value::String(text) => {
            (text.chars().count() as i64, "characters", ["minLength", "maxLength"])
        }
        _ => (value.as_i64()?, "", ["minimum", "maximum"]),
    };
    let widest = if schema["format"] == "int32" {
        (i32::MIN.into(), i32::MAX.into())
    } else {
        (i64::MIN, i64::MAX)
    };
    let bound =
        |name: &str, otherwise: i64| schema[name].as_f64().map_or(otherwise, |bound| bound as i64);
    let allowed = size.max(bound(least, widest.0)).min(bound(most, widest.1));
    (allowed != size).then(|| {
        let problem =
            if unit.is_empty() { format!("is {size}") } else { format!("has {size} {unit}") };
        (problem, format!("Use {allowed} or {}.", if size < allowed { "more" } else { "less" }))
    })
}

/// The smallest value that decodes under this schema.
fn placeholder(schema: &Value) -> Value {
    match text(&schema["type"]) {
        _ if schema.get("default").is_some() => schema["default"].clone(),
        _ if schema.get("enum").is_some() => schema["enum"][0].clone(),
        "object" => {
            required(schema).map(|name| (name, placeholder(&schema["properties"][name]))).collect()
        }
        "array" => json!([]),
        "string" => json!(""),
        "boolean" => json!(false),
        _ => json!(0),
    }
}
