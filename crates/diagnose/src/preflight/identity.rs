//! An object's kind, name, labels and annotations.

use model::annotations::SETTINGS;
use model::diagnosis::Severity;
use model::kind::{Kind, group_of};
use model::meta::{MANAGED_LABEL, OWN_PREFIX};
use model::names::{is_label_key, is_label_value, is_subdomain};
use model::ray::keys;
use model::ray::service::notes;
use model::restarts::RESTARTS;
use model::training::keys::HISTORY;
use serde_json::Value;

use super::{Draft, entries, schema};
use crate::read::json::text;
use crate::rules::invalid_spec;
use crate::rules::unknown_field::{self, join, nearest};
use crate::{Catalog, Finding, Page, Subject};

/// Keys that the operator writes on workloads.
const OPERATOR_KEYS: &[&str] = &[
    model::code::AWAITS_UPLOAD,
    keys::PREVIOUS_HEAD,
    keys::SUBMITTED_TO,
    keys::RAY_SESSION,
    model::meta::DIGEST,
    RESTARTS,
    keys::IDLE_JOBS,
    model::ray::job::SPEC_DIGESTS,
    keys::IDLE_SINCE,
    notes::SHAPE,
    notes::APPLIED,
    notes::SENT,
    notes::REJECTED,
    notes::UNREACHABLE_SINCE,
    notes::RETIRED_AT,
    notes::OWN_STORAGE,
    HISTORY,
    model::jobset::keys::UNFENCED,
    model::trainer::TTL,
    model::disruption::DISRUPTIONS,
    MANAGED_LABEL,
];

const ANNOTATION_BYTES: usize = 256 << 10;
const LABEL_SYNTAX: &str =
    "Use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end.";
pub const DNS_LABEL_SYNTAX: &str =
    "Use at most 63 lower-case letters, digits and `-`, with no `-` at either end.";

pub enum Class {
    Served(Kind),
    /// A workload of a kind or version that this release does not serve.
    NotServed,
    /// Probably meant to be a served kind, but its `apiVersion` or `kind` is wrong.
    Mistaken(Box<Finding>),
    Other,
}

pub fn classify(catalog: &Catalog, api_version: &str, subject: &Subject) -> Class {
    let (name, group) = (&*subject.kind, group_of(api_version));
    let mistaken = |field: &str, summary: String, fix: String| {
        let finding =
            Finding::new(invalid_spec::PAGE.code, Severity::Error, subject.clone(), summary, fix);
        Class::Mistaken(Box::new(finding.at(field)))
    };
    if let Some(kind) = catalog.served_as(api_version, name) {
        return Class::Served(kind);
    }
    if let Some(kind) = catalog.workloads().find(|kind| kind.name() == name) {
        let other = kind.namesake().map(|it| format!(" or `{}`", it.api_version()));
        let fix = format!("Use `apiVersion: {}`{}.", kind.api_version(), other.unwrap_or_default());
        return mistaken("apiVersion", format!("{kind} is not served as {api_version:?}"), fix);
    }
    let in_group: Vec<&str> =
        catalog.workloads().filter(|kind| kind.group() == group).map(Kind::name).collect();
    match group {
        // Other Kubeflow projects share this group.
        "kubeflow.org" if name.ends_with("Job") => Class::NotServed,
        "kubeflow.org" => Class::Other,
        _ => schema::one_of(name, &in_group).map_or(Class::Other, |(_, fix)| {
            mistaken("kind", format!("{group} has no kind {name:?}"), fix)
        }),
    }
}

pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && !name.contains('.') && is_subdomain(name)
}

/// Validates the metadata, and then reduces it to labels, annotations, a valid name and a
/// namespace.
pub fn check_metadata(metadata: &mut Value, draft: &mut Draft) {
    let (field, name) = match (text(&metadata["name"]), text(&metadata["generateName"])) {
        ("", prefix) if !prefix.is_empty() => {
            ("metadata.generateName", format!("{prefix:.58}xxxxx"))
        }
        (name, _) => ("metadata.name", name.to_owned()),
    };
    let is_valid = is_subdomain(&name);
    if name.is_empty() {
        draft.reject(field, "is missing", "Add a name, or a generateName for `kubectl create`.");
    } else if !is_valid {
        let fix = "Use at most 253 lower-case letters, digits, `-` and `.`, with a letter or digit \
                   at each end.";
        draft.reject(field, "is not a valid name", fix);
    }
    let namespace =
        Some(draft.subject.namespace.clone()).filter(|it| it.is_empty() || is_dns_label(it));
    if namespace.is_none() {
        draft.reject("metadata.namespace", "is not a valid name", DNS_LABEL_SYNTAX);
    }
    check_keys("metadata", metadata, invalid_spec::PAGE, draft);
    check_own_keys(metadata, draft);
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|field, _| matches!(&**field, "labels" | "annotations"));
    }
    metadata["name"] = if is_valid { &name } else { "unnamed" }.into();
    metadata["namespace"] = namespace.unwrap_or_default().into();
}

/// Validates the labels and annotations of the object or of a template.
pub fn check_keys(path: &str, metadata: &Value, page: Page, draft: &mut Draft) {
    let mut reject =
        |path: &str, problem, fix| draft.add(page.clone(), Severity::Error, path, problem, fix);
    for (map, is_labels) in [("labels", true), ("annotations", false)] {
        for (key, value) in entries(&metadata[map]) {
            let path = join(&join(path, map), key);
            if !is_label_key(&if is_labels { key.clone() } else { key.to_lowercase() }) {
                reject(&path, "is not a valid key", LABEL_SYNTAX);
            } else if is_labels && !is_label_value(text(value)) {
                reject(&path, "is not a valid label value", LABEL_SYNTAX);
            }
        }
    }
    if entries(&metadata["annotations"]).map(|(key, it)| key.len() + text(it).len()).sum::<usize>()
        > ANNOTATION_BYTES
    {
        reject(
            &join(path, "annotations"),
            "hold more than 256 KiB",
            "Move the data to a ConfigMap.",
        );
    }
}

fn check_own_keys(metadata: &Value, draft: &mut Draft) {
    let mut warn = |path: String, problem, fix: &str| {
        draft.add(unknown_field::PAGE, Severity::Warning, &path, problem, fix)
    };
    fn name(key: &str) -> &str {
        key.rsplit('/').next().unwrap_or(key)
    }
    let meant = |key: &str| nearest(name(key), SETTINGS.iter().map(|setting| name(setting)));
    let is_meant_for_us = |key: &str| {
        key.split_once('/').is_some_and(|(prefix, _)| nearest(prefix, [OWN_PREFIX]).is_some())
    };
    for (key, _) in entries(&metadata["annotations"]) {
        if is_meant_for_us(key) && !SETTINGS.contains(&&**key) && !OPERATOR_KEYS.contains(&&**key) {
            let fix = match SETTINGS.iter().find(|setting| Some(name(setting)) == meant(key)) {
                Some(setting) => format!("Did you mean `{setting}`?"),
                None if key.starts_with(OWN_PREFIX) => {
                    format!("Remove it. This release reads: {}.", SETTINGS.join(", "))
                }
                None => continue,
            };
            warn(join("metadata.annotations", key), "has no effect", &fix);
        }
    }
    for (key, _) in entries(&metadata["labels"]).filter(|(key, _)| SETTINGS.contains(&key.as_str()))
    {
        warn(
            join("metadata.labels", key),
            "has no effect as a label",
            "Move it to metadata.annotations.",
        );
    }
}
