use model::diagnosis::{Code, Severity};
use model::disruption::{Cause, Disruption, Disruptions};
use model::meta::Meta;
use model::restarts::STABLE_SECONDS;

use super::{Rule, node_lost};
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("preempted"),
    title: "A pod was taken away through no fault of its own",
    text: "\
The scheduler preempted a pod, a drain or a taint evicted it, its node shut down or ran low on a
resource that other pods had used up, or a kubelet refused it. The summary says which, and on
what node.

This is a note. A job that allows retries starts again without spending one, and a job that may
run only once fails. The note clears after ten minutes.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let Disruptions { count, latest: Some(latest), .. } = Disruptions::of(ctx.meta) else {
        return Vec::new();
    };
    if ctx.has_elapsed(latest.at, STABLE_SECONDS) {
        return Vec::new();
    }
    let (page, fix) = match latest.cause {
        Cause::NodeLost => (node_lost::PAGE, "Nothing to do, unless the node should be up."),
        Cause::Preempted => (PAGE, "To be preempted less often, use a higher PriorityClass."),
        _ => (PAGE, "Nothing to do, unless it keeps happening. Then check the node."),
    };
    let taker = preemptor(ctx, &latest).map(|said| format!(". {said}")).unwrap_or_default();
    let total = if count > 1 { format!("; {count} disruptions so far") } else { String::new() };
    let finding = ctx.finding(page, Severity::Note, format!("pod {latest}{taker}{total}"), fix);
    vec![finding.with_symptom(Symptom::Node(latest.node))]
}

/// Only the scheduler's Event identifies the pod that took the place.
fn preemptor<'a>(ctx: &Context<'a>, disruption: &Disruption) -> Option<&'a str> {
    let (namespace, uid) = (ctx.meta.namespace.clone(), model::names::url_segment(&disruption.uid));
    let pod = (disruption.cause == Cause::Preempted).then(|| Meta {
        namespace,
        uid,
        ..Meta::default()
    })?;
    ctx.events(&pod)?.into_iter().find(|(reason, _)| *reason == "Preempted").map(|(_, said)| said)
}
