//! A job that was invalid when it was created. It ends at once, so that queues and workflows let go
//! of it.

use model::meta::Meta;
use model::ray::job::is_flytes;
use model::ray::job_status::{RayJobStatus, Stage};

use super::{JobPlan, hold};
use crate::{Context, Plan};

const REASON: &str = "ValidationFailed";
const KUEUE_LABEL: &str = "kueue.x-k8s.io/queue-name";

pub fn is_rejected(status: &RayJobStatus) -> bool {
    status.reason == REASON
}

/// A job that has begun waits for the edit to be undone, and loses nothing.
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

/// For a rejected job that is valid now: it starts, since it has no work to lose.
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

/// KubeRay records no generation. It rejects some jobs that are valid here, and those must not
/// start unasked.
fn is_ours(status: &RayJobStatus) -> bool {
    is_rejected(status) && status.observed_generation > 0
}

/// Its controller or its queue has seen it end, and would not account for it if it ran.
fn has_been_let_go(meta: &Meta) -> bool {
    meta.controller.is_some() || meta.label(KUEUE_LABEL).is_some()
}
