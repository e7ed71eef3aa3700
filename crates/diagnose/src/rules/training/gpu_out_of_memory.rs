use model::diagnosis::Code;

use crate::context::Context;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("gpu-out-of-memory"),
    title: "A rank ran out of GPU memory",
    text: "\
The log of the rank that failed first shows that an allocation on its GPU failed. The memory limit
of the container has no effect on this.",
};

const FIX: &str = "Use a smaller batch, activation checkpointing or a sharded model, or a GPU with \
                   more memory. Check that no two ranks use the same GPU.";

fn check(ctx: &Context) -> Vec<Finding> {
    let crash = ctx.first_rank_with(&[Fault::GpuMemory]);
    Vec::from_iter(crash.map(|crash| crash.explained(ctx, PAGE, "ran out of GPU memory", FIX)))
}
