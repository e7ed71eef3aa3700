//! One planner for all the `kubeflow.org` kinds. What sets them apart is their [`Framework`].

mod cleanup;
mod conditions;
mod deadlines;
mod edits;
mod failures;
mod finishing;
mod gang;
mod mpi;
mod pods;
mod recovery;
mod replica_index;
mod replicas;
mod stalls;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use model::annotations::cancellation;
use model::disruption::{Disruptions, LostPod, LostPods, Release};
use model::kind::Kind;
use model::meta::Meta;
use model::ray::job::is_flytes;
use model::stall::Output;
use model::training::history::{History, RankSet};
use model::training::spec::{RestartScope, RunPolicy};
use model::training::status::{Stage, TrainingStatus};
use model::training::{Framework, Layout, Role, TrainingJob, keys};
use model::view::{BatchJob, Pod, Service};
use model::workload::Stored;
pub use mpi::{false_start, launcher_kinds};
pub use pods::WAIT_CONTAINER;
pub use recovery::{fence, is_collective};
use serde_json::json;
pub use stalls::stall_watch;

use self::conditions::Record;
use self::edits::Edit;
use self::replica_index::{Member, ReplicaIndex};
use crate::gang::Scheduler;
use crate::trainer::StatusServer;
use crate::{Context, Plan};

#[derive(Clone, Debug)]
pub struct Settings {
    /// For jobs without the annotation `heliostat.dev/restart-scope`.
    pub restart_scope: RestartScope,
    /// For jobs without the annotation `heliostat.dev/finish-timeout`. If unset, the timeout
    /// depends on the role.
    pub finish_timeout: Option<SignedDuration>,
    /// For jobs without the annotation `heliostat.dev/stall-timeout`.
    pub stall_timeout: Option<SignedDuration>,
    /// Whether the operator takes the stacks of a job that has stalled.
    pub takes_stacks: bool,
    pub scheduler: Option<Scheduler>,
    /// The DNS domain to append to the addresses in `TF_CONFIG`.
    pub domain: Option<String>,
    /// The image in which PyTorch workers wait for the master. Their own image, if unset.
    pub wait_image: Option<String>,
    /// The operator's image, which installs the exec client in MPI launchers, and takes stacks.
    pub own_image: String,
    /// The upstream image that installs kubectl, used instead of `own_image` if set.
    pub kubectl_delivery_image: Option<String>,
    /// Where TrainJobs report their progress, if anywhere.
    pub status_server: Option<StatusServer>,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            restart_scope: RestartScope::Pod,
            finish_timeout: None,
            stall_timeout: None,
            takes_stacks: false,
            scheduler: None,
            domain: None,
            wait_image: None,
            own_image: concat!("localhost/heliostat:", env!("CARGO_PKG_VERSION")).to_owned(),
            kubectl_delivery_image: None,
            status_server: None,
        }
    }
}

/// A job's children.
#[derive(Clone, Default)]
pub struct Observed {
    pub pods: Vec<Arc<Pod>>,
    /// The last state of pods that were deleted in the last minute.
    pub departed: Vec<Arc<Pod>>,
    /// The pods on lost nodes, including leftovers.
    pub lost: LostPods,
    pub services: Vec<Arc<Service>>,
    /// The Job that creates the launcher's pod, in an MPIJob `v2beta1`.
    pub launcher_job: Option<Arc<BatchJob>>,
    /// Children of the kinds in [`other_kinds`].
    pub others: Vec<(Kind, Arc<Stored>)>,
    /// Children of a deleted job with the same name, which the garbage collector has yet to remove.
    pub leftovers: Vec<(Kind, Meta)>,
    /// Whether the diagnosis rules are still reading failed pods' logs. Meanwhile the pods are kept
    /// and the job is not failed.
    pub awaits_evidence: bool,
    /// What the operator has concluded from the output of the containers that run now.
    pub output: Option<Output>,
}

