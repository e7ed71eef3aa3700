use model::diagnosis::{Code, Severity};
use model::view::Phase;

use crate::read::pods::group;

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("evicted"),
    title: "The kubelet stopped or rejected a pod for a fault of its own",
    text: "\
The pod exceeded its `ephemeral-storage` limit or a volume's `sizeLimit`, it used more memory or
disk than it requested on a node that ran low, or its spec is one that no kubelet admits. The
summary quotes the kubelet's message, which names the container and the limit.

This counts as the pod's own failure. If the pod was not at fault, the diagnosis is `preempted`.
The finding clears when the pod is replaced. It remains in the workload's Events.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let ended = ctx
        .unready_pods()
        .into_iter()
        .filter(|pod| pod.phase == Phase::Failed && !pod.reason.is_empty());
    let findings = group(ended.map(|pod| (&pod.reason, pod, ()))).into_iter().map(|pods| {
        let (reason, message) = (&pods.pod.reason, &pods.pod.message);
        let fix = "Raise the quoted limit. If the node ran low on a resource, request as much of \
                   it as the pod uses.";
        ctx.finding(
            PAGE,
            Severity::Error,
            format!("the kubelet ended {} ({reason}): {message}", pods.describe()),
            fix,
        )
        .with_evidence([pods.evidence_line()])
        .with_symptom(Symptom::Eviction(pods.pod.meta.name.clone()))
    });
    findings.collect()
}
