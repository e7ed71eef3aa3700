use model::diagnosis::{Code, Severity};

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

Heliostat mounts a memory-backed volume there, as large as the Ray container's memory limit,
unless the pod template mounts its own volume at that path. The volume's contents count against
the container's memory limit.",
};

const PHRASES: &[&str] = &[
    "Bus error",
    "SIGBUS",
    "insufficient shared memory",
    "exceeds /dev/shm size",
    "No space left on device: '/dev/shm",
];
const SIGBUS_EXIT: i32 = 135;
const FIX: &str =
    "Raise the container's memory limit, or the sizeLimit of your own volume at /dev/shm.";

fn check(ctx: &Context) -> Vec<Finding> {
    let crashes = ctx.crashes().into_iter().filter_map(|crash| {
        let says_so = crash.line_with(PHRASES).is_some() || crash.output.lines().any(is_full_write);
        let limit = (says_so || crash.end.exit_code == SIGBUS_EXIT)
            .then(|| super::out_of_memory::limit(ctx, crash.pods.pod, &crash.container.name))??;
        Some(crash.finding(
            ctx,
            PAGE,
            format!("{} ran out of shared memory, {limit}", crash.describe()),
            FIX,
        ))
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

fn is_full_write(line: &str) -> bool {
    line.contains("/dev/shm") && line.contains("No space left")
}
