//! `child-rejected`, and its known causes: the API server refused a write.

use model::diagnosis::Severity;
use model::refusal::Refusal;

use crate::{Evidence, Finding};

/// A code, the phrases by which the API server's message shows it, and the fix.
const CAUSES: [(&str, &[&str], &str); 3] = [
    (
        "admission-denied",
        &["violates PodSecurity", "admission webhook", "failed calling webhook", "ValidatingAdmissionPolicy"],
        "Change the template to meet the policy that is quoted, or ask the policy's owner for an exception.",
    ),
    (
        "quota-exceeded",
        &["exceeded quota", "failed quota", "usage per Container", "usage per Pod"],
        "Change what the pods ask for, or the namespace's ResourceQuota or LimitRange.",
    ),
    (
        "operator-forbidden",
        &[
            "\" cannot create resource",
            "\" cannot patch resource",
            "\" cannot delete resource",
            "\" cannot get resource",
        ],
        "Grant the operator's service account that permission, as its chart does.",
    ),
];

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    evidence.refusals.iter().map(finding).collect()
}

fn finding(Refusal { verb, kind, name, message, .. }: &Refusal) -> Finding {
    let known = CAUSES.iter().find(|(_, phrases, _)| phrases.iter().any(|phrase| message.contains(phrase)));
    let (code, _, fix) = known.unwrap_or(&("child-rejected", &[], "Remove the cause that is quoted."));
    let fix = format!("{fix} The request is retried every few seconds.");
    Finding::new(code, Severity::Error, format!("cannot {verb} {kind} {name}: {message}"), fix)
}
