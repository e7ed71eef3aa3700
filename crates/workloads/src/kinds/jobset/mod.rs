//! JobSet.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use diagnose::{Evidence, IgnoredEdit, Progress, Ranks, Watched, diagnose};
use model::jobset::spec::JobSetSpec;
use model::jobset::status::{self, JobSetStatus};
use model::jobset::{JobSet, claim_name, keys};
use model::kind::{Key, Kind};
use model::object::View;
use model::restarts::Restarts;
use model::stall::{Output, Watch};
use model::view::{BatchJob, Pod};
use model::workload::Stored;
use plan::jobset::{self, Attempt, Observed};
use plan::{Context, Plan};

use crate::runs::{AttemptState, Members, Work};
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, Objects, Permission, Phase, Selector,
    Summary, Workload,
};

/// By the label that the upstream controller also sets.
const JOBS: Selector = Selector { kind: Kind::JOB, labels: keys::NAME };
const PODS: Selector = Selector { kind: Kind::POD, labels: keys::NAME };

pub struct Set;

impl Workload for Set {
    fn children(&self) -> Vec<ChildKind> {
        vec![
            ChildKind::selected_by(JOBS),
            ChildKind::selected_by(PODS).with_verbs(&["get", "list", "watch", "patch", "delete"]),
            ChildKind::never_deleted(Kind::SERVICE),
            ChildKind::never_deleted(Kind::PERSISTENT_VOLUME_CLAIM),
        ]
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let status: JobSetStatus = stored.status();
        let phases = [
            (status::FAILED, Phase::Failed),
            (status::COMPLETED, Phase::Succeeded),
            (status::SUSPENDED, Phase::Suspended),
            (status::RESTARTING, Phase::Restarting),
        ];
        let current = phases
            .into_iter()
            .find_map(|(it, phase)| Some((status.conditions.holding(it)?, phase)));
        let phase = current.map_or(Phase::Active, |(_, phase)| phase);
        let trouble = current.filter(|_| matches!(phase, Phase::Failed | Phase::Restarting));
        let message = trouble.map(|(condition, _)| condition.message.clone()).unwrap_or_default();
        Summary { state: Set::state(&status), phase, message }
    }

    fn leaves_run(&self) -> bool {
        true
    }

    fn attempt(&self, members: &Members) -> AttemptState {
        let status: JobSetStatus = members.root.status();
        let ended_at = status.end().map(|end| end.last_transition_time);
        AttemptState { id: status.restarts.to_string(), work: Work::WithAllPods, ended_at }
    }

    fn permissions(&self) -> Vec<Permission> {
        vec![
            // `ttlSecondsAfterFinished` deletes the JobSet itself.
            Permission::on(Kind::JOB_SET, &["patch", "delete"]),
            // To clear the start time of a Job that resumes on other nodes.
            Permission::on_subresource(Kind::JOB, "status", &["patch"]),
            // To fail a pod on a lost node.
            Permission::on_subresource(Kind::POD, "status", &["patch"]),
        ]
    }
}

impl Controller for Set {
    type Spec = JobSetSpec;

    fn decide(
        input: &Input<Self>,
        objects: &dyn Objects,
    ) -> Result<Decision<JobSetStatus>, CacheError> {
        if input.stored.meta.is_terminating() {
            return Ok(input.hold(input.evidence()));
        }
        match input.stored.validate() {
            Ok(set) => Ok(advance(&set, &observe(&set, input, objects)?, input)),
            Err(violations) => {
                Ok(input.hold(Evidence { violations: &violations, ..input.evidence() }))
            }
        }
    }

    fn hold(status: &JobSetStatus, cx: &Context) -> Plan<JobSetStatus> {
        jobset::hold(status, cx)
    }

    fn manifest_evidence<'a>(
        _: &'a JobSet,
        _: &'a JobSetStatus,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        Evidence { ranks: Some(Ranks::default()), ..evidence }
    }

    fn state(status: &JobSetStatus) -> String {
        let state = match status.end() {
            Some(end) => &end.r#type,
            None if status.conditions.holds(status::SUSPENDED) => "Suspended",
            None if status.conditions.holds(status::RESTARTING) => "Restarting",
            None => status::progress(&status.replicated_jobs_status),
        };
        state.to_owned()
    }
}

fn observe(
    set: &JobSet,
    input: &Input<Set>,
    objects: &dyn Objects,
) -> Result<Observed, CacheError> {
    let (meta, mut seen) = (&set.meta, Observed::default());
    let key = |kind, name: &str| Key::new(kind, &meta.namespace, name);
    for job in objects.controlled_by(JOBS, &meta.key(Kind::JOB_SET))? {
        match job.meta().is_controlled_by(meta) {
            true => seen.jobs.extend(BatchJob::of(&job)),
            false => seen.leftovers.push((Kind::JOB, job.meta().clone())),
        }
    }
    for replica in set.spec.replicas() {
        let pods = objects.controlled_by(PODS, &key(Kind::JOB, &replica.job_name(meta)))?;
        seen.pods.extend(pods.iter().filter_map(Pod::of).filter(|it| it.is_in_job_set(&meta.name)));
    }
    seen.departed = seen.jobs.iter().flat_map(|job| objects.departed_pods(&job.meta)).collect();
    seen.has_service = objects.find(&key(Kind::SERVICE, set.spec.subdomain(meta)))?.is_some();
    for template in set.spec.volume_claim_policies.iter().flat_map(|policy| &policy.templates) {
        let name = claim_name(&template.metadata.name, meta);
        let claim = objects.get::<Stored>(&key(Kind::PERSISTENT_VOLUME_CLAIM, &name))?;
        if claim.is_some_and(|it| {
            !it.meta.is_terminating()
                && (it.meta.controller.is_none() || it.meta.is_controlled_by(meta))
        }) {
            seen.claims.insert(name);
        }
    }
    seen.lost = input.lost_pods(&seen.pods);
    jobset::fence(set, input.status, &mut seen);
    seen.output = input.current_output(&seen.pods, &seen.lost);
    Ok(seen)
}

