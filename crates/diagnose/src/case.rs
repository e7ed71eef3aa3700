//! A rule's view of the evidence.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use crate::query::{Query, QueryResult};
use jiff::Timestamp;
use model::diagnosis::Severity;
use model::ray::keys::NodeType;
use model::time::Time;
use model::view::Pod;
use model::workload::Stored;
use serde_json::Value;

use crate::{Evidence, Finding, Page, Report, Subject};

/// The most inquiries for one workload, however much is wrong with it.
const MAX_QUERIES: usize = 16;
/// How long a start may take before it is remarked on.
pub const OVERDUE_SECONDS: i64 = 300;

/// The evidence, and a note of what the rules asked for and wait for.
pub(crate) struct Case<'a> {
    evidence: &'a Evidence<'a>,
    queries: RefCell<BTreeSet<Query>>,
    max_queries: usize,
    recheck_at: Cell<Option<Timestamp>>,
    is_undecided: Cell<bool>,
    written_spec: OnceCell<Value>,
}

impl<'a> Deref for Case<'a> {
    type Target = Evidence<'a>;

    fn deref(&self) -> &Evidence<'a> {
        self.evidence
    }
}

impl<'a> Case<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Case<'a> {
        let (queries, recheck_at, is_undecided, written_spec) = Default::default();
        Case { evidence, queries, max_queries: MAX_QUERIES, recheck_at, is_undecided, written_spec }
    }

    /// For the installation, which is examined once, and has a CRD to ask about for each kind.
    pub fn unbounded(evidence: &'a Evidence<'a>) -> Case<'a> {
        Case { max_queries: usize::MAX, ..Case::new(evidence) }
    }

    /// The spec as the user wrote it. It is parsed on first use, which few rules come to.
    pub fn written_spec(&self) -> &Value {
        self.written_spec
            .get_or_init(|| self.evidence.stored.map(Stored::spec_json).unwrap_or_default())
    }

    /// Keeps the report partial until that many seconds have passed, and says whether they have.
    pub fn has_settled(&self, since: Time, seconds: i64) -> bool {
        let has_lasted = self.has_lasted(since, seconds);
        self.is_undecided.set(self.is_undecided.get() || !has_lasted);
        has_lasted
    }

    /// Nothing, until the inquiry has been answered.
    pub fn ask(&self, query: Query) -> Option<&'a QueryResult> {
        let result = self.evidence.query_results.get(&query).map(Arc::as_ref);
        let mut queries = self.queries.borrow_mut();
        if queries.len() < self.max_queries {
            queries.insert(query);
        }
        result
    }

    /// Whether that many seconds have passed. If not, the report says when they will have.
    pub fn has_lasted(&self, since: Time, seconds: i64) -> bool {
        let due = since.plus_seconds(seconds);
        if self.now < due {
            self.recheck_at
                .set(Some(self.recheck_at.get().map_or(due, |earlier| earlier.min(due))));
        }
        self.now >= due
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.evidence.pods.iter().map(Arc::as_ref).filter(|pod| !pod.meta.is_terminating())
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

    /// A line of a pod's log as the end of a summary. Empty where people who may not read logs
    /// could see it.
    pub fn quote(&self, line: &str) -> String {
        if self.quotes_logs && !line.is_empty() { format!(": {line}") } else { String::new() }
    }

    /// A command line in the workload's namespace, on a line of its own.
    pub fn kubectl(&self, arguments: impl AsRef<str>) -> String {
        match &*self.meta.namespace {
            "" => format!("\nkubectl {}", arguments.as_ref()),
            namespace => format!("\nkubectl -n {namespace} {}", arguments.as_ref()),
        }
    }

    /// One of our own commands about the workload, on a line of its own.
    pub fn heliostat(&self, command: &str, flags: &str) -> String {
        let (kind, name) = (self.kind.name().to_lowercase(), &self.meta.name);
        match &*self.meta.namespace {
            "" => format!("\nheliostat {command} {kind}/{name}{flags}"),
            namespace => format!("\nheliostat {command} {kind}/{name} -n {namespace}{flags}"),
        }
    }

    pub fn report(self, findings: Vec<Finding>) -> Report {
        let queries = self.queries.into_inner();
        let is_partial = self.is_undecided.get()
            || queries.iter().any(|query| !self.evidence.query_results.contains_key(query));
        Report { findings, queries, is_partial, recheck_at: self.recheck_at.get() }
    }
}
