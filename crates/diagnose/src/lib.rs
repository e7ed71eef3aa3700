//! From evidence to findings. Rules are pure: no I/O, and time is part of the evidence.
//!
//! A rule that needs more than the watches carry asks for it. The caller answers the report's
//! inquiries and diagnoses again, so a workload that no rule suspects costs no request.

mod case;
mod catalog;
mod evidence;
mod finding;
pub mod installation;
pub mod preflight;
pub mod query;
mod read;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use crate::query::Query;
use case::Case;
pub use catalog::Catalog;
pub use evidence::{Child, Evidence, QueryResults};
use finding::Symptom;
pub use finding::{Finding, Page, Subject};
use jiff::Timestamp;
pub use rules::edit_not_applied::IgnoredEdit;
pub use rules::ray::evidence::*;
pub use rules::training::evidence::*;

#[derive(Debug, Default)]
pub struct Report {
    /// The root cause first: by severity, and then in the order of the rules.
    pub findings: Vec<Finding>,
    /// All that the rules asked for, answered or not.
    pub queries: BTreeSet<Query>,
    /// Whether some of those have no answer yet, or a rule waits a moment for a pod to end.
    pub is_partial: bool,
    /// When a rule may find more, with no other change.
    pub recheck_at: Option<Timestamp>,
}

pub fn diagnose(evidence: &Evidence) -> Report {
    let case = Case::new(evidence);
    let mut findings = rules::probe::check(&case);
    findings.extend(rules::all().flat_map(|rule| (rule.check)(&case)));
    // Of several explanations for one symptom, the earlier rule's is the more exact.
    let mut explained = BTreeSet::new();
    findings
        .retain(|finding| finding.symptom.clone().is_none_or(|symptom| explained.insert(symptom)));
    if let Some(climbed) = rules::from_child::check(&case) {
        // What refuses a cluster's pods refuses its job's submitter too.
        findings.retain(|own| {
            own.code != climbed.code || !matches!(own.symptom, Some(Symptom::Refusal(_)))
        });
        findings.push(climbed);
    }
    if !findings.iter().any(rules::no_progress::is_explained_by) {
        findings.splice(..0, rules::no_progress::check(&case));
    }
    findings.sort_by_key(|finding| finding.severity);
    case.report(findings)
}

/// The page of every code, sorted by code.
pub fn pages() -> Vec<Page> {
    let mut pages: Vec<Page> = rules::all().map(|rule| rule.page.clone()).collect();
    pages.extend([rules::no_progress::PAGE, preflight::UNKNOWN_FIELD, preflight::INVALID_YAML]);
    pages.extend(installation::PAGES);
    pages.sort_by_key(|page| page.code.clone());
    pages.dedup_by_key(|page| page.code.clone());
    pages
}
