//! The `kubeflow.org` kinds, which differ only in their [`Framework`].

use std::marker::PhantomData;
use std::sync::Arc;

use diagnose::{Evidence, IgnoredEdit, Progress, Ranks, Watched, diagnose};
use model::diagnosis::Diagnosis;
use model::kind::{Key, Kind};
use model::object::View;
use model::time::Time;
use model::training::history::History;
use model::training::launch::RemoteShell;
use model::training::status::{Stage, TrainingStatus};
use model::training::{Framework, LAUNCHER, Layout, TrainingJob, TrainingSpec, keys};
use model::view::{BatchJob, Pod, Service};
use model::workload::Stored;
use plan::training::{self, Observed, WAIT_CONTAINER};
use plan::{Context, Plan};

use crate::runs::{AttemptState, Members, Work};
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, LogSource, Objects, Permission, Phase,
    Selector, Snapshot, Summary, Workload,
};

type JobInput<'a, F> = Input<'a, Training<F>>;

/// By labels that the upstream operators also set.
const PODS: Selector = Selector { kind: Kind::POD, labels: keys::REPLICA_TYPE };
const SSH_PODS: Selector =
    Selector { kind: Kind::POD, labels: "training.kubeflow.org/operator-name=mpi-operator" };
const LAUNCHER_JOBS: Selector = Selector { kind: Kind::JOB, labels: "app" };

pub struct Training<F>(PhantomData<F>);

impl<F> Training<F> {
    pub const NEW: Training<F> = Training(PhantomData);
}

impl<F: Framework> Training<F> {
    const USES_SSH: bool = matches!(F::REMOTE_SHELL, Some(RemoteShell::Ssh));
    const PODS: Selector = if Self::USES_SSH { SSH_PODS } else { PODS };
}

impl<F: Framework> Workload for Training<F> {
    fn children(&self) -> Vec<ChildKind> {
        let mut children = vec![ChildKind::selected_by(Self::PODS), ChildKind::new(Kind::SERVICE)];
        children
            .extend(F::HAS_AUTOSCALER.then_some(ChildKind::new(Kind::HORIZONTAL_POD_AUTOSCALER)));
        children.extend(Self::USES_SSH.then_some(ChildKind::selected_by(LAUNCHER_JOBS)));
        let equipment = training::launcher_kinds(F::REMOTE_SHELL).iter();
        children.extend(equipment.map(|&kind| match kind {
            Kind::SECRET => ChildKind::SECRETS,
            _ => ChildKind::never_deleted(kind),
        }));
        children.extend(ChildKind::POD_GROUPS);
        children
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let status: TrainingStatus = stored.status();
        let Some(current) = status.current() else { return Summary::default() };
        let is_current = |stage: Stage| current.r#type == stage.name();
        let phase = match () {
            () if status.is(Stage::Failed) => Phase::Failed,
            () if status.is(Stage::Succeeded) => Phase::Succeeded,
            () if is_current(Stage::Suspended) => Phase::Suspended,
            () if is_current(Stage::Restarting) => Phase::Restarting,
            () => Phase::Active,
        };
        let is_well = [Stage::Created, Stage::Running, Stage::Suspended, Stage::Succeeded]
            .into_iter()
            .any(is_current);
        let message = if is_well { String::new() } else { current.message.clone() };
        Summary { state: current.r#type.clone(), phase, message }
    }

    fn leaves_run(&self) -> bool {
        true
    }

    fn attempt(&self, members: &Members) -> AttemptState {
        let id = training::history(&members.root.meta, &members.pods).attempt.to_string();
        let ended_at = members.root.status::<TrainingStatus>().completion_time;
        AttemptState { id, work: Work::WithAllPods, ended_at }
    }

    fn permissions(&self) -> Vec<Permission> {
        // `ttlSecondsAfterFinished` deletes the job itself.
        let own = Permission::on(F::FACTS.kind, &["patch", "delete"]);
        // The operator never execs. RBAC lets it grant `pods/exec` to a launcher only if the
        // operator holds it too.
        let exec = (F::REMOTE_SHELL == Some(RemoteShell::Exec))
            .then(|| Permission::on_subresource(Kind::POD, "exec", &["create", "get"]));
        [own].into_iter().chain(exec).collect()
    }

    fn logs(&self, stored: &Stored, snapshot: &Snapshot) -> Vec<LogSource> {
        LogSource::of_pods(
            F::FACTS.kind,
            stored,
            snapshot,
            F::FACTS.endpoint.map(|endpoint| endpoint.container),
        )
    }
}

impl<F: Framework> Controller for Training<F> {
    type Spec = TrainingSpec<F>;

