use model::diagnosis::{Code, Severity};

use crate::read::errors::Fault;
use crate::read::pods::group;

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("shared-memory-full"),
    title: "/dev/shm is too small",
    text: "\
Ray's object store and PyTorch's data loaders use `/dev/shm`. When it is full, a process crashes
with a bus error, or the kubelet evicts the pod.

In a Ray pod, Heliostat mounts a memory-backed volume there, as large as the container's memory limit,
unless the pod template mounts its own volume at that path. The volume's contents count against
the container's memory limit. A training job's pod has only 64 MiB there, unless its template
mounts such a volume.",
};

const FIX: &str =
    "Raise the container's memory limit, or the sizeLimit of your own volume at /dev/shm.";
const RANK_FIX: &str = "Mount an emptyDir volume with medium: Memory at /dev/shm, or raise its sizeLimit and the \
                        container's memory limit.";

fn check(ctx: &Context) -> Vec<Finding> {
    let crashes = ctx.crashes().iter().filter_map(|crash| {
        let is_full = crash.error.fault == Fault::SharedMemory;
        let limit = is_full
            .then(|| super::out_of_memory::limit(ctx, crash.pods.pod, &crash.container.name))??;
        let summary = format!("{} ran out of shared memory, {limit}", crash.describe());
        Some(crash.finding(ctx, PAGE, summary, if crash.is_first_rank { RANK_FIX } else { FIX }))
    });
    let evicted =
        ctx.live_pods().filter(|pod| pod.message.contains("volume \"shared-mem\" exceeds"));
    let evicted = group(evicted.map(|pod| ((), pod, ()))).into_iter().map(|pods| {
        ctx.finding(
            PAGE,
            Severity::Error,
            format!("{} was evicted: {}", pods.describe(), pods.pod.message),
            FIX,
        )
        .with_evidence([pods.evidence_line()])
        .with_symptom(Symptom::Eviction(pods.pod.meta.name.clone()))
    });
    crashes.chain(evicted).collect()
}
