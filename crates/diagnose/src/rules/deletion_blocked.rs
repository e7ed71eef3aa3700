use model::diagnosis::{Code, Severity};
use model::meta::Meta;

use crate::read::pods::group;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::DELETION_BLOCKED,
    title: "A workload or pod is stuck terminating",
    text: "\
The workload was deleted more than 30 seconds ago and still has a finalizer, or one of its pods
still exists 30 seconds after its grace period ended. A terminating pod is not replaced until it
is gone.

A finalizer means that a controller has clean-up to do. Check that the controller is running
before you remove the finalizer by hand. A pod without a finalizer is waiting for its kubelet. A pod
on a node that has stopped reporting gets `node-lost` instead.",
};

const GRACE_SECONDS: i64 = 30;

fn check(ctx: &Context) -> Vec<Finding> {
    let is_overdue = |meta: &Meta| {
        meta.deletion_timestamp.is_some_and(|due| ctx.has_elapsed(due, GRACE_SECONDS))
    };
    let overdue = ctx.pods.iter().filter(|pod| is_overdue(&pod.meta) && !ctx.lost.contains(pod));
    let pods = group(overdue.map(|pod| (&pod.meta.finalizers, &**pod, ()))).into_iter();
    let pods = pods.map(|pods| {
        blocked(ctx, "pod", &pods.describe(), &pods.pod.meta).with_evidence([pods.evidence_line()])
    });
    let kind = ctx.kind.name().to_lowercase();
    let own =
        is_overdue(ctx.meta).then(|| blocked(ctx, &kind, &format!("the {}", ctx.kind), ctx.meta));
    own.into_iter().chain(pods).collect()
}

fn blocked(ctx: &Context, kind: &str, who: &str, meta: &Meta) -> Finding {
    let Some(finalizer) = meta.finalizers.first() else {
        let fix = "Check whether the pod's node is Ready. If the node is permanently gone:"
            .to_owned()
            + &ctx.kubectl(format!("delete {kind} {} --force", meta.name));
        return ctx.finding(
            PAGE,
            Severity::Warning,
            format!("the deletion of {who} waits for the kubelet"),
            fix,
        );
    };
    let waits_for = match finalizer.as_str() {
        "foregroundDeletion" => "its children to be deleted",
        "ray.io/rayjob-finalizer" => "a Ray operator to stop the job",
        "ray.io/gcs-ft-redis-cleanup-finalizer" => "a Ray operator to clean up Redis",
        _ => "the controller that set it",
    };
    let patch = serde_json::json!([
        {"op": "test", "path": "/metadata/finalizers/0", "value": finalizer},
        {"op": "remove", "path": "/metadata/finalizers/0"},
    ]);
    let fix = "If the clean-up will never finish, remove the finalizer to skip it:".to_owned()
        + &ctx.kubectl(format!("patch {kind} {} --type=json -p '{patch}'", meta.name));
    let summary = format!(
        "the deletion of {who} is held by the finalizer {finalizer}, which waits for {waits_for}"
    );
    ctx.finding(PAGE, Severity::Warning, summary, fix)
        .with_evidence([format!("finalizers: {}", meta.finalizers.join(", "))])
}
