//! A kind implements [`Controller`] with its own spec and status types. [`Decide`] erases those
//! types for the callers.

use diagnose::{Evidence, Report, diagnose};
use jiff::Timestamp;
use model::code::upload_deadline;
use model::diagnosis::{Code, Diagnosis, Severity};
use model::kind::Kind;
use model::stall::Watch;
use model::workload::{Spec, Status, Stored, Valid, Violation};
use plan::{Action, Context, Event, Plan};
use serde_json::{Value, json};

use crate::{CacheError, Input, Objects, Situation};

pub type StatusOf<C> = <<C as Controller>::Spec as Spec>::Status;

/// The typed half of a [`crate::Workload`].
pub trait Controller: Sized + Sync + 'static {
    type Spec: Spec;

    /// Validates the workload, reads its children, and ends with [`Input::decide`] or
    /// [`Input::hold`].
    ///
    /// Pass a [`CacheError`] on with `?`: the workload then waits, or reports the kind that cannot
    /// be watched.
    fn decide(
        input: &Input<Self>,
        objects: &dyn Objects,
    ) -> Result<Decision<StatusOf<Self>>, CacheError>;

    /// A plan that changes nothing but `status.diagnosis`, which it sets to `cx.diagnosis`.
    fn hold(status: &StatusOf<Self>, cx: &Context) -> Plan<StatusOf<Self>>;

    /// A one-word state, such as `Running`. The operator logs it when it changes.
    fn state(status: &StatusOf<Self>) -> String;

    /// Adds the evidence that the manifest alone gives, for the rules that `heliostat check` runs.
    fn manifest_evidence<'a>(
        _: &'a Valid<Self::Spec>,
        _: &'a StatusOf<Self>,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        evidence
    }

    /// For `heliostat render`: sets the status that a parent workload waits for, although no pod
    /// runs.
    fn assume_ready(_status: &mut StatusOf<Self>) {}
}

/// What should happen to a workload next, and what is wrong with it.
pub struct Decision<Status = StatusUpdate> {
    pub plan: Plan<Status>,
    pub report: Report,
    /// Set while the workload's output should be watched.
    pub stall_watch: Option<Watch>,
}

/// A planned status, compared with the stored one.
pub struct StatusUpdate {
    /// `None` if the two are equal.
    pub change: Option<StatusChange>,
    pub timing: WriteTiming,
    /// Whether the stored status is empty, so that no operator has acted on the workload yet.
    pub is_first: bool,
}

pub struct StatusChange {
    pub status: Value,
    /// Set if [`Controller::state`] has changed.
    pub new_state: Option<String>,
    /// The Event to emit if the diagnosis is new.
    pub diagnosis_event: Option<Event>,
}

/// How soon a status must be written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum WriteTiming {
    /// Before any action.
    Now,
    /// After a new workload's first children are created. This status records no choice, and the
    /// next reconcile would replace it anyway.
    AfterFirstChildren,
    /// A first status with no news. In a burst, a later one may take its place.
    AfterBurst,
    /// Only counts of pods differ, so several changes may share one write.
    CountsOnly,
}

/// The object-safe form of [`Controller`]. Every `Controller` gets it.
pub trait Decide: Sync + 'static {
    fn kind(&self) -> Kind;

    fn crd(&self) -> Value;

    /// `None` while a watch has not synced, and for a workload that its `managedBy` gives to
    /// another controller.
    fn decide(
        &self,
        stored: &Stored,
        situation: Situation,
        objects: &dyn Objects,
    ) -> Option<Decision>;

    /// Updates the diagnosis from the situation alone, and plans nothing else.
    fn hold(&self, stored: &Stored, situation: Situation) -> Decision;

    /// Runs the rules on a workload that has not been applied yet. Violations for which `known`
    /// returns true are left out.
    fn preview(
        &self,
        stored: &Stored,
        evidence: Evidence,
        known: &dyn Fn(&Violation) -> bool,
    ) -> Report;

    /// The stored status, with only the fields that the kind's type has.
    fn status(&self, stored: &Stored) -> Value;

    /// The stored status after [`Controller::assume_ready`].
    fn status_when_ready(&self, stored: &Stored) -> Value;
}

impl<C: Controller> Decide for C {
    fn kind(&self) -> Kind {
        C::Spec::KIND
    }

    fn crd(&self) -> Value {
        C::Spec::crd()
    }

