use diagnose::{Attempt, Evidence, IgnoredEdit, JobEvidence, RayEvidence};
use model::disruption::LostPod;
use model::kind::{Key, Kind};
use model::object::View;
use model::ray::dashboard::Reply;
use model::ray::job::{RayJob, RayJobSpec, SubmissionMode};
use model::ray::job_status::{JobStatus, RayJobStatus, Stage, without_logs};
use model::ray::keys;
use model::view::{BatchJob, Pod};
use model::workload::Stored;
use plan::gang::Scheduler;
use plan::ray::job::{self, Observed, ObservedCluster};
use plan::{Context, Plan};

use super::{PODS, cluster, driver_log};
use crate::runs::{AttemptState, Members, Work};
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, LogOrigin, LogSource, Objects, Permission,
    Phase, Selector, Snapshot, StackSource, Summary, Workload,
};

const SUBMITTER_PODS: Selector =
    Selector { kind: Kind::POD, labels: "ray.io/originated-from-crd=RayJob" };

type JobInput<'a> = Input<'a, Job>;

pub struct Job;

impl Workload for Job {
    fn children(&self) -> Vec<ChildKind> {
        let own = [Kind::RAY_CLUSTER, Kind::SERVICE, Kind::JOB].map(ChildKind::new);
        [&own[..], &ChildKind::POD_GROUPS].concat()
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let status: RayJobStatus = stored.status();
        let stage = &status.job_deployment_status;
        let phase = match stage {
            Stage::Retrying => Phase::Restarting,
            Stage::Suspending | Stage::Suspended => Phase::Suspended,
            Stage::Complete if status.job_status == JobStatus::Stopped => Phase::Cancelled,
            Stage::Complete => Phase::Succeeded,
            Stage::Failed => Phase::Failed,
            Stage::ValidationFailed => Phase::Rejected,
            _ => Phase::Active,
        };
        let message = match stage {
            Stage::Complete if phase == Phase::Cancelled => "the job was stopped in Ray".to_owned(),
            Stage::Running | Stage::Suspended | Stage::Complete => String::new(),
            _ => without_logs(&status.message, &stored.spec().unwrap_or_default()),
        };
        Summary { state: Job::state(&status), phase, message }
    }

    fn leaves_run(&self) -> bool {
        true
    }

    fn attempt(&self, members: &Members) -> AttemptState {
        let status: RayJobStatus = members.root.status();
        let is_over = matches!(status.job_deployment_status, Stage::Retrying | Stage::Suspending);
        // If Ray could not be asked, only the submitter has seen the job run.
        let submitters = members.pods.iter().filter(|it| it.ray().node_type.is_none());
        let submitted_at = submitters.filter_map(|it| it.first_started_at).min();
        let has_run = status.job_status == JobStatus::Succeeded;
        let started_at = status.ray_job_info.start_time.or(submitted_at.filter(|_| has_run));
        // A job on an existing cluster keeps that cluster's name in every attempt.
        let began_at =
            status.start_time.filter(|_| !status.ray_cluster_name.is_empty() && !is_over);
        AttemptState {
            id: began_at.map(|time| time.to_string()).unwrap_or_default(),
            work: Work::Since(started_at.filter(|_| status.job_status != JobStatus::Pending)),
            ended_at: status.end_time,
        }
    }

    fn driver_logs(&self, stored: &Stored, snapshot: &Snapshot) -> Option<Vec<LogOrigin>> {
        let sources = [driver_log::in_ray(stored, snapshot), driver_log::find(stored, snapshot)];
        Some(sources.into_iter().flatten().map(|source| source.origin).collect())
    }

    /// A deletion rule may delete the job itself.
    fn permissions(&self) -> Vec<Permission> {
        vec![Permission::on(Kind::RAY_JOB, &["patch", "delete"])]
    }

    fn logs(&self, stored: &Stored, snapshot: &Snapshot) -> Vec<LogSource> {
        Vec::from_iter(driver_log::find(stored, snapshot))
    }

