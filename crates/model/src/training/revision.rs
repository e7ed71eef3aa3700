//! Digests of the spec that a job's pods were created from, used to detect edits.
//!
//! Pods and jobs store these digests, so neither the fields nor their normalization may change.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::spec::RunPolicy;
use super::validate::MOST_PODS;
use super::{Facts, Framework, Layout, TrainingJob};
use crate::names::digest;
use crate::ray::drift::plain;

/// The spec fields that every reconcile reads afresh. Editing them does not affect pods.
const LIVE_FIELDS: [&str; 4] = ["runPolicy", "cleanPodPolicy", "successPolicy", "jobMode"];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Revision {
    /// A digest of each role, excluding `replicas`.
    roles: BTreeMap<String, String>,
    /// The replicas of each role that is not elastic.
    replicas: BTreeMap<String, i32>,
    /// The fewest pods with which each elastic role makes progress.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    quorums: BTreeMap<String, i32>,
    /// A digest of each other field that affects the pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    settings: BTreeMap<String, String>,
}

impl Revision {
    pub fn of<F: Framework>(job: &TrainingJob<F>) -> Revision {
        let (spec, layout) = (&job.spec.0, Layout::of(&job.meta, &job.spec.0));
        let mut revision = Revision::default();
        for (field, value) in job.written_tree().as_object().into_iter().flatten() {
            if field != F::FACTS.roles_field
                && !LIVE_FIELDS.contains(&field.as_str())
                && *value != false
            {
                // An edit of `elasticPolicy.metrics` changes only the autoscaler.
                revision
                    .settings
                    .extend(digest_without(value, "metrics").map(|digest| (field.clone(), digest)));
            }
        }
        for (key, value) in
            job.written_tree()[F::FACTS.roles_field].as_object().into_iter().flatten()
        {
            let Some(role) = layout.roles.iter().find(|role| role.name.eq_ignore_ascii_case(key))
            else {
                continue;
            };
            revision.roles.insert(
                role.name.to_owned(),
                digest_without(value, "replicas").unwrap_or_default(),
            );
            if spec.is_elastic(&layout, role) {
                revision.quorums.insert(role.name.to_owned(), spec.quorum(&layout, role));
            } else {
                revision.replicas.insert(role.name.to_owned(), role.replicas);
            }
        }
        revision
    }

    /// Adds the limits that can fail a job. Changing a limit counts as an edit only after the job
    /// has ended.
    pub fn with_limits(mut self, policy: &RunPolicy) -> Revision {
        let limits = [
            ("runPolicy.activeDeadlineSeconds", policy.active_deadline_seconds),
            ("runPolicy.backoffLimit", policy.backoff_limit.map(i64::from)),
        ];
        self.settings.retain(|field, _| !field.starts_with("runPolicy."));
        self.settings.extend(
            limits.into_iter().filter_map(|(field, it)| Some((field.to_owned(), it?.to_string()))),
        );
        self
    }

    /// This revision with the roles and replicas of `started`. A pod that joins a running job is
    /// created from the result.
    pub fn sized_like(&self, started: &Revision) -> Revision {
        let newest = |(role, digest): (&String, _)| {
            (role.clone(), self.roles.get(role).unwrap_or(digest).clone())
        };
        let roles = started.roles.iter().map(newest).collect();
        Revision { roles, settings: self.settings.clone(), ..started.clone() }
    }

    /// Applies this revision's roles and replicas to `layout`.
    pub fn resize(&self, layout: &mut Layout) {
        // The numbers come from an annotation, which anyone may have edited.
        if self.replicas.values().map(|count| i64::from(count.unsigned_abs())).sum::<i64>()
            > MOST_PODS
        {
            return;
        }
        layout.roles.retain(|role| self.roles.contains_key(role.name));
        for role in &mut layout.roles {
            role.replicas =
                self.replicas.get(role.name).map_or(role.replicas, |count| (*count).max(0));
        }
    }

    pub fn quorum(&self, role: &str) -> Option<i32> {
        self.quorums.get(role).copied()
    }

    pub fn has_same_roles(&self, other: &Revision) -> bool {
        self.roles.keys().eq(other.roles.keys())
    }

    /// The part of [`Revision::changes`] that affects a pod of this role, ignoring the job's size.
    pub fn changes_to_pod(&self, other: &Revision, role: &str, facts: &Facts) -> BTreeSet<String> {
        let own =
            differences(&self.roles, &other.roles).filter(|name| name.eq_ignore_ascii_case(role));
        (own.map(|role| format!("spec.{}.{role}", facts.roles_field)))
            .chain(
                differences(&self.settings, &other.settings).map(|field| format!("spec.{field}")),
            )
            .collect()
    }

    /// The paths of the fields that differ.
    pub fn changes(&self, other: &Revision, facts: &Facts) -> BTreeSet<String> {
        let resized = differences(&self.replicas, &other.replicas)
            .filter(|role| self.roles.contains_key(*role) && other.roles.contains_key(*role))
            .map(|role| format!("spec.{}.{role}.replicas", facts.roles_field));
        let roles = self.roles.keys().chain(other.roles.keys());
        roles.flat_map(|role| self.changes_to_pod(other, role, facts)).chain(resized).collect()
    }
}

fn differences<'a, T: PartialEq>(
    a: &'a BTreeMap<String, T>,
    b: &'a BTreeMap<String, T>,
) -> impl Iterator<Item = &'a String> {
    a.keys().chain(b.keys()).filter(|key| a.get(*key) != b.get(*key))
}

fn digest_without(value: &Value, field: &str) -> Option<String> {
    let mut value = value.clone();
    if let Some(fields) = value.as_object_mut() {
        fields.remove(field);
    }
    normal_digest(value)
}

/// The same for every spelling of the value. `None` if the value is empty.
pub fn normal_digest(mut value: Value) -> Option<String> {
    drop_default_protocols(&mut value);
    Some(digest(&[&plain("", value)?.to_string()]).chars().take(8).collect())
}

/// Some operators' CRDs default a port's protocol to TCP, and others do not.
fn drop_default_protocols(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|name, value| name != "protocol" || value != "TCP");
            fields.values_mut().for_each(drop_default_protocols);
        }
        Value::Array(items) => items.iter_mut().for_each(drop_default_protocols),
        _ => {}
    }
}
