use model::diagnosis::{Code, Severity};
use model::disruption::{Hold, LostPod, Release};
use model::ray::keys::NodeType;
use model::view::{Pod, Proof};
use serde::Deserialize;

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::query::Query;
use crate::read::api::Object;
use crate::read::json::decode;
use crate::read::pods::{AffectedPods, group};
use crate::{Finding, Page, QueryResults};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::NODE_LOST,
    title: "A pod's node has stopped reporting",
    text: "\
The node may be off, or it may be cut off and still running the pod. A replacement could then be a
second copy that writes the same files. The summary names the node and its pods, and says when the
operator gives the pods up.

| The operator replaces the pod | When |
|---|---|
| at once | the Node is deleted, or has the `out-of-service` taint or a cloud's shutdown taint |
| after 10 s | the pod cannot advance without peers on healthy nodes, which are stopped first |
| after its toleration, five minutes by default | in any other case. The annotation \
`heliostat.dev/node-loss-timeout` shortens this wait |
| only once the node is known to be off | most nodes went silent at once, or the pod has a \
`ReadWriteOnce` volume |

This is an error while the workload cannot work without the pod, and a warning otherwise. After
the pod is replaced, a note remains for ten minutes.",
};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec<'a> {
    #[serde(borrow)]
    access_modes: Vec<&'a str>,
}

fn claim_query(pod: &Pod, claim: &str) -> Query {
    let claim = model::names::url_segment(claim);
    let path = format!("/api/v1/namespaces/{}/persistentvolumeclaims/{claim}", pod.meta.namespace);
    Query::api(path, &["spec/accessModes"])
}

/// The hold that one of a lost pod's claims causes, from the query that this rule requests.
pub fn volume_hold(results: &QueryResults, pod: &Pod, claim: &str) -> Option<Hold> {
    match results.get(&claim_query(pod, claim)).map(|result| &**result) {
        Some(Ok(object)) => {
            let modes = decode::<Object<ClaimSpec>>(object).spec.access_modes;
            let is_shared = modes.iter().any(|mode| mode.ends_with("Many"));
            (!is_shared).then(|| Hold::Volume(claim.to_owned()))
        }
        Some(Err(error)) if error.code == 404 => None,
        _ => Some(Hold::UnknownVolume(claim.to_owned())),
    }
}

fn check(ctx: &Context) -> Vec<Finding> {
    for LostPod { pod, .. } in ctx.lost.iter().filter(|lost| lost.since.is_some()) {
        for claim in &pod.claims {
            ctx.query(claim_query(pod, claim));
        }
    }
    let by_node = ctx.lost.iter().map(|lost| ((&lost.pod.node, plan(lost)), &*lost.pod, lost));
    group(by_node).iter().map(|pods| finding(ctx, pods)).collect()
}

fn finding(ctx: &Context, pods: &AffectedPods<&LostPod>) -> Finding {
    let (lost, node) = (pods.detail, &pods.pod.node);
    let state = match (lost.since, &lost.release) {
        (_, Release::Stopped(Proof::Deleted)) => "was deleted".to_owned(),
        (_, Release::Stopped(Proof::OutOfService)) => "is out of service".to_owned(),
        (Some(since), _) => format!("has been silent since {since}"),
        (None, _) => "was shut down".to_owned(),
    };
    let summary =
        format!("node {node} {state}, and has {}: {}", pods_text(&pods.names), plan(lost));
    let fix = match lost.release {
        Release::Stopped(_) | Release::Fenced(_) | Release::AfterPeers => "Wait.".to_owned(),
        _ => format!(
            "Wait. Or, if you know that the machine is off, say so:\nkubectl taint node {node} \
             node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
        ),
    };
    let is_needed =
        |lost: &LostPod| ctx.ranks.is_some() || lost.pod.ray().node_type == Some(NodeType::Head);
    let is_stopping = ctx.lost.iter().any(|it| it.pod.node == *node && is_needed(it));
    let severity = if is_stopping { Severity::Error } else { Severity::Warning };
    ctx.finding(PAGE, severity, summary, fix)
        .with_evidence([pods.evidence_line()])
        .with_symptom(Symptom::Node(node.to_string()))
}

fn pods_text(names: &[&str]) -> String {
    format!("{} {}", if names.len() == 1 { "pod" } else { "pods" }, text::some_of(names))
}

/// What happens to the pod next, and when.
fn plan(lost: &LostPod) -> String {
    let until_off = "given up only when the node is known to be off";
    match &lost.release {
        Release::Stopped(_) => "given up now".to_owned(),
        Release::Toleration(time) => format!("given up at {time:.0}, when the toleration ends"),
        Release::Timeout(time) => format!("given up at {time:.0}, when node-loss-timeout ends"),
        Release::Fenced(time) => format!("given up at {time:.0}, unless the node reports by then"),
        Release::AfterPeers => "given up as soon as the other ranks have stopped".to_owned(),
        Release::AfterEviction => "given up when Kubernetes evicts from the node".to_owned(),
        Release::Never => format!("{until_off}, because the toleration has no time limit"),
        Release::Held(Hold::Outage) => format!("{until_off}, because most nodes are silent"),
        Release::Held(Hold::NodesUnknown) => "kept until the operator can read nodes".to_owned(),
        Release::Held(Hold::Volume(claim)) => {
            format!("{until_off}, because volume claim {claim} is ReadWriteOnce")
        }
        Release::Held(Hold::UnknownVolume(claim)) => {
            format!("kept until the access mode of volume claim {claim} is known")
        }
    }
}