    fn stacks(&self, stored: &Stored, snapshot: &Snapshot) -> StackSource {
        let status: RayJobStatus = stored.status();
        let cluster = Key::new(Kind::RAY_CLUSTER, &stored.meta.namespace, &status.ray_cluster_name);
        match StackSource::of(&cluster, snapshot) {
            StackSource::Ray { head, .. } if !status.job_id.is_empty() => {
                StackSource::Ray { head, job: Some(status.job_id) }
            }
            _ => StackSource::Pods(Vec::new()),
        }
    }

    fn selected(&self, stored: &Stored) -> Option<Key> {
        Some(Key::new(
            Kind::RAY_CLUSTER,
            &stored.meta.namespace,
            stored.spec::<RayJobSpec>()?.selected_cluster()?,
        ))
    }

    fn requires(&self) -> Option<Kind> {
        Some(Kind::RAY_CLUSTER)
    }
}

impl Controller for Job {
    type Spec = RayJobSpec;

    fn decide(
        input: &JobInput,
        objects: &dyn Objects,
    ) -> Result<Decision<RayJobStatus>, CacheError> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return finalize(input, objects);
        }
        let valid = input.validate(|job| input.situation.settings.ray.gates.check_job(job));
        let job = match valid.and_then(|job| {
            job::conflicting_edit(&job, input.status).map_or(Ok(job), |it| Err(vec![it]))
        }) {
            Ok(job) => job,
            Err(violations) => {
                let evidence = Evidence { violations: &violations, ..input.evidence() };
                return Ok(input.decide(evidence, |cx| job::reject(meta, input.status, cx)));
            }
        };
        Ok(advance(&job, &observe(&job, input, objects)?, input))
    }

    fn hold(status: &RayJobStatus, cx: &Context) -> Plan<RayJobStatus> {
        job::hold(status, cx)
    }

    fn manifest_evidence<'a>(
        job: &'a RayJob,
        status: &'a RayJobStatus,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        let cluster = RayEvidence::of_cluster("spec.rayClusterSpec", job.spec.own_cluster());
        Evidence {
            ray: RayEvidence { job: Some(JobEvidence::of(&job.spec, status)), ..cluster },
            ..evidence
        }
    }

    fn state(status: &RayJobStatus) -> String {
        format!("{:?}", status.job_deployment_status)
    }
}

/// Plans for a job that is being deleted. An unwatchable RayCluster kind does not block deletion.
fn finalize(input: &JobInput, objects: &dyn Objects) -> Result<Decision<RayJobStatus>, CacheError> {
    let meta = &input.stored.meta;
    if !meta.finalizers.iter().any(|name| name == keys::JOB_FINALIZER) {
        return Ok(input.hold(input.evidence()));
    }
    let cluster = match observe_cluster(input, objects) {
        Err(CacheError::NotSynced) => return Err(CacheError::NotSynced),
        cluster => cluster.unwrap_or_default(),
    };
    let seen = Observed {
        cluster,
        answer: input.situation.answers.last().cloned(),
        ..Observed::default()
    };
    Ok(input.decide(input.evidence(), |_| job::finalize(meta, input.status, &seen)))
}

