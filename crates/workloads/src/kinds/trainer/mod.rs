//! TrainJob, and the runtimes that it names.

mod runtime;
#[cfg(test)]
mod tests;

use diagnose::{Child, Evidence, Progress, Ranks};
use model::jobset::status::{self as set_status, JobSetStatus};
use model::kind::{Key, Kind};
use model::trainer::runtime::RuntimeSpec;
use model::trainer::spec::TrainJobSpec;
use model::trainer::status::{COMPLETE, FAILED, SUSPENDED, TrainJobStatus};
use model::trainer::{TrainJob, snapshot_name};
use model::workload::{Stored, Violation};
use plan::trainer::{self, Blueprint, Observed, Source};
use plan::{Context, Plan};
pub use runtime::Runtime;
use serde::Deserialize;

use crate::runs::{AttemptState, Members, Work};
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, Objects, Permission, Phase, Selector,
    Summary, Workload,
};

pub struct Job;

impl Workload for Job {
    fn children(&self) -> Vec<ChildKind> {
        vec![
            ChildKind::new(Kind::JOB_SET),
            ChildKind::never_deleted(Kind::CONFIG_MAP),
            ChildKind::SECRETS,
            ChildKind::never_deleted(Kind::VOLCANO_POD_GROUP),
            ChildKind::never_deleted(Kind::PLUGINS_POD_GROUP),
        ]
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let status: TrainJobStatus = stored.status();
        let phases =
            [(FAILED, Phase::Failed), (COMPLETE, Phase::Succeeded), (SUSPENDED, Phase::Suspended)];
        let current = phases.into_iter().find(|(it, _)| status.conditions.holds(it));
        let message = status.conditions.holding(FAILED).map(|it| it.message.clone());
        let phase = current.map_or(Phase::Active, |(_, phase)| phase);
        Summary { state: Job::state(&status), phase, message: message.unwrap_or_default() }
    }

    fn leaves_run(&self) -> bool {
        true
    }

    fn attempt(&self, members: &Members) -> AttemptState {
        let set = members.workloads().nth(1).map(|set| set.status::<JobSetStatus>());
        let ended_at =
            members.root.status::<TrainJobStatus>().end().map(|it| it.last_transition_time);
        let id = set.map(|set| set.restarts.to_string()).unwrap_or_default();
        AttemptState { id, work: Work::WithAllPods, ended_at }
    }

    /// To remove a job whose code was never uploaded.
    fn permissions(&self) -> Vec<Permission> {
        vec![Permission::on(Kind::TRAIN_JOB, &["delete"])]
    }

    fn selected(&self, stored: &Stored) -> Option<Key> {
        Some(stored.spec::<TrainJobSpec>()?.runtime_ref.key(&stored.meta.namespace))
    }

    /// Kueue exits if it finds the TrainJob CRD without the JobSet CRD.
    fn requires(&self) -> Option<Kind> {
        Some(Kind::JOB_SET)
    }
}

impl Controller for Job {
    type Spec = TrainJobSpec;

    fn decide(
        input: &Input<Self>,
        objects: &dyn Objects,
    ) -> Result<Decision<TrainJobStatus>, CacheError> {
        if input.stored.meta.is_terminating() {
            return Ok(input.hold(input.evidence()));
        }
        match input.stored.validate() {
            Ok(job) => advance(&job, input, objects),
            Err(violations) => {
                Ok(input.hold(Evidence { violations: &violations, ..input.evidence() }))
            }
        }
    }

    fn hold(status: &TrainJobStatus, cx: &Context) -> Plan<TrainJobStatus> {
        trainer::hold(status, cx)
    }

    fn state(status: &TrainJobStatus) -> String {
        let state = match status.end() {
            Some(end) => &end.r#type,
            None if status.conditions.holds(SUSPENDED) => "Suspended",
            None => set_status::progress(&status.jobs_status),
        };
        state.to_owned()
    }
}

fn advance(
    job: &TrainJob,
    input: &Input<Job>,
    objects: &dyn Objects,
) -> Result<Decision<TrainJobStatus>, CacheError> {
    let children =
        |kind| objects.children::<Stored>(Selector::of(kind), Kind::TRAIN_JOB, &job.meta);
    let of_kind = |kind| children(kind).map(|all| all.into_iter().map(move |child| (kind, child)));
    let job_set = children(Kind::JOB_SET)?.pop();
    let mut seen = Observed { job_set, others: of_kind(Kind::CONFIG_MAP)?.collect() };
    if input.status.end().is_some() {
        return Ok(decide(job, input, &seen, &Source::None, input.evidence()));
    }
    let key = job.spec.runtime_ref.key(&job.meta.namespace);
    let snapshot = seen.find(Kind::CONFIG_MAP, &snapshot_name(&job.meta));
    let snapshot = snapshot.map(|it| it.runtime.clone().unwrap_or_default());
    let live = if snapshot.is_none() { objects.get::<Stored>(&key)? } else { None };
    let runtime = match (&snapshot, &live) {
        (Some(yaml), _) => {
            text::yaml::mapping(yaml).map(|mut it| it.remove("spec").unwrap_or_default())
        }
        (None, Some(live)) => Ok(live.spec_json()),
        (None, None) => {
            // A JobSet that runs needs nothing more of the runtime.
            let is_needed =
                seen.job_set.as_ref().is_none_or(|it| it.spec_json()["suspend"] == true);
            let missing = is_needed.then_some(&key);
            return Ok(decide(
                job,
                input,
                &seen,
                &Source::None,
                Evidence { missing, ..input.evidence() },
            ));
        }
    };
    let runtime = runtime.and_then(|it| RuntimeSpec::deserialize(it).map_err(|it| it.to_string()));
    let blueprint = match &runtime {
        Ok(runtime) => Blueprint::new(job, runtime, input.situation.settings),
        Err(error) => Err(Violation::new(
            "spec.runtimeRef",
            format!("names a runtime that cannot be read: {error}"),
            "Correct the runtime, and create the job again.",
        )),
    };
    // Only a runtime that works is copied, so a correction of the runtime takes effect.
    let (source, violations) = match (blueprint, &live) {
        (Err(violation), _) => (Source::None, vec![violation]),
        (Ok(_), Some(live)) => (Source::Runtime(key, live), Vec::new()),
        (Ok(blueprint), None) => {
            for kind in blueprint.other_kinds() {
                seen.others.extend(of_kind(kind)?);
            }
            (Source::Snapshot(blueprint), Vec::new())
        }
    };
    Ok(decide(job, input, &seen, &source, Evidence { violations: &violations, ..input.evidence() }))
}

fn decide(
    job: &TrainJob,
    input: &Input<Job>,
    seen: &Observed,
    source: &Source,
    evidence: Evidence,
) -> Decision<TrainJobStatus> {
    let set: JobSetStatus = seen.job_set.as_ref().map(|it| it.status()).unwrap_or_default();
    let diagnosis = set.diagnosis.as_ref();
    let child = Child { kind: Kind::JOB_SET, name: &job.meta.name, diagnosis, reason: "" };
    // JobSet's own controller writes no diagnosis.
    let failed = input.status.conditions.holding(FAILED).filter(|_| diagnosis.is_none());
    let progress = failed.map_or(Progress::Unremarkable, |it| Progress::Failed(&it.message));
    let ranks = failed.map(|_| Ranks { progress, ..Ranks::default() });
    let evidence = Evidence { child: Some(child), ranks, ..evidence };
    input.decide(evidence, |cx| trainer::plan(job, input.status, seen, source, cx))
}
