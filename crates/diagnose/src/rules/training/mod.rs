//! The rules that only training jobs have.

pub mod evidence;
mod job_failed;
mod name_in_use;
mod queued;
mod rank_killed;
mod rank_unfinished;
mod too_few_slots;
mod trains_alone;

use model::training::{Framework, TrainingSpec};

use self::evidence::Progress;
use super::Rule;
use crate::context::Context;

/// Rules that explain a crash more specifically than the shared rules do.
pub const SPECIFIC: &[Rule] = &[too_few_slots::RULE, rank_killed::RULE];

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