    fn decide(
        &self,
        stored: &Stored,
        situation: Situation,
        objects: &dyn Objects,
    ) -> Option<Decision> {
        if stored.is_managed_elsewhere::<C::Spec>() {
            return None;
        }
        let input = Input::<C> { stored, status: &stored.status(), situation };
        let is_new = || *input.status == Default::default() && !stored.meta.is_terminating();
        if let Some(deadline) = upload_deadline(&stored.meta).filter(|_| is_new()) {
            return Some(compare::<C>(input.status, await_upload(&input, deadline)));
        }
        let decision = match <C as Controller>::decide(&input, objects) {
            Ok(decision) => decision,
            Err(CacheError::NotSynced) => return None,
            Err(CacheError::Unwatchable(kind)) => {
                input.hold(Evidence { unwatchable: Some(&kind), ..input.evidence() })
            }
        };
        Some(compare::<C>(input.status, decision))
    }

    fn hold(&self, stored: &Stored, situation: Situation) -> Decision {
        let input = Input::<C> { stored, status: &stored.status(), situation };
        compare::<C>(input.status, input.hold(input.evidence()))
    }

    fn preview(
        &self,
        stored: &Stored,
        evidence: Evidence,
        known: &dyn Fn(&Violation) -> bool,
    ) -> Report {
        match stored.validate::<C::Spec>() {
            Ok(valid) => diagnose(&C::manifest_evidence(&valid, &Default::default(), evidence)),
            Err(mut violations) => {
                violations.retain(|violation| !known(violation));
                diagnose(&Evidence { violations: &violations, ..evidence })
            }
        }
    }

    fn status(&self, stored: &Stored) -> Value {
        json!(stored.status::<StatusOf<C>>())
    }

    fn status_when_ready(&self, stored: &Stored) -> Value {
        let mut status = stored.status();
        C::assume_ready(&mut status);
        json!(status)
    }
}

/// `heliostat run` creates a job before its code, so that the code has an owner from the start.
fn await_upload<C: Controller>(input: &Input<C>, deadline: Timestamp) -> Decision<StatusOf<C>> {
    let mut plan = Plan::new(input.status.clone());
    if plan.is_due(deadline, input.situation.now) {
        plan.delete(C::Spec::KIND, "Job", [&input.stored.meta], "its code was never uploaded");
    }
    Decision { plan, report: Report::default(), stall_watch: None }
}

fn compare<C: Controller>(
    old: &StatusOf<C>,
    Decision { plan, report, stall_watch }: Decision<StatusOf<C>>,
) -> Decision {
    let (new, is_first) = (&plan.status, *old == Default::default());
    let change = (old != new).then(|| {
        let is_news =
            |new: &&Diagnosis| old.diagnosis().is_none_or(|old| old.summary != new.summary);
        StatusChange {
            status: json!(new),
            new_state: Some(C::state(new)).filter(|state| *state != C::state(old)),
            diagnosis_event: new
                .diagnosis()
                .filter(is_news)
                .map(|it| diagnosis_event(C::Spec::KIND, it, &report)),
        }
    });
    let timing = if is_first && only_creates_first_children(&plan) {
        WriteTiming::AfterFirstChildren
    } else if is_first && plan.actions.is_empty() && !has_news(&plan) && new.is_only_starting() {
        WriteTiming::AfterBurst
    } else if plan.actions.is_empty() && new.differs_only_in_counts(old) {
        WriteTiming::CountsOnly
    } else {
        WriteTiming::Now
    };
    let plan = plan.map_status(|_| StatusUpdate { change, timing, is_first });
    Decision { plan, report, stall_watch }
}

fn only_creates_first_children<S: Status>(plan: &Plan<S>) -> bool {
    let creates = |action: &Action| matches!(action, Action::Create(_) | Action::CreatePods(_));
    let only_creates = !plan.actions.is_empty() && plan.actions.iter().all(creates);
    S::MAY_FOLLOW_FIRST_CHILDREN && only_creates && !has_news(plan)
}

fn has_news<S: Status>(plan: &Plan<S>) -> bool {
    plan.status.diagnosis().is_some() || !plan.events.is_empty() || !plan.ray_calls.is_empty()
}

fn diagnosis_event(kind: Kind, diagnosis: &Diagnosis, report: &Report) -> Event {
    let finding = report.findings.iter().find(|finding| finding.code == diagnosis.code);
    let upstream_reason = finding.and_then(|finding| finding.upstream_reason).map(str::to_owned);
    Event {
        is_warning: diagnosis.severity != Severity::Note,
        reason: upstream_reason.unwrap_or_else(|| diagnosis.code.event_reason(kind)),
        action: if diagnosis.code == Code::INVALID_SPEC { "Validate" } else { "Reconcile" },
        note: format!("{}. {}", diagnosis.summary.trim_end_matches('.'), diagnosis.fix),
    }
}
