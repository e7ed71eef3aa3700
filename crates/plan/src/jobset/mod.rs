//! Plans a JobSet. Its children are Jobs, and Kubernetes' Job controller creates their pods.

mod attempt;
mod collective;
mod ending;
mod failures;
mod manifests;
mod placement;
mod recovery;
mod results;
mod starting;
mod suspension;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use attempt::Attempt;
pub use collective::fence;
use model::annotations::cancellation;
use model::disruption::{Disruptions, LostPods};
use model::jobset::JobSet;
use model::jobset::status::{JobSetStatus, RESTARTING};
use model::kind::Kind;
use model::meta::Meta;
use model::stall::Output;
use model::view::{BatchJob, Pod};

use crate::{Context, Plan};

/// The role of a Job in Event reasons.
const JOB: &str = "Job";

/// A JobSet's children.
#[derive(Clone, Default)]
pub struct Observed {
    /// Of every attempt.
    pub jobs: Vec<Arc<BatchJob>>,
    /// The pods of every Job, present or deleted, that has one of the JobSet's Job names.
    pub pods: Vec<Arc<Pod>>,
    /// The last state of recently deleted pods.
    pub departed: Vec<Arc<Pod>>,
    pub lost: LostPods,
    /// The Jobs of a deleted JobSet that had the same name.
    pub leftovers: Vec<(Kind, Meta)>,
    pub has_service: bool,
    /// The names of the claims that are ready for use.
    pub claims: BTreeSet<String>,
    pub output: Option<Output>,
    /// Whether the rules wait for logs that a restart would delete.
    pub awaits_evidence: bool,
}

struct Planner<'a> {
    set: &'a JobSet,
    seen: &'a Observed,
    attempt: &'a Attempt<'a>,
    stored: &'a JobSetStatus,
    cx: &'a Context<'a>,
    disruptions: Disruptions,
    plan: Plan<JobSetStatus>,
}

pub fn plan(
    set: &JobSet,
    status: &JobSetStatus,
    seen: &Observed,
    cx: &Context,
) -> Plan<JobSetStatus> {
    let attempt = &mut Attempt::new(set, status, seen);
    attempt.apply_edits();
    let mut plan = hold(status, cx);
    plan.status.replicated_jobs_status = attempt.counts();
    let disruptions = Disruptions::of(&set.meta);
    let mut planner = Planner { set, seen, attempt, stored: status, cx, disruptions, plan };
    planner.advance();
    let Planner { mut plan, disruptions, .. } = planner;
    plan.remember_disruptions(&set.meta, &disruptions, cx);
    plan
}

/// Changes only the diagnosis. A JobSet that has ended keeps the cause of its failure.
pub fn hold(status: &JobSetStatus, cx: &Context) -> Plan<JobSetStatus> {
    let cause = status.end().and(status.cause()).cloned();
    Plan::new(JobSetStatus { diagnosis: cause.or(cx.diagnosis.clone()), ..status.clone() })
}

impl Planner<'_> {
    fn advance(&mut self) {
        if self.stored.end().is_none() {
            self.note_disruptions();
            if let Some(how) = cancellation(&self.set.meta) {
                self.fail("Cancelled", &format!("The JobSet {how}."));
            } else if !self.handle_failures() && !self.complete_if_done() {
                self.run();
            }
        }
        if self.plan.status.restarts > self.stored.restarts {
            // A lost pod is released only after its peers have stopped.
            return;
        }
        let outdated = self.attempt.outdated.iter().map(|job| &job.meta);
        self.plan.delete_with_pods(JOB, outdated, "it is replaced");
        self.clean_up();
        self.release_lost_pods();
    }

    fn run(&mut self) {
        self.record_finished();
        self.create_children();
        self.follow_suspension();
        self.place_pods();
        if !self.set.spec.suspend && self.attempt.is_ready() {
            self.end_restart("JobsReady", "all jobs are ready");
        }
    }

    fn end_restart(&mut self, reason: &str, message: &str) {
        if self.plan.status.conditions.holds(RESTARTING) {
            self.set_condition(RESTARTING, false, reason, message);
        }
    }

    /// Emits an Event if the condition changes. A false condition is not added.
    fn set_condition(&mut self, r#type: &str, holds: bool, reason: &str, message: &str) {
        let conditions = &mut self.plan.status.conditions;
        if conditions.holds(r#type) != holds {
            conditions.set(r#type, holds, reason, message, self.cx.time());
            self.plan.emit(reason, message);
        }
    }
}
