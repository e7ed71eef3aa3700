//! Runs the rules on one workload of a bundle.

use std::collections::BTreeSet;

use diagnose::query::Query;
use diagnose::{Finding, QueryResults, Subject};
use model::diagnosis::{Code, Severity};
use model::kind::{Key, Kind};
use model::nodes::Nodes;
use model::object::Object;
use text::some_of;
use workloads::{Phase, Situation, Snapshot, Summary};

use super::bundle::{Bundle, DryRun};
use crate::OperatorSettings;

/// How long an operator may take to create a workload's first children.
const PATIENCE_SECONDS: i64 = 30;

/// Whether a finding may come out differently once secrets and managed fields are removed from its
/// workload.
pub fn needs_secrets(finding: &Finding) -> bool {
    [Code::INVALID_SPEC, Code::PODS_OUTDATED, Code::COMPETING_WRITERS, Code::EDIT_NOT_APPLIED]
        .contains(&finding.code)
}

pub struct WorkloadCheck<'a> {
    pub key: &'a Key,
    pub snapshot: &'a Snapshot,
    pub nodes: &'a Nodes,
    pub bundle: &'a Bundle,
}

#[derive(Default)]
pub struct Examined {
    /// `None` for a workload that another controller manages.
    pub findings: Option<Vec<Finding>>,
    pub queries: BTreeSet<Query>,
    /// What could not be checked.
    pub gap: Option<String>,
    /// Whether some of the evidence could not be read.
    pub is_partial: bool,
    pub is_starting: bool,
}

impl WorkloadCheck<'_> {
    pub fn run(&self, settings: &OperatorSettings, query_results: &QueryResults) -> Examined {
        let (key, bundle, subject) = (self.key, self.bundle, Subject::from(self.key));
        let recorded = bundle.recorded.iter().filter(|finding| finding.object == subject);
        let mut findings: Vec<_> = recorded.map(|finding| finding.about(&subject)).collect();
        let has_error = findings.iter().any(|finding| finding.severity == Severity::Error);
        let gap = self.unlisted_children().filter(|_| !has_error);
        if has_error || gap.is_some() {
            return Examined {
                findings: Some(findings),
                gap,
                is_partial: true,
                ..Examined::default()
            };
        }

        let dry_run = bundle.dry_runs.iter().find(|dry_run| dry_run.workload == *key);
        let situation = Situation {
            refusals: dry_run.map_or(&[], |dry_run| &dry_run.refusals),
            nodes: self.nodes,
            may_probe: bundle.probed,
            is_for_user: true,
            ..Situation::fresh(bundle.taken_at, settings.of(key), query_results)
        };
        let Some((decision, stored)) =
            self.snapshot.decide(key, situation).zip(self.snapshot.workload(key))
        else {
            let gap = format!("{key}, which its managedBy gives to another controller");
            return Examined { gap: Some(gap), ..Examined::default() };
        };
        let (report, summary) = (decision.report, Summary::of(key.kind, &stored));
        let found = report.findings.into_iter().filter(|finding| !needs_secrets(finding));
        findings.extend(found.map(|finding| with_identity(finding, dry_run)));
        findings.extend(self.rejection(&summary));
        findings.sort_by_key(|finding| finding.severity);
        if findings
            .iter()
            .all(|finding| finding.severity == Severity::Note && finding.code != Code::QUEUED)
        {
            findings.splice(..0, dry_run.and_then(|dry_run| self.neglect(dry_run)));
        }

        let is_unread = |query| query_results.get(query).is_none_or(|result| result.is_err());
        Examined {
            findings: Some(findings),
            gap: None,
            is_partial: settings.are_assumed_for(key) || report.queries.iter().any(is_unread),
            is_starting: !summary.phase.has_ended()
                && (dry_run.is_some() || self.has_starting_pod()),
            queries: report.queries,
        }
    }

    /// Names the children that could not be listed. The rules must not run then, because they would
    /// treat those children as missing.
    fn unlisted_children(&self) -> Option<String> {
        if self.bundle.unlisted.contains(&Kind::POD) {
            return Some(format!("the pods of {}", self.key));
        }
        let mut kinds =
            workloads::of(self.key.kind)?.children().into_iter().map(|child| child.selector.kind);
        let unlisted =
            kinds.find(|kind| kind.is_workload() && self.bundle.unlisted.contains(kind))?;
        Some(format!("the {unlisted} of {}", self.key))
    }

    fn has_starting_pod(&self) -> bool {
        let is_starting =
            |child: &Object| matches!(child, Object::Pod(pod) if !pod.is_ready() && !pod.is_dead());
        self.snapshot.children(self.key).into_iter().any(|(_, child)| is_starting(child))
    }

    /// KubeRay rejects some specs that Heliostat accepts, such as long names.
    fn rejection(&self, summary: &Summary) -> Option<Finding> {
        let said = format!("its operator has rejected it: {}", summary.message);
        let fix = "Correct what is quoted, then delete the job and create it anew.";
        (summary.phase == Phase::Rejected).then(|| {
            Finding::new(Code::INVALID_SPEC, Severity::Error, Subject::from(self.key), said, fix)
        })
    }

    /// Reports a workload that still has no children after `PATIENCE_SECONDS`, although the API
    /// server would accept them.
    fn neglect(&self, dry_run: &DryRun) -> Option<Finding> {
        let created = self.snapshot.workload(self.key)?.meta.creation_timestamp;
        let is_overdue = self.bundle.taken_at >= created.plus_seconds(PATIENCE_SECONDS);
        if dry_run.accepted.is_empty()
            || !is_overdue
            || !self.snapshot.children(self.key).is_empty()
        {
            return None;
        }
        let accepted = some_of(&dry_run.accepted);
        let summary = format!(
            "nothing has created its children, and the API server would accept them: {accepted}"
        );
        let fix = "See that an operator runs and watches this namespace, and read its log.";
        let finding = Finding::new(
            Code::NO_PROGRESS,
            Severity::Warning,
            Subject::from(self.key),
            summary,
            fix,
        );
        Some(
            finding
                .with_evidence([format!("server-side dry runs passed, as {}", dry_run.identity)]),
        )
    }
}

fn with_identity(finding: Finding, dry_run: Option<&DryRun>) -> Finding {
    let source = dry_run.filter(|_| finding.is_about_refusal);
    finding.with_evidence(
        source.map(|dry_run| format!("found by a server-side dry run, as {}", dry_run.identity)),
    )
}
