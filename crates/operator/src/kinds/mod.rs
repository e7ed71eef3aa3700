//! For each kind of workload: what to read from the cache, and which rules and planner to give it to.

mod ray_cluster;
mod ray_job;

use diagnose::{Evidence, diagnose};
use jiff::Timestamp;
use model::ray::dashboard::Answer;
use model::refusal::Refusal;
use model::workload::{Spec, Status, Stored};
use plan::{Context, Plan, PodNames, Settings};

use crate::cache::Reader;

pub trait Workload: Spec {
    /// Nothing, if there is nothing to do or the cache is not ready.
    fn decide(input: &Input<Self::Status>, cache: &Reader) -> Option<Plan<Self::Status>>;

    /// A plan that changes nothing but the diagnosis.
    fn hold(status: &Self::Status, cx: &Context) -> Plan<Self::Status>;

    /// The word for where it stands, for the log.
    fn state(status: &Self::Status) -> String;
}

/// What a pass knows before it reads any child.
pub struct Input<'a, S> {
    pub stored: &'a Stored,
    pub status: &'a S,
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub pod_names: &'a PodNames,
    pub refusals: &'a [Refusal],
    pub answer: Option<&'a Answer>,
}

impl<'a, S: Status> Input<'a, S> {
    /// The evidence that every kind has.
    pub fn evidence(&self) -> Evidence<'a> {
        Evidence { now: self.now, refusals: self.refusals, ..Evidence::default() }
    }

    pub fn diagnosed(&self, evidence: &Evidence) -> Context<'a> {
        let root_cause = diagnose(evidence).into_iter().next();
        Context {
            now: self.now,
            settings: self.settings,
            pod_names: self.pod_names,
            refusals: self.refusals,
            diagnosis: root_cause.map(|finding| finding.into_diagnosis(self.status.diagnosis(), self.now.into())),
        }
    }
}