fn observe(job: &RayJob, input: &JobInput, objects: &dyn Objects) -> Result<Observed, CacheError> {
    let is_ours = |cluster: &ObservedCluster| {
        job.spec.own_cluster().is_none() || cluster.meta.is_controlled_by(&job.meta)
    };
    let mut seen = Observed {
        cluster: observe_cluster(input, objects)?.filter(is_ours),
        own_clusters: objects.children(
            Selector::of(Kind::RAY_CLUSTER),
            Kind::RAY_JOB,
            &job.meta,
        )?,
        services: objects.children(Selector::of(Kind::SERVICE), Kind::RAY_JOB, &job.meta)?,
        answer: input.situation.answers.last().cloned(),
        ..Observed::default()
    };
    if input.situation.settings.ray.scheduler == Some(Scheduler::Volcano) {
        seen.pod_group = objects
            .children(Selector::of(Kind::VOLCANO_POD_GROUP), Kind::RAY_JOB, &job.meta)?
            .pop();
    }
    if job.spec.submission_mode == SubmissionMode::K8sJob {
        seen.submitter =
            objects.children::<BatchJob>(Selector::of(Kind::JOB), Kind::RAY_JOB, &job.meta)?.pop();
    }
    if let Some(submitter) = &seen.submitter {
        seen.submitter_pods = objects.children(SUBMITTER_PODS, Kind::JOB, &submitter.meta)?;
        // A submitter only follows the job, so a second one does no harm.
        seen.lost = input.lost_pods(&seen.submitter_pods);
        seen.lost.iter_mut().for_each(LostPod::fence);
    }
    let is_tearing_down =
        matches!(input.status.job_deployment_status, Stage::Suspending | Stage::Retrying);
    if is_tearing_down && seen.cluster.is_none() && job.spec.own_cluster().is_some() {
        let pods = objects.controlled_by(PODS, &cluster_key(input))?;
        let pods: Vec<_> = pods.iter().filter_map(Pod::of).collect();
        let lost = input.lost_pods(&pods);
        seen.old_cluster =
            plan::ray::cluster::Observed { pods, ..Default::default() }.with_lost(lost);
    }
    Ok(seen)
}

fn cluster_key(input: &JobInput) -> Key {
    Key::new(Kind::RAY_CLUSTER, &input.stored.meta.namespace, &input.status.ray_cluster_name)
}

fn observe_cluster(
    input: &JobInput,
    objects: &dyn Objects,
) -> Result<Option<ObservedCluster>, CacheError> {
    let Some(stored) = objects.get::<Stored>(&cluster_key(input))? else { return Ok(None) };
    let children = cluster::observe(&stored.meta, false, objects)?;
    let lost = input.lost_pods(&children.pods);
    Ok(Some(ObservedCluster {
        meta: stored.meta.clone(),
        spec: stored.spec(),
        status: stored.status(),
        children: children.with_lost(lost),
    }))
}

fn advance(job: &RayJob, seen: &Observed, input: &JobInput) -> Decision<RayJobStatus> {
    let (cluster_key, dashboard) =
        (cluster_key(input), seen.cluster.as_ref().and_then(job::dashboard));
    let attempt = Attempt {
        cluster_key: &cluster_key,
        cluster: seen.cluster.as_ref().map(|cluster| &cluster.status),
        head: seen.cluster.as_ref().and_then(|cluster| cluster.children.head()),
        dashboard: dashboard.as_ref(),
        submitter: seen.submitter.as_deref(),
        submitter_pods: &seen.submitter_pods,
        ray_error: input.situation.answers.last().and_then(|answer| match &answer.reply {
            Reply::Unreachable(error) => Some(&**error),
            _ => None,
        }),
    };
    let lost = seen.lost.iter().chain(&*seen.old_cluster.lost).cloned().collect();
    let decide = |status: &RayJobStatus| {
        let (restarts, fields) =
            (job::restarts(&job.meta, status), job::ignored_edit(job, status, seen));
        let edit =
            IgnoredEdit { fields: &fields, has_ended: status.job_deployment_status.is_final() };
        let ignored_edit = (!fields.is_empty()).then_some(edit);
        let evidence =
            Evidence { restarts: restarts.as_ref(), lost: &lost, ignored_edit, ..input.evidence() };
        input.decide(evidence.with_attempt(&job.spec, status, attempt), |cx| {
            job::plan(job, status, seen, cx)
        })
    };
    let mut decision = decide(input.status);
    // Diagnose the new status, so that `Failed` and its cause are stored in the same write.
    let stages = [input.status, &decision.plan.status].map(|status| &status.job_deployment_status);
    if *stages[0] != Stage::Failed && *stages[1] == Stage::Failed {
        decision.plan.status.diagnosis = decide(&decision.plan.status).plan.status.diagnosis;
    }
    decision
}
