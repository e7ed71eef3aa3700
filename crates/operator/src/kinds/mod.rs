//! For each kind of workload: what to read from the cache, and which rules and planner to give it to.

mod ray_cluster;
mod ray_job;

use diagnose::{Clues, Evidence, Report, diagnose};
use jiff::Timestamp;
use model::diagnosis::Severity;
use model::ray::dashboard::Answer;
use model::refusal::Refusal;
use model::workload::{Spec, Status, Stored};
use plan::{Context, Plan, PodNames, Settings};

use crate::cache::Reader;

pub trait Workload: Spec {
    /// Nothing, if the cache is not ready.
    fn decide(input: &Input<Self>, cache: &Reader) -> Option<Decision<Self>>;

    /// A plan that changes nothing but the diagnosis.
    fn hold(status: &Self::Status, cx: &Context) -> Plan<Self::Status>;

    /// The word for where it stands, for the log.
    fn state(status: &Self::Status) -> String;
}

/// What a pass knows before it reads any child.
pub struct Input<'a, W: Spec> {
    pub stored: &'a Stored,
    pub status: &'a W::Status,
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub pod_names: &'a PodNames,
    pub refusals: &'a [Refusal],
    pub answer: Option<&'a Answer>,
    pub clues: &'a Clues,
}

pub struct Decision<W: Spec> {
    pub plan: Plan<W::Status>,
    pub report: Report,
}

impl<'a, W: Workload> Input<'a, W> {
    /// The evidence that every kind has.
    pub fn evidence(&self) -> Evidence<'a> {
        Evidence { refusals: self.refusals, ..Evidence::about(W::KIND, &self.stored.meta, self.now, self.clues) }
    }

    /// Diagnoses, and then plans with the root cause in hand.
    pub fn decide(&self, evidence: Evidence, plan: impl FnOnce(&Context) -> Plan<W::Status>) -> Decision<W> {
        let report = diagnose(&evidence);
        let standing = self.status.diagnosis();
        let root_cause = report.findings.first().cloned();
        // A diagnosis does not blink while the evidence for it is fetched anew.
        let diagnosis = match root_cause {
            Some(finding) if finding.severity == Severity::Error || !report.is_partial => {
                Some(finding.into_diagnosis(standing, self.now.into()))
            }
            _ => standing.filter(|_| report.is_partial).cloned(),
        };
        let Input { now, settings, pod_names, refusals, .. } = *self;
        Decision { plan: plan(&Context { now, settings, pod_names, refusals, diagnosis }), report }
    }

    pub fn hold(&self, evidence: Evidence) -> Decision<W> {
        self.decide(evidence, |cx| W::hold(self.status, cx))
    }
}
