//! A job that was invalid when it was created. The job ends at once, so that queues and workflows
//! do not wait for it.

use model::meta::{KUEUE_LABEL, Meta};
use model::ray::job::is_flytes;
use model::ray::job_status::{RayJobStatus, Stage};

use super::{JobPlan, hold};
use crate::{Context, Plan};

const REASON: &str = "ValidationFailed";

pub fn is_rejected(status: &RayJobStatus) -> bool {
    status.reason == REASON
}

/// Fails a new invalid job. A job that has already started is only held until the edit is undone.
pub fn reject(meta: &Meta, stored: &RayJobStatus, cx: &Context) -> JobPlan {
    let is_new = stored.job_deployment_status == Stage::New && stored.failed == 0;
    if !is_new && !is_ours(stored) {
        return hold(stored, cx);
    }
    let mut status = RayJobStatus {
        job_deployment_status: if is_flytes(meta) {
            Stage::Failed
        } else {
            Stage::ValidationFailed
        },
        reason: REASON.to_owned(),
        message: super::headline(cx).unwrap_or_default(),
        diagnosis: cx.diagnosis.clone(),
        end_time: stored.end_time.or(Some(cx.time())),
        observed_generation: meta.generation,
        ..stored.clone()
    };
    if let Some(diagnosis) = status.diagnosis.as_mut().filter(|_| has_been_let_go(meta)) {
        diagnosis.fix += " Then delete this RayJob and create it again.";
    }
    Plan::new(status)
}

/// Starts a rejected job whose spec is now valid, unless its owner or queue has seen it end.
pub fn reconsider(meta: &Meta, stored: &RayJobStatus, cx: &Context) -> JobPlan {
    Plan::new(match is_ours(stored) {
        true if has_been_let_go(meta) => {
            RayJobStatus { diagnosis: cx.diagnosis.clone(), ..stored.clone() }
        }
        true => RayJobStatus::default(),
        false => stored.clone(),
    })
}

pub fn is_final_despite_correction(meta: &Meta, status: &RayJobStatus) -> bool {
    is_ours(status) && has_been_let_go(meta)
}

/// KubeRay sets no `observedGeneration`. It rejects some jobs that Heliostat accepts, and those
/// must not start by surprise after a migration.
fn is_ours(status: &RayJobStatus) -> bool {
    is_rejected(status) && status.observed_generation > 0
}

/// Whether the job has an owner or a queue. Either has seen the job end, and would not account for
/// it if it ran.
fn has_been_let_go(meta: &Meta) -> bool {
    meta.controller.is_some() || meta.label(KUEUE_LABEL).is_some()
}