    fn decide(
        input: &JobInput<F>,
        objects: &dyn Objects,
    ) -> Result<Decision<TrainingStatus>, CacheError> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return Ok(input.hold(input.evidence()));
        }
        let job = match input.stored.validate() {
            Ok(job) => job,
            Err(violations) => {
                let evidence = Evidence { violations: &violations, ..input.evidence() };
                return Ok(input.decide(evidence, |cx| {
                    training::reject(F::FACTS.kind, meta, input.status, cx)
                }));
            }
        };
        Ok(advance(&job, observe(&job, input, objects)?, input))
    }

    fn hold(status: &TrainingStatus, cx: &Context) -> Plan<TrainingStatus> {
        training::hold(F::FACTS.kind, status, cx)
    }

    fn manifest_evidence<'a>(
        _: &'a TrainingJob<F>,
        _: &'a TrainingStatus,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        Evidence { ranks: Some(Ranks::default()), ..evidence }
    }

    fn state(status: &TrainingStatus) -> String {
        status.current().map(|condition| condition.r#type.clone()).unwrap_or_default()
    }
}

fn observe<F: Framework>(
    job: &TrainingJob<F>,
    input: &JobInput<F>,
    objects: &dyn Objects,
) -> Result<Observed, CacheError> {
    let (own, mut seen) = (F::FACTS.kind, Observed::default());
    let mut leftover_pods = Vec::new();
    let others = training::other_kinds(job, &input.situation.settings.training);
    for kind in [Kind::POD, Kind::SERVICE].into_iter().chain(others) {
        for child in objects.controlled_by(
            if kind == Kind::POD { Training::<F>::PODS } else { Selector::of(kind) },
            &job.meta.key(own),
        )? {
            match kind {
                // No watch would report that it is gone.
                Kind::SECRET if !child.meta().is_controlled_by(&job.meta) => {}
                _ if !child.meta().is_controlled_by(&job.meta) => {
                    seen.leftovers.push((kind, child.meta().clone()));
                    leftover_pods.extend(Pod::of(&child));
                }
                Kind::POD => seen.pods.extend(Pod::of(&child)),
                Kind::SERVICE => seen.services.extend(Service::of(&child)),
                _ => seen.others.extend(Stored::of(&child).map(|child| (kind, child))),
            }
        }
    }
    seen.departed = objects.departed_pods(&job.meta);
    if Training::<F>::USES_SSH {
        leftover_pods.extend(observe_launcher(job, objects, &mut seen)?);
    }
    seen.lost = input.lost_pods(seen.pods.iter().chain(&leftover_pods));
    training::fence(job, &mut seen, &input.situation.settings.training);
    seen.output = input.current_output(&seen.pods, &seen.lost);
    Ok(seen)
}

/// Adds the launcher's Job and its pod. Returns the pods that earlier Jobs have left.
fn observe_launcher<F: Framework>(
    job: &TrainingJob<F>,
    objects: &dyn Objects,
    seen: &mut Observed,
) -> Result<Vec<Arc<Pod>>, CacheError> {
    for child in objects.controlled_by(LAUNCHER_JOBS, &job.meta.key(F::FACTS.kind))? {
        match child.meta().is_controlled_by(&job.meta) {
            true => seen.launcher_job = BatchJob::of(&child),
            false => seen.leftovers.push((Kind::JOB, child.meta().clone())),
        }
    }
    let name = Layout::of(&job.meta, &job.spec.0).hosts(LAUNCHER).next().unwrap_or_default();
    let pods = objects.controlled_by(SSH_PODS, &Key::new(Kind::JOB, &job.meta.namespace, &name))?;
    let owner = seen.launcher_job.as_ref().map(|it| &it.meta);
    let (own, left): (Vec<_>, Vec<_>) = (pods.iter().filter_map(Pod::of))
        .partition(|pod| owner.is_some_and(|owner| pod.meta.is_controlled_by(owner)));
    // The MPI Operator's Job keeps the pods that it has replaced.
    let age = |pod: &Arc<Pod>| (pod.meta.creation_timestamp, !pod.phase.is_terminal());
    seen.departed.extend(owner.iter().flat_map(|it| objects.departed_pods(it)).max_by_key(age));
    seen.pods.extend(own.into_iter().max_by_key(age));
    seen.leftovers.extend(left.iter().map(|pod| (Kind::POD, pod.meta.clone())));
    Ok(left)
}