impl Observed {
    fn other(&self, kind: Kind, name: &str) -> Option<&Stored> {
        self.others
            .iter()
            .find(|(of, other)| *of == kind && other.meta.name == name)
            .map(|(_, other)| &**other)
    }

    /// The job's PodGroup, if Volcano has not admitted it yet.
    pub fn queued_group(&self, job: &str) -> Option<&Stored> {
        let is_admitted = |group: &Stored| {
            group.status_json().get("phase").is_some_and(|it| it != "" && it != "Pending")
        };
        self.other(Kind::VOLCANO_POD_GROUP, job).filter(|group| !is_admitted(group))
    }

    /// The leftovers have the names that this job needs, and a new rank could connect to an old
    /// one.
    pub fn waits_for_leftovers(&self) -> bool {
        self.pods.is_empty() && !self.leftovers.is_empty()
    }
}

/// The kinds of a job's children besides pods and Services. A kind that no job needs is never
/// watched.
pub fn other_kinds<F: Framework>(job: &TrainingJob<F>, settings: &Settings) -> Vec<Kind> {
    let spec = &job.spec.0;
    let autoscaler =
        spec.autoscaler(&Layout::of(&job.meta, spec)).map(|_| Kind::HORIZONTAL_POD_AUTOSCALER);
    let group = settings.scheduler.as_ref().and_then(Scheduler::group_kind);
    launcher_kinds(F::REMOTE_SHELL).iter().copied().chain(autoscaler).chain(group).collect()
}

pub fn plan<F: Framework>(
    job: &TrainingJob<F>,
    status: &TrainingStatus,
    seen: &Observed,
    cx: &Context,
) -> Plan<TrainingStatus> {
    let (spec, settings) = (&job.spec.0, &cx.settings.training);
    let history = history(&job.meta, &seen.pods);
    let edit = Edit::find(job, &seen.pods, &history);
    let mut layout = edit.layout(job);
    layout.domain = settings.domain.as_deref();
    let recovery = recovery::Policy::of(job, &layout, settings);
    let must_run_once = |role: &Role| recovery.must_run_once(role);
    let mut planner = Planner {
        job,
        spec,
        policy: spec.parts().1,
        recovery: &recovery,
        layout: &layout,
        edit: &edit,
        seen,
        replica_index: &ReplicaIndex::new(&layout, seen, &history, must_run_once, cx.now),
        false_start: false_start(job, &seen.pods),
        cx,
        history: history.clone(),
        disruptions: Disruptions::of(&job.meta),
        plan: Plan::new(status.clone()),
    };
    planner.run();
    // The history is stored before the status. If the status is lost, the next reconcile must find
    // the same failure, and not a missing rank.
    if planner.plan.status.is(Stage::Failed) {
        planner.history.placed = history.placed.clone();
    }
    if planner.history != history {
        planner.plan.annotate(&job.meta, keys::HISTORY, &json!(planner.history).to_string());
    }
    planner.plan.remember_disruptions(&job.meta, &planner.disruptions, cx);
    planner.plan
}

/// The job's history. The attempt is also read from the pods, in case the job's annotations were
/// replaced.
pub fn history(job: &Meta, pods: &[Arc<Pod>]) -> History {
    let recorded = History::of(job);
    let attempts = pods.iter().filter_map(|pod| Some(pod.rank()?.attempt));
    History { attempt: attempts.fold(recorded.attempt, u32::max), ..recorded }
}

/// The history after `plan` is applied.
pub fn history_after(job: &Meta, plan: &Plan<TrainingStatus>) -> History {
    let planned = plan
        .metadata
        .get("annotations")
        .and_then(|annotations| annotations[keys::HISTORY].as_str());
    History::parse(planned.or(job.annotation(keys::HISTORY)), job)
}

