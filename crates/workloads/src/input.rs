//! What a decision starts from, and what comes of it.

use diagnose::{QueryResults, Evidence, Report, diagnose};
use jiff::Timestamp;
use model::diagnosis::{Severity, quotes_logs};
use model::ray::dashboard::Answer;
use model::refusal::Refusal;
use model::workload::{Spec, Status, Stored, Valid, Violation};
use plan::{Context, Plan, PodNames, Settings};

use crate::Workload;

/// What is known besides the objects, whatever the kind.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub pod_names: &'a PodNames,
    pub refusals: &'a [Refusal],
    /// The latest from each pod and port that was asked, the newest last.
    pub answers: &'a [Answer],
    pub query_results: &'a QueryResults,
    /// Whether rules may ask for a command to be run in a stuck pod.
    pub may_probe: bool,
    /// Whether only the user whose credentials fetch the evidence sees the findings, which may then quote logs.
    pub is_for_user: bool,
}

impl<'a> Situation<'a> {
    /// With nothing remembered from an earlier pass.
    pub fn fresh(now: Timestamp, settings: &'a Settings, query_results: &'a QueryResults) -> Situation<'a> {
        static NAMES: std::sync::LazyLock<PodNames> = std::sync::LazyLock::new(PodNames::default);
        Situation {
            now,
            settings,
            pod_names: &NAMES,
            refusals: &[],
            answers: &[],
            query_results,
            may_probe: false,
            is_for_user: false,
        }
    }
}

pub struct Input<'a, W: Spec> {
    pub stored: &'a Stored,
    pub status: &'a W::Status,
    pub situation: Situation<'a>,
}

pub struct Decision<W: Spec> {
    pub plan: Plan<W::Status>,
    pub report: Report,
}

impl<'a, W: Workload> Input<'a, W> {
    /// `also` has the rules that depend on how the operator is set up.
    pub fn validate(&self, also: impl FnOnce(&W) -> Vec<Violation>) -> Result<Valid<W>, Vec<Violation>> {
        let valid = self.stored.validate::<W>()?;
        Some(also(&valid.spec)).filter(|violations| !violations.is_empty()).map_or(Ok(valid), Err)
    }

    /// The evidence that every kind has.
    pub fn evidence(&self) -> Evidence<'a> {
        let Situation { now, settings, refusals, query_results, may_probe, is_for_user, .. } = self.situation;
        Evidence {
            stored: Some(self.stored),
            refusals,
            may_probe,
            is_for_user,
            quotes_logs: is_for_user || quotes_logs(&self.stored.meta, settings.logs_in_status),
            ..Evidence::about(W::KIND, &self.stored.meta, now, query_results)
        }
    }

    /// Diagnoses, and then plans with the root cause in hand.
    pub fn decide(&self, evidence: Evidence, plan: impl FnOnce(&Context) -> Plan<W::Status>) -> Decision<W> {
        let Situation { now, settings, pod_names, refusals, .. } = self.situation;
        let report = diagnose(&evidence);
        let standing = self.status.diagnosis();
        // A diagnosis does not blink while the evidence for it is fetched anew.
        let diagnosis = match report.findings.first().cloned() {
            Some(finding) if finding.severity == Severity::Error || !report.is_partial => {
                Some(finding.into_diagnosis(standing, now.into()))
            }
            _ => standing.filter(|_| report.is_partial).cloned(),
        };
        Decision { plan: plan(&Context { now, settings, pod_names, refusals, diagnosis }), report }
    }

    pub fn hold(&self, evidence: Evidence) -> Decision<W> {
        self.decide(evidence, |cx| W::hold(self.status, cx))
    }
}
