//! From evidence to findings. Rules are pure: no I/O, and time is part of the evidence.

mod evidence;
mod finding;
mod rules;

pub use evidence::{Evidence, RaySpec};
pub use finding::Finding;

/// Every finding, the root cause first: by severity, and then in the order of the rules.
pub fn diagnose(evidence: &Evidence) -> Vec<Finding> {
    let mut findings: Vec<Finding> = rules::ALL.iter().flat_map(|rule| rule(evidence)).collect();
    findings.sort_by_key(|finding| finding.severity);
    findings
}
