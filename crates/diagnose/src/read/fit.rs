//! Whether any node could hold a pod if it were otherwise empty.

use std::collections::BTreeMap;

use model::nodes::Nodes;
use model::view::{Node, Taint};

use super::api::{Amounts, PodSpec, Resources, Toleration, pod_total, quantity};

/// Why the pod fits no node, with the number of nodes for each reason. `None` if some node fits.
pub fn why_no_node_fits(spec: &PodSpec, nodes: &Nodes) -> Option<Vec<String>> {
    let mut reasons: BTreeMap<String, usize> = BTreeMap::new();
    let (requests, nodes) = (pod_total(spec, Resources::effective_requests), nodes.iter());
    for node in nodes.clone() {
        *reasons.entry(misfit(spec, &requests, node)?).or_default() += 1;
    }
    let counted = reasons
        .into_iter()
        .map(|(reason, count)| format!("{count} of {} nodes: {reason}", nodes.len()));
    Some(if nodes.len() == 0 {
        vec!["the cluster has no nodes".to_owned()]
    } else {
        counted.collect()
    })
}

/// The first reason why the pod does not fit the empty node.
fn misfit(spec: &PodSpec, requests: &Amounts, node: &Node) -> Option<String> {
    let labels = &node.labels;
    let mut selector = spec.node_selector.iter();
    if let Some((key, value)) = selector.find(|(key, value)| labels.get(key) != Some(**value)) {
        return Some(format!("no label {key}={value}"));
    }
    let terms = &spec.affinity.node_affinity.required.node_selector_terms;
    if !terms.is_empty() && !terms.iter().any(|term| term.matches(|key| labels.get(key))) {
        return Some("excluded by the node affinity".to_owned());
    }
    if let Some(taint) = node.taints.iter().find(|taint| repels(taint, &spec.tolerations)) {
        return Some(format!("the taint {} is not tolerated", taint.key));
    }
    requests.iter().find_map(|(resource, &asked)| {
        let has = quantity(&node.allocatable.get(resource).into());
        (asked > has).then(|| format!("{has} {resource}, and the pod asks for {asked}"))
    })
}

/// Ignores `node.kubernetes.io/` taints, which follow the node's health and are temporary.
fn repels(taint: &Taint, tolerations: &[Toleration]) -> bool {
    let tolerates = |toleration: &Toleration| {
        (toleration.key.is_empty() || toleration.key == taint.key)
            && (toleration.effect.is_empty() || toleration.effect == taint.effect)
            && (toleration.operator == "Exists" || toleration.value == taint.value)
    };
    taint.effect != "PreferNoSchedule"
        && !taint.key.starts_with("node.kubernetes.io/")
        && !tolerations.iter().any(tolerates)
}
