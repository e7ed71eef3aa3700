//! Turns evidence into findings. Rules are pure: they do no I/O, and the current time is an input.
//!
//! A rule that needs more than the watches provide requests a query. The caller runs the report's
//! queries and diagnoses again, so a healthy workload causes no requests.

mod catalog;
mod context;
mod evidence;
mod finding;
pub mod installation;
pub mod preflight;
pub mod query;
mod read;
mod rules;
pub mod stacks;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

pub use catalog::Catalog;
use context::Context;
pub use evidence::{Child, Evidence, QueryResults};
use finding::Symptom;
pub use finding::{Finding, Page, Subject};
use jiff::Timestamp;
use query::Query;
pub use rules::edit_not_applied::IgnoredEdit;
pub use rules::node_lost::volume_hold;
pub use rules::node_suspect::across_workloads as suspect_nodes;
pub use rules::ray::evidence::*;
pub use rules::training::evidence::*;

#[derive(Debug, Default)]
pub struct Report {
    /// Sorted by severity, and then in rule order, so the root cause is first.
    pub findings: Vec<Finding>,
    /// Every query that the rules requested, with or without a result.
    pub queries: BTreeSet<Query>,
    /// Whether a query has no result yet, or a rule is briefly waiting for a pod to terminate.
    pub is_partial: bool,
    /// When to diagnose again even if nothing changes, because a rule's timer expires.
    pub recheck_at: Option<Timestamp>,
}

pub fn diagnose(evidence: &Evidence) -> Report {
    let ctx = Context::new(evidence);
    let mut findings = rules::probe::check(&ctx);
    findings.extend(rules::training::first_cause::check(&ctx));
    findings.extend(rules::all().flat_map(|rule| (rule.check)(&ctx)));
    // Keep the first finding for each symptom. Earlier rules are more specific.
    let mut explained = BTreeSet::new();
    findings
        .retain(|finding| finding.symptom.clone().is_none_or(|symptom| explained.insert(symptom)));
    if let Some(inherited) = rules::from_child::check(&ctx) {
        // A policy or a node that affects a cluster's pods affects the job too. Report it once.
        findings.retain(|own| {
            let is_shared = matches!(
                own.symptom,
                Some(Symptom::Refusal(_) | Symptom::Node(_) | Symptom::Suspect(_))
            );
            own.code != inherited.code || !is_shared
        });
        findings.push(inherited);
    }
    if !findings.iter().any(rules::no_progress::is_explained_by) {
        findings.splice(..0, rules::no_progress::check(&ctx));
    }
    findings.sort_by_key(|finding| finding.severity);
    ctx.report(findings)
}

/// The page of every code, sorted by code.
pub fn pages() -> Vec<Page> {
    let mut pages: Vec<Page> = rules::all().map(|rule| rule.page.clone()).collect();
    pages.extend([
        rules::no_progress::PAGE,
        rules::cancelled::PAGE,
        preflight::UNKNOWN_FIELD,
        preflight::INVALID_YAML,
    ]);
    pages.extend(installation::PAGES.into_iter().chain([stacks::PAGE]));
    pages.sort_by_key(|page| page.code.clone());
    pages.dedup_by_key(|page| page.code.clone());
    pages
}
