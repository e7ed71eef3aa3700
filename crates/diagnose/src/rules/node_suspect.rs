use std::collections::BTreeMap;

use model::diagnosis::{Code, Severity};
use model::disruption::{Disruptions, Suspect, Suspicion};
use model::kind::{Key, Kind};
use model::time::Time;

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page, Subject};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::NODE_SUSPECT,
    title: "A node may be faulty",
    text: "\
The workload's first failure was on the same node twice, the node's kubelet refused one of its
pods, or the node has a condition that reports broken hardware. For the next 24 hours, the
workload's new pods prefer other nodes. They still use the node if no other has room. Running pods
are not moved.

Each workload keeps its own list, so one workload's failures never steer another's pods. The
operator never cordons or edits a node. `heliostat doctor -A` reports the nodes that several
workloads suspect.

Repeated failures are a note, because the program itself may be at fault. The other signs are a
warning while the workload has a pod on the node.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let record = Disruptions::of(ctx.meta);
    let finding = |suspect: &Suspect| {
        let node = &suspect.node;
        ctx.has_elapsed(suspect.expires_at().into(), 0);
        let is_in_use = ctx.pods.iter().any(|pod| pod.node == *node);
        let is_certain = !matches!(suspect.why, Suspicion::Failures(_));
        let severity = if is_in_use && is_certain { Severity::Warning } else { Severity::Note };
        let summary = format!("node {node} {}; new pods prefer other nodes", sign(&suspect.why));
        ctx.finding(PAGE, severity, summary, fix(node)).with_symptom(Symptom::Suspect(node.clone()))
    };
    record.suspects(ctx.now.into()).map(finding).collect()
}

/// Reports each node that more than one of these workloads suspects.
pub fn across_workloads(records: &[(Key, Disruptions)], now: Time) -> Vec<Finding> {
    let mut by_node: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    for (workload, record) in records {
        for suspect in record.suspects(now) {
            let line = format!("{workload}: the node {}", sign(&suspect.why));
            by_node.entry(&suspect.node).or_default().push(line);
        }
    }
    let finding = |(node, lines): (&str, Vec<String>)| {
        let subject = Subject::new(Kind::NODE.name(), "", node);
        let summary = format!("{} workloads suspect node {node}", lines.len());
        Finding::new(PAGE.code, Severity::Warning, subject, summary, fix(node)).with_evidence(lines)
    };
    by_node.into_iter().filter(|(_, lines)| lines.len() > 1).map(finding).collect()
}

fn sign(why: &Suspicion) -> String {
    match why {
        Suspicion::Failures(count) => format!("had the first failure {count} times"),
        Suspicion::Refusal(reason) => format!("refused a pod ({reason})"),
        Suspicion::Hardware(condition) => format!("reported {condition}"),
    }
}

/// Anyone who can edit a workload can write the node's name, so it is checked before it goes into
/// a command.
fn fix(node: &str) -> String {
    let advice = "Have the node checked, and cordoned if it is faulty";
    if model::names::is_subdomain(node) {
        format!("{advice}:\nkubectl describe node {node}")
    } else {
        format!("{advice}.")
    }
}
