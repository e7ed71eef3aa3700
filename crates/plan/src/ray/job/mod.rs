//! The RayJob planner: a state machine over `status.jobDeploymentStatus`, one step per reconcile.
//!
//! ```text
//! (new) → Initializing → [Waiting] → Running → Complete | Failed
//!   ↑          └────────────┴───────────┤
//!   ├──────────────── Retrying ←────────┤
//!   └── Suspended ← Suspending ←────────┘
//! ```

mod children;
mod cleanup;
mod clearance;
mod deadlines;
mod disruptions;
mod edits;
mod ending;
mod gang;
mod head;
mod rejection;
mod running;
mod starting;
mod submitter;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use edits::{conflict as conflicting_edit, ignored as ignored_edit};
pub use head::dashboard;
use model::disruption::LostPods;
use model::meta::Meta;
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::dashboard::{Answer, Call, Request};
use model::ray::job::{RayJob, SPEC_DIGESTS};
use model::ray::job_status::{JobStatus, RayJobStatus, Stage};
use model::ray::keys;
use model::restarts::Restarts;
use model::view::{BatchJob, Pod, Service};
use model::workload::Stored;
pub use rejection::reject;

use crate::{Context, Plan};

type JobPlan = Plan<RayJobStatus>;

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// The cluster that `status.rayClusterName` names.
    pub cluster: Option<ObservedCluster>,
    /// Every cluster that the job controls, from any attempt.
    pub own_clusters: Vec<Arc<Stored>>,
    pub submitter: Option<Arc<BatchJob>>,
    pub submitter_pods: Vec<Arc<Pod>>,
    /// The submitter's pods on lost nodes.
    pub lost: LostPods,
    /// While an attempt is torn down: the pods that are left of its cluster.
    pub old_cluster: super::cluster::Observed,
    pub services: Vec<Arc<Service>>,
    pub pod_group: Option<Arc<Stored>>,
    /// Ray's answer to the latest call.
    pub answer: Option<Answer>,
}

#[derive(Clone, Debug)]
pub struct ObservedCluster {
    pub meta: Meta,
    /// `None` if the spec does not decode.
    pub spec: Option<RayClusterSpec>,
    pub status: RayClusterStatus,
    pub children: super::cluster::Observed,
}

/// One reconcile of one job. The methods for each stage are in the submodules.
struct Planner<'a> {
    job: &'a RayJob,
    seen: &'a Observed,
    cx: &'a Context<'a>,
    plan: JobPlan,
}

pub fn plan(job: &RayJob, stored: &RayJobStatus, seen: &Observed, cx: &Context) -> JobPlan {
    if rejection::is_rejected(stored) {
        return rejection::reconsider(&job.meta, stored, cx);
    }
    let mut planner = Planner { job, seen, cx, plan: Plan::new(without_diagnosis(stored)) };
    planner.plan.status.observed_generation = job.meta.generation;
    // Flyte removes the finalizers of a finished job, and the operator must not add ours back.
    if !stored.job_deployment_status.is_final() {
        planner.plan.set_finalizer(&job.meta, keys::JOB_FINALIZER, true);
    }
    // Assume that an attempt adopted from the upstream operator runs the current spec.
    if job.meta.annotation(SPEC_DIGESTS).is_none()
        && !stored.job_id.is_empty()
        && stored.end_time.is_none()
    {
        planner.record_spec();
    }
    planner.remove_earlier_clusters();
    let has_pod_group = planner.reconcile_pod_group();
    match stored.job_deployment_status {
        _ if planner.cancel_if_asked() => {}
        Stage::New | Stage::Suspended => planner.begin(),
        Stage::Initializing => planner.initialize(has_pod_group),
        Stage::Waiting => planner.wait_for_user(),
        Stage::Running => planner.run(),
        Stage::Suspending | Stage::Retrying => planner.tear_down(),
        Stage::Complete | Stage::Failed => planner.clean_up(),
        Stage::ValidationFailed | Stage::Other(_) => {}
    }
    planner.plan.release_lost_pods(seen.lost.iter().chain(seen.old_cluster.lost.iter()), cx);
    add_diagnosis(&mut planner.plan.status, cx);
    planner.plan
}

/// For a job that cannot be reconciled: only updates the diagnosis.
pub fn hold(stored: &RayJobStatus, cx: &Context) -> JobPlan {
    if rejection::is_rejected(stored) {
        return Plan::new(stored.clone());
    }
    let mut status = without_diagnosis(stored);
    add_diagnosis(&mut status, cx);
    Plan::new(status)
}

/// The number of failed attempts and the latest cause. Checks `status.failed`, since a job created
/// from a copied manifest has the annotation too.
pub fn restarts(meta: &Meta, status: &RayJobStatus) -> Option<Restarts> {
    Restarts::of(meta).filter(|_| status.failed > 0 && !status.job_deployment_status.is_final())
}

/// For a job that is being deleted, valid or not. Tries once to stop the job in Ray, then removes
/// the finalizer whatever the result.
pub fn finalize(meta: &Meta, stored: &RayJobStatus, seen: &Observed) -> JobPlan {
    let mut plan = Plan::new(stored.clone());
    plan.ray_calls.extend(seen.stop(meta, stored).filter(|it| seen.answer_to(it).is_none()));
    if plan.ray_calls.is_empty() {
        plan.set_finalizer(meta, keys::JOB_FINALIZER, false);
    }
    plan
}

impl Observed {
    fn answer_to(&self, call: &Call) -> Option<&Answer> {
        self.answer.as_ref().filter(|answer| answer.call == *call)
    }

    /// The call that stops a job that may still be running.
    fn stop(&self, meta: &Meta, status: &RayJobStatus) -> Option<Call> {
        // Before submission, a Ray job with this id belongs to someone else.
        let is_submitted = meta.annotation(keys::SUBMITTED_TO).is_some()
            || status.job_status != JobStatus::Unseen
            || status.job_deployment_status == Stage::Running;
        let may_be_running =
            is_submitted && !status.job_status.is_terminal() && !status.job_id.is_empty();
        let dashboard =
            self.cluster.as_ref().and_then(head::dashboard).filter(|_| may_be_running)?;
        Some(Call { dashboard, job_id: status.job_id.clone(), request: Request::Stop })
    }
}

fn without_diagnosis(stored: &RayJobStatus) -> RayJobStatus {
    let mut status = stored.clone();
    let headline = status.diagnosis.take().and_then(|diagnosis| diagnosis.headline());
    if headline.as_ref() == Some(&status.message) && !message_is_result(stored) {
        status.message.clear();
    }
    status
}

fn add_diagnosis(status: &mut RayJobStatus, cx: &Context) {
    status.diagnosis.clone_from(&cx.diagnosis);
    if let Some(headline) = headline(cx).filter(|_| !message_is_result(status)) {
        status.message = headline;
    }
}

fn headline(cx: &Context) -> Option<String> {
    cx.diagnosis.as_ref()?.headline()
}

/// Such a message must not be overwritten, since the operator will not fetch it from Ray again.
fn message_is_result(status: &RayJobStatus) -> bool {
    status.job_deployment_status.is_final() || status.job_status.is_terminal()
}
