use model::diagnosis::{Code, Severity};
use model::nodes::Nodes;
use serde_json::Value;

use crate::read::api::PodDetails;
use crate::read::fit::why_no_node_fits;
use crate::read::json::decode;
use crate::read::pods::{AffectedPods, group};

use crate::read::templates::{group_of, templates};

use super::Rule;
use crate::context::{Context, OVERDUE_SECONDS};
use crate::finding::Symptom;
use crate::read::mentions;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::UNSCHEDULABLE,
    title: "A pod cannot be scheduled",
    text: "\
The scheduler found no node for a pod, or no scheduler has processed the pod.

| Severity | Meaning |
|---|---|
| error | The pod would fit no node even if the node were empty, and no node autoscaler is adding \
one. Or the pod's `schedulerName` names a scheduler that does not respond. |
| warning | The pod will fit when other pods finish, a node autoscaler may still add a node, or \
the nodes could not be listed. |
| note | A node autoscaler is adding a node for the pod. |

A node pool that is scaled to zero has no node to compare the pod with. So on cloud nodes, this
becomes an error only after the autoscaler declines to scale up, or has not reacted for five
minutes.

The summary says if other pods of the workload are already scheduled. Those pods hold their
resources while they wait, so two such workloads can deadlock. A gang scheduler or Kueue prevents
this.",
};

/// Time for a node autoscaler to react, or for a terminating pod to free its resources.
const GRACE_SECONDS: i64 = 15;
const MISFIT_FIX: &str = "Ask for less, change the pod's node selector, affinity or tolerations, \
                          or add a node that fits.";

fn check(ctx: &Context) -> Vec<Finding> {
    let stuck = ctx.unready_pods().into_iter().filter_map(|pod| {
        let unplaced = pod.unplaced.as_deref().filter(|unplaced| unplaced.gates.is_empty())?;
        let verdict = unplaced.verdict.as_ref().map(|verdict| &*verdict.message);
        ctx.has_elapsed(pod.meta.creation_timestamp, GRACE_SECONDS).then_some((
            verdict,
            pod,
            (verdict, &*unplaced.scheduler),
        ))
    });
    let stuck = group(stuck).into_iter().filter_map(|pods| match pods.detail {
        (Some(verdict), _) => no_node_found(ctx, &pods, verdict),
        (None, scheduler) => scheduler_missing(ctx, &pods, scheduler),
    });
    stuck.chain(ctx.planned_pods.iter().filter_map(|pod| planned(ctx, pod))).collect()
}

/// A node autoscaler's latest decision about a pod.
enum ScaleUp<'a> {
    Started,
    /// A node pool would fit the pod, but is at its maximum size or cannot get a machine.
    Blocked(&'a str),
    NoPoolFits,
}

impl ScaleUp<'_> {
    /// The Events of the Cluster Autoscaler, and Karpenter's `Nominated`.
    fn from_event<'a>((reason, message): (&str, &'a str)) -> Option<ScaleUp<'a>> {
        let is_limited = mentions(
            message,
            &["max node group size", "in backoff", "max cluster", "max total nodes"],
        );
        match reason {
            "TriggeredScaleUp" | "Nominated" => Some(ScaleUp::Started),
            "NotTriggerScaleUp" if !is_limited => Some(ScaleUp::NoPoolFits),
            "NotTriggerScaleUp" | "FailedScaleUp" => Some(ScaleUp::Blocked(message)),
            _ => None,
        }
    }
}

/// A node autoscaler needs provider IDs, so nodes without them are not autoscaled.
fn may_be_autoscaled(nodes: &Nodes) -> bool {
    nodes.iter().len() == 0 || nodes.iter().any(|node| node.has_provider)
}

