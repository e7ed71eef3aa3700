//! A cluster's trouble is its job's trouble, under the same code.

use model::diagnosis::Severity;

use crate::{Evidence, Finding};

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    let Some((name, status)) = evidence.cluster else { return Vec::new() };
    let summary = |summary: &str| format!("RayCluster {name}: {summary}");
    let finding = match &status.diagnosis {
        Some(it) => Some(Finding::new(&it.code, it.severity, summary(&it.summary), &it.fix)),
        // KubeRay's CRDs prune the diagnosis, and keep only its headline.
        None => status.reason.split_once(": ").map(|(code, text)| {
            Finding::new(code, Severity::Error, summary(text), format!("See `kubectl describe raycluster {name}`."))
        }),
    };
    finding.into_iter().collect()
}
