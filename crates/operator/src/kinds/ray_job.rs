use diagnose::{Evidence, RaySpec};
use model::kind::{Key, Kind};
use model::ray::dashboard::Reply;
use model::ray::job::{RayJob, RayJobSpec, SubmissionMode};
use model::ray::job_status::{RayJobStatus, Stage};
use model::ray::keys;
use model::view::BatchJob;
use model::workload::Stored;
use plan::ray::job::{self, Observed, ObservedCluster};
use plan::{Context, Plan};

use super::{Input, Workload, ray_cluster};
use crate::cache::{Blind, Feed, Reader};

type JobInput<'a> = Input<'a, RayJobStatus>;

impl Workload for RayJobSpec {
    fn decide(input: &JobInput, cache: &Reader) -> Option<Plan<RayJobStatus>> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return finalize(input, cache);
        }
        let job = match input.stored.validate::<Self>() {
            Ok(job) => job,
            Err(violations) => {
                let cx = input.diagnosed(&Evidence { violations: &violations, ..input.evidence() });
                return Some(job::reject(meta, input.status, &cx));
            }
        };
        match observe(&job, input, cache) {
            Ok(seen) => Some(job::plan(&job, input.status, &seen, &diagnosed(&job, &seen, input))),
            Err(Blind::NotYet) => None,
            Err(Blind::Unwatchable(kind)) => {
                let cx = input.diagnosed(&Evidence { unwatchable: Some(&kind), ..input.evidence() });
                Some(job::hold(input.status, &cx))
            }
        }
    }

    fn hold(status: &RayJobStatus, cx: &Context) -> Plan<RayJobStatus> {
        job::hold(status, cx)
    }

    fn state(status: &RayJobStatus) -> String {
        format!("{:?}", status.job_deployment_status)
    }
}

/// A cluster that cannot be seen does not hold up a deletion.
fn finalize(input: &JobInput, cache: &Reader) -> Option<Plan<RayJobStatus>> {
    let meta = &input.stored.meta;
    let cluster = observe_cluster(input, cache);
    if !meta.finalizers.iter().any(|name| name == keys::JOB_FINALIZER) || matches!(cluster, Err(Blind::NotYet)) {
        return None;
    }
    let seen = Observed { cluster: cluster.unwrap_or_default(), answer: input.answer.cloned(), ..Observed::default() };
    Some(job::finalize(meta, input.status, &seen))
}

fn observe(job: &RayJob, input: &JobInput, cache: &Reader) -> Result<Observed, Blind> {
    let is_ours =
        |cluster: &ObservedCluster| job.spec.own_cluster().is_none() || cluster.meta.is_controlled_by(&job.meta);
    let mut seen = Observed {
        cluster: observe_cluster(input, cache)?.filter(is_ours),
        services: cache.children(Feed::of(Kind::Service), Kind::RayJob, &job.meta)?,
        answer: input.answer.cloned(),
        ..Observed::default()
    };
    if job.spec.submission_mode == SubmissionMode::K8sJob {
        seen.submitter = cache.children::<BatchJob>(Feed::of(Kind::Job), Kind::RayJob, &job.meta)?.pop();
    }
    if let Some(submitter) = &seen.submitter {
        seen.submitter_pods = cache.children(Feed::SUBMITTER_PODS, Kind::Job, &submitter.meta)?;
    }
    Ok(seen)
}

fn cluster_key(input: &JobInput) -> Key {
    Key::new(Kind::RayCluster, &input.stored.meta.namespace, &input.status.ray_cluster_name)
}

fn observe_cluster(input: &JobInput, cache: &Reader) -> Result<Option<ObservedCluster>, Blind> {
    let Some(stored) = cache.get::<Stored>(&cluster_key(input))? else { return Ok(None) };
    let children = ray_cluster::observe(&stored.meta, false, cache)?;
    Ok(Some(ObservedCluster { meta: stored.meta.clone(), spec: stored.spec(), status: stored.status(), children }))
}

/// Once an attempt is over, only what keeps the operator from cleaning up still matters.
fn diagnosed<'a>(job: &RayJob, seen: &Observed, input: &JobInput<'a>) -> Context<'a> {
    let status = input.status;
    if !matches!(status.job_deployment_status, Stage::Initializing | Stage::Waiting | Stage::Running) {
        return input.diagnosed(&input.evidence());
    }
    let cluster_key = cluster_key(input);
    let outage = input.answer.zip(status.job_status_check_failure_start_time);
    input.diagnosed(&Evidence {
        ray: job.spec.own_cluster().map(|spec| RaySpec { path: "spec.rayClusterSpec", spec, meta: &job.meta }),
        missing: (seen.cluster.is_none() && job.spec.own_cluster().is_none()).then_some(&cluster_key),
        cluster: seen.cluster.as_ref().map(|cluster| (&*cluster.meta.name, &cluster.status)),
        ray_outage: outage.and_then(|(answer, since)| match &answer.reply {
            Reply::Unreachable(error) => Some((since, &answer.question.dashboard, &**error)),
            _ => None,
        }),
        ..input.evidence()
    })
}
