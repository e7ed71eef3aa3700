//! From a bundle to a report. It does no I/O, so a saved bundle and a fresh one take the same path.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use diagnose::installation::{self, Coverage, Installation};
use diagnose::query::Query;
use diagnose::{Finding, QueryResults};
use model::diagnosis::Severity;
use model::disruption::Disruptions;
use model::kind::Key;
use model::nodes::Nodes;
use text::counted;
use workloads::Snapshot;

use super::bundle::Bundle;
use super::operator_view;
use super::workload::{Examined, WorkloadCheck};
use crate::{FlagParser, OperatorSettings, Report};

#[derive(Default)]
pub(super) struct Examination {
    findings: Vec<Finding>,
    workload_queries: BTreeSet<Query>,
    installation_queries: BTreeSet<Query>,
    coverage: Coverage,
    unchecked: Vec<String>,
    workloads: usize,
}

pub fn examine(bundle: &Bundle, parser: &dyn FlagParser) -> Report {
    let (examination, query_results) = with_stored_results(bundle, &bundle.settings(parser));
    let mut report = Report::default();
    examination.findings.into_iter().for_each(|finding| report.add(finding, None));
    bundle.gaps.iter().chain(&examination.unchecked).for_each(|gap| report.not_checked(gap));
    report.note_unanswered(&examination.workload_queries, &query_results);
    report.merge_forbidden();
    examination.coverage.gaps().iter().for_each(|gap| report.not_checked(gap));

    let place = bundle
        .namespace
        .as_ref()
        .map_or("all namespaces".to_owned(), |name| format!("namespace {name}"));
    match &bundle.workload {
        Some(named) if bundle.unlisted.contains(&named.kind) => report.has_failed = true,
        Some(named) if examination.workloads == 0 => {
            report.fail(format!("{place} has no {} {}", named.kind, named.name))
        }
        _ => {
            let has_listed_any = bundle.objects.keys().any(|kind| kind.is_workload());
            report.has_failed =
                !has_listed_any && bundle.unlisted.iter().any(|kind| kind.is_workload());
        }
    }
    let installation =
        if examination.coverage.is_complete() { "the installation and " } else { "" };
    let scope =
        format!("checked {installation}{} in {place}", counted(examination.workloads, "workload"));
    report.scope = text::line(&scope, 200);
    report
}

/// Runs the rules, and answers their queries from the bundle, until they ask for nothing new.
fn with_stored_results(
    bundle: &Bundle,
    settings: &OperatorSettings,
) -> (Examination, QueryResults) {
    let (examiner, mut results) = (Examiner::new(bundle, settings), QueryResults::new());
    let stored = |query: &Query| {
        Some((query.clone(), Arc::new(bundle.answers.get(&query.subject())?.clone())))
    };
    let [_, whole] = Examiner::STAGES.map(|stage| {
        loop {
            let (examination, known) = (stage(&examiner, &results), results.len());
            results.extend(examination.queries().iter().filter_map(stored));
            if results.len() == known {
                return examination;
            }
        }
    });
    (whole, results)
}

/// Decodes a bundle once, for several rounds of the rules.
pub(super) struct Examiner<'a> {
    bundle: &'a Bundle,
    settings: &'a OperatorSettings,
    snapshot: Snapshot,
    keys: Vec<Key>,
    nodes: Nodes,
}

impl<'a> Examiner<'a> {
    /// The installation's queries are settled first, since each round over the workloads is slow.
    pub const STAGES: [fn(&Self, &QueryResults) -> Examination; 2] =
        [Self::installation, Self::everything];