fn no_node_found<T>(ctx: &Context, pods: &AffectedPods<T>, verdict: &str) -> Option<Finding> {
    let (events, pod, nodes) = (ctx.events(&pods.pod.meta), ctx.pod_details(pods.pod), ctx.nodes());
    let (scale_up, pod, nodes) = (events?.into_iter().find_map(ScaleUp::from_event), pod?, nodes?);
    let misfit = pod.ok().zip(nodes).map(|(pod, nodes)| why_no_node_fits(&pod.spec, nodes));
    let who = pods.describe();
    let scheduler_reason = verdict
        .split(" preemption:")
        .next()
        .unwrap_or(verdict)
        .trim_end_matches(" no new claims to deallocate,");
    let wait = "Wait for other pods to finish, request fewer resources, or add a node.";
    let is_early = || {
        nodes.is_some_and(may_be_autoscaled)
            && !ctx.has_elapsed(pods.pod.meta.creation_timestamp, OVERDUE_SECONDS)
    };
    let (severity, summary, fix) = match (scale_up, misfit) {
        (Some(ScaleUp::Started), _) => {
            (Severity::Note, format!("a node is being added for {who}"), "Wait for it.")
        }
        (Some(ScaleUp::Blocked(why)), _) => {
            let fix = "Wait for the node autoscaler to try again, or raise the pool's maximum or \
                       the cloud's quota.";
            (
                Severity::Warning,
                format!("the node autoscaler cannot add a node for {who} now: {why}"),
                fix,
            )
        }
        (None, Some(Some(reasons))) if is_early() => {
            let summary = format!(
                "no node fits {who} yet, and a node autoscaler may add one: {}",
                reasons.join("; ")
            );
            (Severity::Warning, summary, MISFIT_FIX)
        }
        (_, Some(Some(reasons))) => {
            let summary = format!(
                "no node fits {who}: {}. No node autoscaler offers one",
                reasons.join("; ")
            );
            (Severity::Error, summary, MISFIT_FIX)
        }
        (_, Some(None)) => {
            (Severity::Warning, format!("no node has room for {who} now: {scheduler_reason}"), wait)
        }
        (_, None) => {
            (Severity::Warning, format!("no node fits {who}: {scheduler_reason}"), MISFIT_FIX)
        }
    };
    let is_partly_scheduled = ctx.live_pods().any(|pod| pod.unplaced.is_none());
    let summary = if is_partly_scheduled {
        format!(
            "{}. Its other pods are placed, and hold their resources",
            summary.trim_end_matches('.')
        )
    } else {
        summary
    };
    let evidence = [pods.evidence_line(), format!("the scheduler said: {verdict}")];
    Some(
        ctx.finding(PAGE, severity, summary, fix)
            .with_evidence(evidence)
            .with_symptom(Symptom::Unscheduled(verdict.to_string())),
    )
}

/// Reports a pod that a custom scheduler has not processed. The default scheduler may just be busy,
/// so `no-progress` covers that case.
fn scheduler_missing<T>(ctx: &Context, pods: &AffectedPods<T>, scheduler: &str) -> Option<Finding> {
    let summary = format!(
        "no scheduler has looked at {}, whose schedulerName is {scheduler}",
        pods.describe()
    );
    let fix = "Install or restart that scheduler, or remove schedulerName from the template.";
    (!matches!(scheduler, "" | "default-scheduler")).then(|| {
        ctx.finding(PAGE, Severity::Error, summary, fix).with_evidence([pods.evidence_line()])
    })
}

/// Checks a pod that does not exist yet. Only a warning, because a node autoscaler may add a
/// suitable node once the pod is created.
fn planned(ctx: &Context, pod: &Value) -> Option<Finding> {
    let pod: PodDetails = decode(pod);
    let reasons = why_no_node_fits(&pod.spec, ctx.nodes()??)?;
    let group = group_of(&pod.metadata.labels);
    let who = if group.is_empty() {
        "the submitter".to_owned()
    } else {
        format!("the pods of group {group}")
    };
    let summary = format!("no node that exists now would fit {who}: {}", reasons.join("; "));
    let finding = ctx.finding(PAGE, Severity::Warning, summary, MISFIT_FIX);
    let template =
        templates(ctx.raw_spec()).into_iter().find(|it| it.group.eq_ignore_ascii_case(group));
    Some(
        template.into_iter().fold(finding, |finding, template| finding.at(template.path + ".spec")),
    )
}
