//! Plans a TrainJob: copies its runtime, creates its JobSet, and reports the JobSet's status.

mod blueprint;
mod flux;
mod frameworks;
mod gang;
mod mpi;
mod reporting;
mod torchtune;

use std::sync::Arc;

pub use blueprint::Blueprint;
use model::annotations::cancellation;
use model::jobset::revision::SCHEDULING_FIELDS;
use model::jobset::status::{self as set_status, JobSetStatus};
use model::kind::{Key, Kind};
use model::template::TemplateMeta;
use model::trainer::status::{COMPLETE, FAILED, SUSPENDED, TrainJobStatus};
use model::trainer::{TTL, TrainJob, snapshot_name};
use model::training::revision::normal_digest;
use model::training::status::is_cause;
use model::workload::Stored;
pub use reporting::StatusServer;
use serde_json::{Value, json};

use crate::{Child, Context, Patch, Plan, Target};

const JOB_SET: &str = "JobSet";
const CANCELLED: &str = "Cancelled";

/// A TrainJob's children.
#[derive(Default)]
pub struct Observed {
    pub job_set: Option<Arc<Stored>>,
    pub others: Vec<(Kind, Arc<Stored>)>,
}

/// What the JobSet is made from.
pub enum Source<'a> {
    /// The runtime itself, which has yet to be copied.
    Runtime(Key, &'a Stored),
    Snapshot(Blueprint<'a>),
    /// The runtime is missing or invalid, or the job has ended.
    None,
}

impl Observed {
    pub fn find(&self, kind: Kind, name: &str) -> Option<&Stored> {
        let mut others = self.others.iter();
        others.find(|(it, child)| *it == kind && child.meta.name == name).map(|(_, it)| &**it)
    }
}

pub fn plan(
    job: &TrainJob,
    status: &TrainJobStatus,
    seen: &Observed,
    source: &Source,
    cx: &Context,
) -> Plan<TrainJobStatus> {
    let mut plan = hold(status, cx);
    if let Some(set) = &seen.job_set {
        follow(&set.status(), &mut plan, cx);
    }
    if let Some(how) = cancellation(&job.meta).filter(|_| plan.status.end().is_none()) {
        plan.status.conditions.set(
            FAILED,
            true,
            CANCELLED,
            &format!("The TrainJob {how}."),
            cx.time(),
        );
    }
    if plan.status.end().is_none() {
        report_suspension(job, &mut plan, cx);
        enforce_deadline(job, &mut plan, cx);
    }
    match (plan.status.end(), source) {
        (Some(end), _) if end.reason == "DeadlineExceeded" || end.reason == CANCELLED => {
            let set = seen.job_set.iter().map(|set| &set.meta);
            plan.delete(Kind::JOB_SET, JOB_SET, set, "the TrainJob has ended");
        }
        (Some(end), _) => {
            let ended_at = end.last_transition_time;
            let set = seen.job_set.as_ref().map(|set| &set.meta);
            let ttl = set.and_then(|set| set.annotation(TTL)?.parse::<i32>().ok());
            if ttl.is_some_and(|ttl| plan.is_due(ended_at.plus_seconds(ttl), cx.now)) {
                plan.delete(Kind::JOB_SET, JOB_SET, set, "ttlSecondsAfterFinished has passed");
            }
        }
        (None, Source::Runtime(key, runtime)) => plan.create(snapshot(job, key, runtime)),
        (None, Source::Snapshot(blueprint)) => create_children(blueprint, seen, &mut plan, cx),
        (None, Source::None) => {}
    }
    if let Some(set) = seen.job_set.as_ref().filter(|_| plan.status.end().is_none()) {
        update(job, set, source, &mut plan);
    }
    plan
}

/// Changes only the diagnosis. The cause of a failure outlives the JobSet.
pub fn hold(status: &TrainJobStatus, cx: &Context) -> Plan<TrainJobStatus> {
    let cause = status.end().and(status.diagnosis.clone()).filter(is_cause);
    Plan::new(TrainJobStatus { diagnosis: cause.or(cx.diagnosis.clone()), ..status.clone() })
}

fn follow(set: &JobSetStatus, plan: &mut Plan<TrainJobStatus>, cx: &Context) {
    plan.status.jobs_status.clone_from(&set.replicated_jobs_status);
    if let Some(end) = set.end().filter(|_| plan.status.end().is_none()) {
        let r#type = if end.r#type == set_status::FAILED { FAILED } else { COMPLETE };
        plan.status.conditions.set(r#type, true, &end.reason, &end.message, cx.time());
    }
}

fn report_suspension(job: &TrainJob, plan: &mut Plan<TrainJobStatus>, cx: &Context) {
    let (reason, message) = match job.spec.suspend {
        true => ("Suspended", "TrainJob is suspended"),
        false => ("Resumed", "TrainJob is resumed"),
    };
    if plan.status.conditions.holds(SUSPENDED) != job.spec.suspend {
        plan.status.conditions.set(SUSPENDED, job.spec.suspend, reason, message, cx.time());
    }
}

fn enforce_deadline(job: &TrainJob, plan: &mut Plan<TrainJobStatus>, cx: &Context) {
    let Some(seconds) = job.spec.active_deadline_seconds.filter(|_| !job.spec.suspend) else {
        return;
    };
    let resumed_at = plan.status.conditions.get(SUSPENDED).map(|it| it.last_transition_time);
    if plan.is_due(resumed_at.unwrap_or(job.meta.creation_timestamp).plus_seconds(seconds), cx.now)
    {
        let (reason, message) = ("DeadlineExceeded", "TrainJob exceeded its active deadline");
        plan.status.conditions.set(FAILED, true, reason, message, cx.time());
        plan.warn(reason, message);
    }
}

/// The upstream controller reads this too. JSON is valid YAML.
fn snapshot(job: &TrainJob, key: &Key, runtime: &Stored) -> Child {
    let copy = json!({
        "apiVersion": key.kind.api_version(),
        "kind": key.kind.name(),
        "metadata": {"name": key.name},
        "spec": runtime.spec_json(),
    });
    let metadata = TemplateMeta { name: snapshot_name(&job.meta), ..TemplateMeta::default() };
    let data = json!({"data": {"runtime": copy.to_string()}});
    Child::without_spec(job, Kind::CONFIG_MAP, "RuntimeSnapshot", metadata, data)
}

fn create_children(
    blueprint: &Blueprint,
    seen: &Observed,
    plan: &mut Plan<TrainJobStatus>,
    cx: &Context,
) {
    let is_missing = |child: &Child| seen.find(child.kind, &child.name).is_none();
    let needed = mpi::children(blueprint).into_iter().chain(flux::secret(blueprint));
    needed.filter(is_missing).for_each(|child| plan.create(child));
    if let Some(server) = &cx.settings.training.status_server {
        let config = reporting::config(blueprint.job, server);
        let live = seen.find(config.kind, &config.name);
        plan.create_or_update(config, live.map(|live| &live.meta));
    }
    if gang::reconcile(blueprint, seen, plan) && seen.job_set.is_none() {
        let (job, metadata) = (blueprint.job, blueprint.metadata.clone());
        plan.create(Child::new(job, Kind::JOB_SET, JOB_SET, metadata, blueprint.job_set_spec()));
    }
}

/// Passes on the suspension, and the placement that a queue has set meanwhile. JobSet's own
/// webhook, if there is one, refuses any other change.
fn update(job: &TrainJob, set: &Stored, source: &Source, plan: &mut Plan<TrainJobStatus>) {
    let live = set.spec_json();
    let is_suspended = live["suspend"] == true;
    let mut patch = Patch::new();
    match source {
        Source::Snapshot(blueprint) if is_suspended => {
            let wanted = blueprint.job_set_spec();
            for position in 0..blueprint.jobs.len() {
                for field in SCHEDULING_FIELDS {
                    let path = format!("/replicatedJobs/{position}/template/spec/template{field}");
                    let at = |spec: &Value| spec.pointer(&path).cloned().unwrap_or_default();
                    if normal_digest(at(&live)) != normal_digest(at(&wanted)) {
                        patch.push((format!("/spec{path}"), at(&wanted)));
                    }
                }
            }
        }
        // Without its placement, a job must not resume.
        _ if is_suspended => return,
        _ => {}
    }
    if is_suspended != job.spec.suspend {
        patch.push(("/spec/suspend".to_owned(), json!(job.spec.suspend)));
    }
    if !patch.is_empty() {
        plan.patch(Target::new(Kind::JOB_SET, JOB_SET, &set.meta), patch);
    }
}
