use model::diagnosis::Severity;
use serde_json::Value;

use crate::read::fit::never_fits;
use crate::read::pods::{Alike, group};

use crate::read::templates::{group_of, templates};

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: "unschedulable",
    title: "No node takes a pod",
    text: "\
The scheduler has found no node for a pod, or no scheduler has looked at it.

| Severity | Meaning |
|---|---|
| error | no node would fit even if it were empty, or the pod names a scheduler that does not answer |
| warning | a node would fit once others make room, or the nodes could not be seen |
| note | a node autoscaler is adding a node for it |

If other pods of the workload are placed, the summary says so: they hold their resources while they wait, and two such
workloads can block each other for good. A gang scheduler or Kueue prevents that.",
};

/// Time for a node autoscaler to speak, or for a pod that is going to make room.
const PATIENCE_SECONDS: i64 = 15;
const NEVER_FIX: &str =
    "Ask for less, change the pod's node selector, affinity or tolerations, or add a node that fits.";

fn check(case: &Case) -> Vec<Finding> {
    let stuck = case.unready_pods().into_iter().filter_map(|pod| {
        let unplaced = pod.unplaced.as_deref().filter(|unplaced| unplaced.gates.is_empty())?;
        let verdict = unplaced.verdict.as_ref().map(|verdict| &*verdict.message);
        case.has_lasted(pod.meta.creation_timestamp, PATIENCE_SECONDS).then_some((
            verdict,
            pod,
            (verdict, &*unplaced.scheduler),
        ))
    });
    let stuck = group(stuck).into_iter().filter_map(|pods| match pods.detail {
        (Some(verdict), _) => refused(case, &pods, verdict),
        (None, scheduler) => ignored(case, &pods, scheduler),
    });
    stuck.chain(case.planned_pods.iter().filter_map(|pod| planned(case, pod))).collect()
}

fn refused<T>(case: &Case, pods: &Alike<T>, verdict: &str) -> Option<Finding> {
    let (events, pod, nodes) = (case.events(&pods.pod.meta), case.whole_pod(pods.pod), case.nodes());
    let is_scaling_up = events?.iter().find_map(|(reason, _)| match *reason {
        "TriggeredScaleUp" | "Nominated" => Some(true),
        "FailedScaleUp" | "NotTriggerScaleUp" => Some(false),
        _ => None,
    });
    let never = pod?.ok().zip(nodes?).map(|(pod, nodes)| never_fits(&pod["spec"], nodes));
    let (who, said) = (pods.who(), verdict.split(" preemption:").next().unwrap_or(verdict));
    let wait = "Wait for other pods to end, ask for less, or add a node.";
    let (severity, summary, fix) = match never {
        _ if is_scaling_up == Some(true) => {
            (Severity::Note, format!("a node is being added for {who}"), "Wait for it.")
        }
        Some(Some(reasons)) => {
            (Severity::Error, format!("no node will ever fit {who}: {}", reasons.join("; ")), NEVER_FIX)
        }
        Some(None) => (Severity::Warning, format!("no node has room for {who} now: {said}"), wait),
        None => (Severity::Warning, format!("no node fits {who}: {said}"), NEVER_FIX),
    };
    let is_half_placed = case.live_pods().any(|pod| pod.unplaced.is_none());
    let summary = if is_half_placed {
        format!("{}. Its other pods are placed, and hold their resources", summary.trim_end_matches('.'))
    } else {
        summary
    };
    let evidence = [pods.affected(), format!("the scheduler said: {verdict}")];
    Some(case.finding(PAGE, severity, summary, fix).with_evidence(evidence).explaining(format!("unplaced {verdict}")))
}

/// The default scheduler may just be busy, so its silence is left to `no-progress`.
fn ignored<T>(case: &Case, pods: &Alike<T>, scheduler: &str) -> Option<Finding> {
    let summary = format!("no scheduler has looked at {}, whose schedulerName is {scheduler}", pods.who());
    let fix = "Install or restart that scheduler, or remove schedulerName from the template.";
    (!matches!(scheduler, "" | "default-scheduler"))
        .then(|| case.finding(PAGE, Severity::Error, summary, fix).with_evidence([pods.affected()]))
}

/// Only a warning: before any pod exists, a node autoscaler has had no reason to add the right node.
fn planned(case: &Case, pod: &Value) -> Option<Finding> {
    let reasons = never_fits(&pod["spec"], case.nodes()??)?;
    let group = group_of(pod);
    let who = if group.is_empty() { "the submitter".to_owned() } else { format!("the pods of group {group}") };
    let summary = format!("no node that exists now would fit {who}: {}", reasons.join("; "));
    let finding = case.finding(PAGE, Severity::Warning, summary, NEVER_FIX);
    let template = templates(case.written_spec()).into_iter().find(|it| it.group.eq_ignore_ascii_case(group));
    Some(template.into_iter().fold(finding, |finding, template| finding.at(template.path + ".spec")))
}
