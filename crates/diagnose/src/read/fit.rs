//! Whether any node could hold a pod if it were otherwise empty.

use std::collections::BTreeMap;

use super::api::{Amounts, Node, PodSpec, Taint, Toleration, add_amounts};

/// Why the pod fits no node, with the number of nodes for each reason. `None` if some node fits.
pub fn why_no_node_fits(spec: &PodSpec, nodes: &[Node]) -> Option<Vec<String>> {
    let mut reasons: BTreeMap<String, usize> = BTreeMap::new();
    for node in nodes {
        *reasons.entry(misfit(spec, node)?).or_default() += 1;
    }
    let counted = reasons
        .into_iter()
        .map(|(reason, count)| format!("{count} of {} nodes: {reason}", nodes.len()));
    Some(if nodes.is_empty() {
        vec!["the cluster has no nodes".to_owned()]
    } else {
        counted.collect()
    })
}

/// The first reason why the pod does not fit the empty node.
fn misfit(spec: &PodSpec, node: &Node) -> Option<String> {
    let labels = &node.metadata.labels;
    let mut selector = spec.node_selector.iter();
    if let Some((key, value)) = selector.find(|(key, value)| labels.get(*key) != Some(*value)) {
        return Some(format!("no label {key}={value}"));
    }
    let terms = &spec.affinity.node_affinity.required.node_selector_terms;
    if !terms.is_empty() && !terms.iter().any(|term| term.matches(labels)) {
        return Some("excluded by the node affinity".to_owned());
    }
    if let Some(taint) = node.spec.taints.iter().find(|taint| repels(taint, &spec.tolerations)) {
        return Some(format!("the taint {} is not tolerated", taint.key));
    }
    requests(spec).into_iter().find_map(|(resource, asked)| {
        let has = node.status.allocatable.get(resource).copied().unwrap_or_default();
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

/// For each resource, the sum over the containers, or the largest init container if that is more.
fn requests<'a>(spec: &PodSpec<'a>) -> Amounts<'a> {
    let containers = spec.containers.iter().map(|it| it.resources.effective_requests());
    let mut total = containers.fold(Amounts::new(), add_amounts);
    let init = spec.init_containers.iter().flat_map(|it| it.resources.effective_requests());
    for (name, amount) in init {
        let largest = total.entry(name).or_default();
        if amount > *largest {
            *largest = amount;
        }
    }
    total
}
