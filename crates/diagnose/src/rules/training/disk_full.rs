use model::diagnosis::Code;

use crate::context::Context;
use crate::read::errors::Fault;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("disk-full"),
    title: "A rank cannot write, because a disk is full",
    text: "\
The rank that failed first could not write a file: a volume is full, or over its quota. PyTorch's
`torch.save` gives no reason when a write fails, so such a failure is reported here too. A full
`/dev/shm` is `shared-memory-full`, and a pod that the kubelet evicts is `evicted`.",
};

const FIX: &str = "Free space on the volume that the rank writes to, or enlarge the volume. Keep \
                   fewer checkpoints, and put caches on a volume that has room.";

fn check(ctx: &Context) -> Vec<Finding> {
    let crash = ctx.first_rank_with(&[Fault::Disk]);
    Vec::from_iter(crash.map(|crash| crash.explained(ctx, PAGE, "ran out of disk space", FIX)))
}