/// The paths of the edited fields that are not applied and are not about to be.
pub fn ignored_edit<F: Framework>(
    job: &TrainingJob<F>,
    status: &TrainingStatus,
    seen: &Observed,
    now: Timestamp,
) -> BTreeSet<String> {
    let (spec, history) = (&job.spec.0, history(&job.meta, &seen.pods));
    let edit = Edit::find(job, &seen.pods, &history);
    if status.end().is_some() {
        let wanted = edit.wanted.with_limits(spec.parts().1);
        return history.revision.map(|ran| ran.changes(&wanted, &F::FACTS)).unwrap_or_default();
    }
    if edit.fields.is_empty() || history.goal_met_at.is_some() {
        return edit.fields;
    }
    let layout = edit.layout(job);
    let replica_index = ReplicaIndex::new(&layout, seen, &history, |_| false, now);
    let is_being_replaced = |member: &Member| edit.is_stale(member.pod) && !member.is_at_work();
    let is_held = !spec.parts().1.suspend
        && edits::is_at_work(spec, &edit, &layout, &replica_index)
        && !replica_index.members.values().any(is_being_replaced);
    if is_held { edit.fields } else { BTreeSet::new() }
}

/// For a job that cannot be reconciled: updates the diagnosis and leaves the children alone.
pub fn hold(kind: Kind, status: &TrainingStatus, cx: &Context) -> Plan<TrainingStatus> {
    let mut plan = Plan::new(status.clone());
    let mut record = Record { kind, plan: &mut plan, cx };
    if status.conditions.is_empty() {
        record.enter(Stage::Created, "is created.");
        record.plan.status.start_time = Some(cx.time());
        record.plan.status.last_reconcile_time = Some(cx.time());
    }
    record.diagnose();
    plan
}

/// An invalid job waits to be corrected. Flyte's jobs fail instead, since nobody edits them.
pub fn reject(
    kind: Kind,
    job: &Meta,
    status: &TrainingStatus,
    cx: &Context,
) -> Plan<TrainingStatus> {
    let mut plan = hold(kind, status, cx);
    if let Some(how) = cancellation(job).filter(|_| status.replica_statuses.is_empty()) {
        Record { kind, plan: &mut plan, cx }.enter(Stage::Failed, &format!("{how}."));
    } else if is_flytes(job) && status.replica_statuses.is_empty() && status.end().is_none() {
        let cause =
            cx.diagnosis.as_ref().and_then(|diagnosis| diagnosis.headline()).unwrap_or_default();
        Record { kind, plan: &mut plan, cx }.enter(Stage::Failed, &format!("is invalid. {cause}"));
    }
    plan
}

struct Planner<'a, F> {
    job: &'a TrainingJob<F>,
    spec: &'a F,
    policy: &'a RunPolicy,
    recovery: &'a recovery::Policy<'a, F>,
    layout: &'a Layout<'a>,
    edit: &'a Edit,
    seen: &'a Observed,
    replica_index: &'a ReplicaIndex<'a>,
    false_start: Option<&'a Pod>,
    cx: &'a Context<'a>,
    history: History,
    disruptions: Disruptions,
    plan: Plan<TrainingStatus>,
}

impl<'a, F: Framework> Planner<'a, F> {
    fn run(&mut self) {
        if self.plan.status.conditions.is_empty() {
            self.record().enter(Stage::Created, "is created.");
        }
        self.adopt_launcher_job();
        if !self.has_ended() {
            self.track_revision();
            if let Some(how) = cancellation(&self.job.meta) {
                self.record().enter(Stage::Failed, &format!("{how}."))
            } else if self.policy.suspend && self.history.goal_met_at.is_none() {
                self.suspend()
            } else {
                self.advance()
            }
            if self.has_ended() {
                self.record_final_revision();
            }
        }
        if self.has_ended() {
            self.clean_up();
        }
        self.retire_launcher_job();
        self.release_lost_pods();
        self.record().diagnose();
        self.revise_fix();
    }