fn advance(set: &JobSet, seen: &Observed, input: &Input<Set>) -> Decision<JobSetStatus> {
    let (status, attempt) = (input.status, Attempt::new(set, input.status, seen));
    let has_ended = status.end().is_some();
    let is_running = !has_ended && !set.spec.suspend;
    let pods = pods_to_examine(&attempt, status, input.situation.is_for_user);
    let is_training = is_running && seen.lost.is_empty() && attempt.stragglers.is_empty();
    let stall_watch = is_training.then(|| stall_watch(set, &pods, input)).flatten();
    let progress = match &*seen.leftovers {
        [] => outcome(status),
        leftovers => Progress::Leftovers(leftovers),
    };
    let output = Watched::of(stall_watch.as_ref(), seen.output.as_ref());
    let (restarts, edited) = (Restarts::of(&set.meta), attempt.ignored_edits());
    let evidence = Evidence {
        pods: &pods,
        lost: &seen.lost,
        ranks: Some(Ranks { progress, output, ..Ranks::default() }),
        restarts: restarts.as_ref().filter(|_| is_running),
        ignored_edit: (!edited.is_empty()).then_some(IgnoredEdit { fields: &edited, has_ended }),
        job_without_pods: attempt.job_without_pods().filter(|_| is_running),
        ..input.evidence()
    };
    let decide = |seen: &Observed| input.decide(evidence, |cx| jobset::plan(set, status, seen, cx));
    let mut decision = decide(seen);
    if decision.report.is_partial {
        decision = decide(&Observed { awaits_evidence: true, ..seen.clone() });
    }
    let planned = &decision.plan.status;
    if !has_ended && planned.end().is_some() && planned.cause().is_none() {
        // Store the JobSet's end and its diagnosis in the same write.
        let ranks = Some(Ranks { progress: outcome(planned), ..Ranks::default() });
        let report = diagnose(&Evidence { ranks, refusals: &[], ..input.evidence() });
        let (stored, now) = (status.diagnosis.as_ref(), input.situation.now.into());
        decision.plan.status.diagnosis =
            report.findings.into_iter().next().map(|it| it.into_diagnosis(stored, now));
    }
    Decision { stall_watch, ..decision }
}

fn stall_watch(set: &JobSet, pods: &[Arc<Pod>], input: &Input<Set>) -> Option<Watch> {
    let watch = Watch::of(&set.meta, pods, input.situation.settings.training.stall_timeout)?;
    let learnt = input.situation.output.map_or(0, |it: &Output| it.longest_pause);
    Some(Watch { longest_pause: learnt, ..watch })
}

fn outcome(status: &JobSetStatus) -> Progress<'_> {
    let unexplained =
        status.conditions.holding(status::FAILED).filter(|_| status.cause().is_none());
    unexplained.map_or(Progress::Unremarkable, |failed| Progress::Failed(&failed.message))
}

/// Leaves out the failed pods that their Job has replaced. After the JobSet's failure, only a user
/// is shown the pod that caused it.
fn pods_to_examine(attempt: &Attempt, status: &JobSetStatus, is_for_user: bool) -> Vec<Arc<Pod>> {
    if status.end().is_some() {
        let cause = status.cause().filter(|_| is_for_user);
        let is_blamed = |pod: &&Arc<Pod>| cause.is_some_and(|it| it.names_pod(&pod.meta.name));
        return attempt.pods().filter(is_blamed).cloned().collect();
    }
    let unfinished = attempt.members().filter(|member| !member.job.is_complete());
    let current = unfinished.flat_map(|member| {
        // A failed pod explains the wait for its successor, until that runs.
        let successors = member.pods.iter().filter(|pod| pod.has_run());
        let mut newest = BTreeMap::new();
        for pod in successors {
            let created = newest.entry(pod.job_set_index()).or_default();
            *created = pod.meta.creation_timestamp.max(*created);
        }
        member.pods.iter().filter(move |pod| {
            let last = newest.get(&pod.job_set_index());
            !pod.phase.is_terminal() || last.is_none_or(|it| *it <= pod.meta.creation_timestamp)
        })
    });
    // These hold up a restart.
    let stopping = attempt.stragglers.iter().filter(|pod| pod.meta.is_terminating());
    current.chain(stopping).map(|pod| Arc::clone(pod)).collect()
}
