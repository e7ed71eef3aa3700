//! The context that every rule receives.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use model::diagnosis::{Diagnosis, Severity};
use model::disruption::Outcome;
use model::ray::keys::NodeType;
use model::time::Time;
use model::view::Pod;
use model::workload::Stored;
use serde_json::Value;

use crate::query::{Query, QueryResult};
use crate::read::crashes::Crash;
use crate::{Evidence, Finding, Page, Report, Subject};

/// The maximum number of queries for one workload.
const MAX_QUERIES: usize = 24;
/// How long a workload may take to start before the delay is reported.
pub const OVERDUE_SECONDS: i64 = 300;

/// The evidence, plus the queries and the recheck time that the rules have requested so far.
pub(crate) struct Context<'a> {
    evidence: &'a Evidence<'a>,
    queries: RefCell<BTreeSet<Query>>,
    max_queries: usize,
    recheck_at: Cell<Option<Timestamp>>,
    is_deferred: Cell<bool>,
    raw_spec: OnceCell<Value>,
    pub(crate) crashes: OnceCell<Vec<Crash<'a>>>,
}

impl<'a> Deref for Context<'a> {
    type Target = Evidence<'a>;

    fn deref(&self) -> &Evidence<'a> {
        self.evidence
    }
}

impl<'a> Context<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Context<'a> {
        let (queries, recheck_at, is_deferred, raw_spec, crashes) = Default::default();
        Context {
            evidence,
            queries,
            max_queries: MAX_QUERIES,
            recheck_at,
            is_deferred,
            raw_spec,
            crashes,
        }
    }

    /// A context with no limit on queries. The installation check runs once, and reads a CRD for
    /// each kind.
    pub fn unbounded(evidence: &'a Evidence<'a>) -> Context<'a> {
        Context { max_queries: usize::MAX, ..Context::new(evidence) }
    }

    /// The spec as raw JSON. It is parsed on first use, because few rules need it.
    pub fn raw_spec(&self) -> &Value {
        self.raw_spec
            .get_or_init(|| self.evidence.stored.map(Stored::spec_json).unwrap_or_default())
    }

    /// Like [`Context::has_elapsed`], but also marks the report as partial until the time has
    /// passed.
    pub fn has_elapsed_or_defer(&self, since: Time, seconds: i64) -> bool {
        let has_elapsed = self.has_elapsed(since, seconds);
        self.is_deferred.set(self.is_deferred.get() || !has_elapsed);
        has_elapsed
    }

    /// Adds the query to the report, and returns its result. `None` until the caller has run the
    /// query.
    pub fn query(&self, query: Query) -> Option<&'a QueryResult> {
        let result = self.evidence.query_results.get(&query).map(Arc::as_ref);
        let mut queries = self.queries.borrow_mut();
        if queries.len() < self.max_queries {
            queries.insert(query);
        }
        result
    }

    /// Whether `seconds` have passed since `since`. If not, schedules a recheck for that time.
    pub fn has_elapsed(&self, since: Time, seconds: i64) -> bool {
        let due = since.plus_seconds(seconds);
        if self.now < due {
            self.recheck_at
                .set(Some(self.recheck_at.get().map_or(due, |earlier| earlier.min(due))));
        }
        self.now >= due
    }

    /// Leaves out terminating, disrupted and lost pods, whose state says nothing of the workload.
    pub fn live_pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        let lost = self.evidence.lost;
        self.evidence.pods.iter().map(Arc::as_ref).filter(move |pod| {
            !pod.meta.is_terminating()
                && !matches!(pod.outcome(), Outcome::Disrupted(_))
                && !lost.contains(pod)
        })
    }

    pub fn head(&self) -> Option<&'a Pod> {
        let own = self.live_pods().find(|pod| pod.ray().node_type == Some(NodeType::Head));
        own.or(self.evidence.ray.job.and_then(|job| job.head))
    }

    pub fn finding(
        &self,
        page: Page,
        severity: Severity,
        summary: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Finding {
        let object = Subject::new(self.kind.name(), &self.meta.namespace, &self.meta.name);
        Finding::new(page.code, severity, object, summary, fix)
    }

    /// The workload's stored diagnosis.
    pub fn stored_finding(&self) -> Option<Finding> {
        let Diagnosis { code, severity, summary, fix, .. } = self.stored?.diagnosis()?;
        let object = Subject::new(self.kind.name(), &self.meta.namespace, &self.meta.name);
        Some(Finding::new(code, severity, object, summary, fix))
    }

    /// Formats a log line as the suffix of a summary. Empty unless `quotes_logs` is set, because
    /// users who may not read logs can read a status.
    pub fn quoted_suffix(&self, line: &str) -> String {
        if self.quotes_logs && !line.is_empty() { format!(": {line}") } else { String::new() }
    }

    /// A `kubectl` command for the workload's namespace, with a leading newline.
    pub fn kubectl(&self, arguments: impl AsRef<str>) -> String {
        match &*self.meta.namespace {
            "" => format!("\nkubectl {}", arguments.as_ref()),
            namespace => format!("\nkubectl -n {namespace} {}", arguments.as_ref()),
        }
    }

    /// A `heliostat` command for this workload, with a leading newline.
    pub fn heliostat(&self, command: &str, flags: &str) -> String {
        let (kind, name) = (self.kind.name().to_lowercase(), &self.meta.name);
        match &*self.meta.namespace {
            "" => format!("\nheliostat {command} {kind}/{name}{flags}"),
            namespace => format!("\nheliostat {command} {kind}/{name} -n {namespace}{flags}"),
        }
    }

    /// Whether a rule so far is waiting for a query's result, or for a pod to terminate.
    pub fn awaits_evidence(&self) -> bool {
        self.is_deferred.get()
            || self.queries.borrow().iter().any(|query| !self.query_results.contains_key(query))
    }

    pub fn report(self, findings: Vec<Finding>) -> Report {
        let is_partial = self.awaits_evidence();
        let queries = self.queries.into_inner();
        Report { findings, queries, is_partial, recheck_at: self.recheck_at.get() }
    }
}