    fn advance(&mut self) {
        self.start();
        self.count();
        self.track_launcher_job();
        self.track_ranks();
        self.note_rhythm();
        self.note_hardware_fault();
        self.excuse_crashes();
        self.excuse_false_start();
        let failures = self.failures();
        if self.recover(&failures)
            || self.finish(&failures)
            || self.fail_if_late()
            || self.fail_if_crash_looping()
        {
            return;
        }
        if !failures.is_empty() {
            return self.handle(&failures);
        }
        if !self.replica_index.outdated.is_empty() {
            return self.clear_outdated();
        }
        if self.seen.waits_for_leftovers() || self.restart_if_stalled() || self.apply_edit() {
            return;
        }
        self.keep_autoscaler();
        self.remove_surplus();
        if self.is_admitted() {
            self.create_missing();
        }
        self.note_progress();
    }

    fn start(&mut self) {
        if self.plan.status.is(Stage::Suspended) {
            self.record().leave(Stage::Suspended, "Resumed", "is resumed.");
            self.plan.status.start_time = None;
        }
        self.plan.status.start_time.get_or_insert(self.cx.time());
    }

    fn suspend(&mut self) {
        if self.plan.status.is(Stage::Running) {
            self.record().leave(Stage::Running, "Suspended", "is suspended.");
        }
        self.record().enter(Stage::Suspended, "is suspended.");
        if is_flytes(&self.job.meta) {
            // Older Flyte releases fail a job that has no `startTime` after a minute, even if it is
            // suspended.
            self.plan.status.start_time.get_or_insert(self.cx.time());
        }
        let has_ranks = !(self.history.placed.is_empty() && self.history.finished.is_empty());
        if has_ranks || !self.replica_index.members.is_empty() {
            self.next_attempt();
        }
        self.history.has_started = false;
        self.count_what_still_runs();

        let why = "the job is suspended";
        self.delete_ranks(|_| true, why);
        let autoscaler = self.seen.other(Kind::HORIZONTAL_POD_AUTOSCALER, &self.job.meta.name);
        self.plan.delete(
            Kind::HORIZONTAL_POD_AUTOSCALER,
            replicas::AUTOSCALER,
            autoscaler.map(|it| &it.meta),
            why,
        );
        self.delete_pod_group(why);
    }

    /// Starts a new attempt, which makes every existing pod outdated.
    fn next_attempt(&mut self) {
        self.history.attempt = self.history.attempt.saturating_add(1);
        let has_finished_rank = self.replica_index.members.values().any(Member::has_succeeded);
        self.history.previous_collective =
            if has_finished_rank { 0 } else { self.recovery.collective_size(&self.history) };
        self.history.placed = RankSet::default();
        self.history.finished = RankSet::default();
        self.history.replaced = RankSet::default();
        self.history.counted.clear();
        self.history.excused.clear();
        self.history.was_steady = false;
        self.history.goal_met_at = None;
    }

    /// If this plan ends the attempt, a fenced pod waits until its peers have stopped.
    fn release_lost_pods(&mut self) {
        let is_new_attempt = self.history.attempt > self.replica_index.attempt;
        let waits = |lost: &LostPod| is_new_attempt && matches!(lost.release, Release::Fenced(_));
        // The other lost ranks then have to wait for their own time.
        let may_still_run = |lost: &LostPod| {
            lost.may_outlive_release()
                && lost.is_due(self.cx.now)
                && self.recovery.is_needed_pod(&lost.pod)
        };
        if self.seen.lost.iter().any(may_still_run) {
            self.history.previous_collective = 0;
        }
        self.plan.release_lost_pods(self.seen.lost.iter().filter(|lost| !waits(lost)), self.cx);
    }

    fn has_ended(&self) -> bool {
        self.plan.status.end().is_some()
    }

    fn record(&mut self) -> Record<'_> {
        Record { kind: F::FACTS.kind, plan: &mut self.plan, cx: self.cx }
    }
}
