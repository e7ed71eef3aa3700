//! The rules that only training jobs have.

mod collective_failed;
mod disk_full;
pub mod evidence;
pub mod first_cause;
mod gpu_out_of_memory;
mod hardware_fault;
mod job_failed;
mod missing_module;
mod name_in_use;
mod queued;
mod rank_killed;
mod rank_unfinished;
mod rendezvous_failed;
mod stalled;
mod too_few_slots;
mod trains_alone;
mod wrong_interface;

use model::training::{Framework, TrainingSpec};

use self::evidence::Progress;
use super::Rule;
use crate::context::Context;

/// Rules whose findings sort before all others of the same severity.
pub const URGENT: &[Rule] = &[rendezvous_failed::WAITING, stalled::RULE];

/// Rules that explain a crash more specifically than the shared rules do.
pub const SPECIFIC: &[Rule] = &[too_few_slots::RULE, rank_killed::RULE];

/// Rules that name the class of a rank's crash, unless the shared rules have found its cause.
pub const CLASSES: &[Rule] = &[
    hardware_fault::RULE,
    gpu_out_of_memory::RULE,
    disk_full::RULE,
    missing_module::RULE,
    wrong_interface::RULE,
    collective_failed::RULE,
    rendezvous_failed::TIMED_OUT,
];

/// Rules whose findings sort after all others of the same severity.
pub const GENERAL: &[Rule] =
    &[job_failed::RULE, name_in_use::RULE, queued::RULE, trains_alone::RULE, rank_unfinished::RULE];

fn progress<'a>(ctx: &Context<'a>) -> Progress<'a> {
    ctx.ranks.map(|ranks| ranks.progress).unwrap_or_default()
}

/// The spec of a valid job of this framework.
fn spec_of<F: Framework>(ctx: &Context) -> Option<F> {
    let stored = ctx.stored.filter(|_| ctx.kind == F::FACTS.kind && ctx.ranks.is_some())?;
    stored.spec::<TrainingSpec<F>>().map(|spec| spec.0)
}