fn advance<F: Framework>(
    job: &TrainingJob<F>,
    seen: Observed,
    input: &JobInput<F>,
) -> Decision<TrainingStatus> {
    let history = training::history(&job.meta, &seen.pods);
    let mut pods = pods_to_examine(&seen, &history, input.status, input.situation.is_for_user);
    if let Some(launcher) = training::false_start(job, &seen.pods) {
        // The workers explain the wait.
        pods.retain(|pod| pod.meta.uid != launcher.meta.uid);
    }
    let layout = Layout::of(&job.meta, &job.spec.0);
    let awaited = layout.roles.iter().find_map(|role| F::awaited(&layout, role));
    let ranks = awaited.map_or_else(Ranks::default, |rank| {
        let name = layout.host(rank);
        let peer = pods.iter().map(Arc::as_ref).find(|pod| pod.meta.name == name);
        Ranks { peer, wait_container: WAIT_CONTAINER, port: rank.role.port, ..Ranks::default() }
    });
    let has_ended = input.status.end().is_some();
    let is_resting = has_ended || job.spec.0.parts().1.suspend;
    let progress =
        if is_resting { outcome(input.status, &history) } else { wait(job, &seen, &history) };
    let edited: Vec<_> =
        training::ignored_edit(job, input.status, &seen, input.situation.now).into_iter().collect();
    let settings = &input.situation.settings.training;
    let stall_watch = training::stall_watch(job, input.status, &seen, &history, settings);
    let output = Watched::of(stall_watch.as_ref(), seen.output.as_ref());
    let is_collective = training::is_collective(job, &layout, settings);
    let lacks_pod = |it: &&BatchJob| {
        it.is_running() && !seen.pods.iter().any(|pod| pod.meta.is_controlled_by(&it.meta))
    };
    let evidence = Evidence {
        job_without_pods: seen.launcher_job.as_deref().filter(lacks_pod).filter(|_| !is_resting),
        pods: &pods,
        lost: &seen.lost,
        ranks: Some(Ranks { progress, output, is_collective, ..ranks }),
        restarts: history.recent_restarts.as_ref().filter(|_| !is_resting),
        ignored_edit: (!edited.is_empty()).then_some(IgnoredEdit { fields: &edited, has_ended }),
        ..input.evidence()
    };
    let decide =
        |seen: &Observed| input.decide(evidence, |cx| training::plan(job, input.status, seen, cx));
    let mut decision = decide(&seen);
    if decision.report.is_partial {
        decision = decide(&Observed { awaits_evidence: true, ..seen.clone() });
    }
    let status = &decision.plan.status;
    if !has_ended && status.end().is_some() && status.cause_of_failure().is_none() {
        // Diagnose the new status, so that the job's end and its cause are stored in the same
        // write.
        let history = training::history_after(&job.meta, &decision.plan);
        let ranks = Ranks { progress: outcome(status, &history), ..Ranks::default() };
        let finding = diagnose(&Evidence { ranks: Some(ranks), refusals: &[], ..input.evidence() })
            .findings
            .into_iter()
            .next();
        decision.plan.status.diagnosis = finding.map(|it| {
            it.into_diagnosis(input.status.diagnosis.as_ref(), input.situation.now.into())
        });
    }
    Decision { stall_watch, ..decision }
}

/// What an unfinished job is waiting for.
fn wait<'a, F: Framework>(
    job: &TrainingJob<F>,
    seen: &'a Observed,
    history: &History,
) -> Progress<'a> {
    match (history.goal_met_at, seen.queued_group(&job.meta.name)) {
        (Some(since), _) => Progress::Finishing(since),
        _ if seen.waits_for_leftovers() => Progress::Leftovers(&seen.leftovers),
        (_, Some(group)) => Progress::Queued(group),
        _ => Progress::Unremarkable,
    }
}

/// The outcome to diagnose for a job that has ended.
fn outcome<'a>(status: &'a TrainingStatus, history: &'a History) -> Progress<'a> {
    match (status.holding(Stage::Failed), &history.unfinished) {
        (Some(failed), _) if status.cause_of_failure().is_none() => {
            Progress::Failed(&failed.message)
        }
        (None, Some(unfinished)) if status.is(Stage::Succeeded) => {
            Progress::SucceededWithout(unfinished)
        }
        _ => Progress::Unremarkable,
    }
}

/// The pods that the rules examine: those of the current attempt, or after the job has failed, only
/// those that may have caused the failure.
fn pods_to_examine(
    seen: &Observed,
    history: &History,
    status: &TrainingStatus,
    is_for_user: bool,
) -> Vec<Arc<Pod>> {
    let current =
        seen.pods.iter().filter(|pod| pod.rank().is_some_and(|it| it.attempt == history.attempt));
    if status.end().is_none() {
        return current.cloned().collect();
    }
    let cause = status.cause_of_failure();
    // With a stored cause, examine the pods again only for a user, who is also shown the log.
    if !status.is(Stage::Failed) || (cause.is_some() && !is_for_user) {
        return Vec::new();
    }
    current.filter_map(|pod| suspect(pod, cause, status.completion_time)).collect()
}

/// Returns the pod if it may have caused the job's failure. A pod that ended after the job failed
/// cannot have.
fn suspect(pod: &Arc<Pod>, cause: Option<&Diagnosis>, failed_at: Option<Time>) -> Option<Arc<Pod>> {
    let ends = pod.containers.iter().filter_map(|it| it.state.terminated.as_ref()?.finished_at);
    let ended_first = ends.min().map(|end| failed_at.is_none_or(|failed_at| end <= failed_at));
    let is_blamed = cause.map(|cause| cause.names_pod(&pod.meta.name));
    if pod.rank().is_some_and(|place| place.is_stopped) {
        // Drop the kubelet's reason, which only says that the operator stopped the pod.
        let unexplained =
            || Arc::new(Pod { reason: "".into(), message: String::new(), ..Pod::clone(pod) });
        return (is_blamed? && ended_first?).then(unexplained);
    }
    (pod.is_dead() && is_blamed != Some(false) && ended_first != Some(false)).then(|| pod.clone())
}