    pub fn new(bundle: &'a Bundle, settings: &'a OperatorSettings) -> Examiner<'a> {
        let snapshot = bundle.snapshot();
        let (keys, nodes) = (bundle.in_scope(&snapshot), bundle.decoded_nodes());
        Examiner { bundle, settings, snapshot, keys, nodes }
    }

    fn everything(&self, query_results: &QueryResults) -> Examination {
        let Examiner { bundle, settings, keys, nodes, .. } = self;
        let (mut snapshot, mut examination) =
            (self.snapshot.clone(), self.installation(query_results));
        let is_operator_well = !examination.findings.iter().any(|finding| {
            finding.severity == Severity::Error
                && installation::OPERATOR_FAULTS.contains(&finding.code)
        });

        let mut by_workload: Vec<(&Key, Vec<Finding>)> = Vec::new();
        for key in keys {
            let Examined { mut findings, queries, gap, is_partial, is_starting } =
                WorkloadCheck { key, snapshot: &snapshot, nodes, bundle }
                    .run(settings, query_results);
            examination.workload_queries.extend(queries);
            examination.unchecked.extend(gap);
            let Some(findings) = &mut findings else { continue };
            if is_operator_well {
                operator_view::add_diagnosis(findings, key, &snapshot, is_partial);
            }
            operator_view::add_failure(findings, key, &snapshot);
            if findings.is_empty() && is_starting {
                examination.unchecked.push(format!("how {key} runs: it is still starting"));
            }
            operator_view::store_root_cause(findings.first(), key, &mut snapshot, bundle.taken_at);
            take_over_from_children(findings, key, &snapshot, &mut by_workload);
            by_workload.push((key, std::mem::take(findings)));
        }
        examination
            .findings
            .extend(by_workload.into_iter().rev().flat_map(|(_, findings)| findings));
        examination.findings.extend(suspect_nodes(keys, &snapshot, bundle));
        Examination { workloads: keys.len(), ..examination }
    }

    fn installation(&self, query_results: &QueryResults) -> Examination {
        let bundle = self.bundle;
        let in_use: Vec<_> = self.keys.iter().map(|key| (key.kind, &*key.namespace)).collect();
        let installation = Installation {
            catalog: workloads::catalog(),
            now: bundle.taken_at,
            query_results,
            namespace: bundle.namespace.as_deref(),
            unserved: &bundle.unserved,
            in_use: &in_use,
            operators: &bundle.operators,
            saw_all_operators: bundle.saw_all_operators,
        };
        let (report, coverage) =
            (installation::diagnose(&installation), installation::coverage(&installation));
        Examination {
            findings: report.findings,
            installation_queries: report.queries,
            coverage,
            ..Examination::default()
        }
    }
}

impl Examination {
    pub fn queries(&self) -> BTreeSet<Query> {
        &self.workload_queries | &self.installation_queries
    }
}

/// A workload and the workloads that it creates share a record, and count as one.
fn suspect_nodes(keys: &[Key], snapshot: &Snapshot, bundle: &Bundle) -> Vec<Finding> {
    let record = |key: &Key| {
        let meta = &snapshot.workload(key)?.meta;
        let owner = workloads::controller_of(meta).filter(|owner| keys.contains(owner));
        let record = Disruptions::of(meta);
        (record != Disruptions::default()).then(|| (owner.unwrap_or_else(|| key.clone()), record))
    };
    // Children come first in `keys`, and their record is the newer one.
    let records: BTreeMap<Key, Disruptions> = keys.iter().rev().filter_map(record).collect();
    diagnose::suspect_nodes(&Vec::from_iter(records), bundle.taken_at.into())
}

/// A cause that a workload shares with its child is reported once, on the workload that the user
/// created.
fn take_over_from_children(
    findings: &mut [Finding],
    parent: &Key,
    snapshot: &Snapshot,
    examined: &mut [(&Key, Vec<Finding>)],
) {
    for (child, _) in
        snapshot.children(parent).into_iter().filter(|(key, _)| key.kind.is_workload())
    {
        let Some((_, below)) = examined.iter_mut().find(|(key, _)| *key == child) else { continue };
        // A finding inherited from a child's stored diagnosis can be matched to it only by its code
        // and text.
        let repeats = |it: &&mut Finding| {
            below
                .first()
                .is_some_and(|root| it.code == root.code && it.summary.ends_with(&root.summary))
        };
        if let Some(inherited) = findings.iter_mut().find(repeats) {
            *inherited = inherited.clone().with_evidence(below.remove(0).evidence);
        }
        below.retain(|it| {
            !findings.iter().any(|own| (&own.code, &own.summary) == (&it.code, &it.summary))
        });
    }
}
