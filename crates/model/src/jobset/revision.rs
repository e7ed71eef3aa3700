//! Digests of a replicated job's template, which its Jobs store so that edits can be detected.

use serde_json::Value;

use super::JobSet;
use crate::training::revision::normal_digest;

/// The fields of a pod template that Kubernetes lets a suspended Job change. Of the affinity, that
/// is only the node affinity.
pub const SCHEDULING_FIELDS: [&str; 6] = [
    "/metadata/labels",
    "/metadata/annotations",
    "/spec/nodeSelector",
    "/spec/tolerations",
    "/spec/schedulingGates",
    "/spec/affinity",
];

#[derive(Clone, Debug, PartialEq)]
pub struct Revision {
    /// Of the fields that a queue sets before it resumes the JobSet.
    pub scheduling: String,
    /// Of all other fields of the Job's spec.
    pub fixed: String,
}

impl Revision {
    /// Of the replicated job at this position.
    pub fn of(set: &JobSet, position: usize) -> Revision {
        let mut spec = set.written_tree()["replicatedJobs"][position]["template"]["spec"].clone();
        let scheduling = SCHEDULING_FIELDS.into_iter().filter_map(|field| {
            let field = field.replace("/affinity", "/affinity/nodeAffinity");
            Some((field.clone(), spec.pointer_mut(&format!("/template{field}"))?.take()))
        });
        let scheduling = Value::Object(scheduling.collect());
        let digest = |value| normal_digest(value).unwrap_or_default();
        Revision { scheduling: digest(scheduling), fixed: digest(spec) }
    }
}
