//! Whether any node could hold a pod if it were otherwise empty.

use std::collections::BTreeMap;

use model::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use super::objects::{items, text};

/// Why no node ever could, as one reason for each group of nodes.
pub fn never_fits(spec: &Value, nodes: &[Value]) -> Option<Vec<String>> {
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

fn misfit(spec: &Value, node: &Value) -> Option<String> {
    let labels = &node["metadata"]["labels"];
    if let Some((key, value)) = spec["nodeSelector"]
        .as_object()
        .into_iter()
        .flatten()
        .find(|(key, value)| labels[key] != **value)
    {
        return Some(format!("no label {key}={}", text(value)));
    }
    let terms = items(
        &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
    );
    if !terms.is_empty() && !terms.iter().any(|term| meets_all(&term["matchExpressions"], labels)) {
        return Some("excluded by the node affinity".to_owned());
    }
    if let Some(taint) = items(&node["spec"]["taints"])
        .iter()
        .find(|taint| repels(taint, items(&spec["tolerations"])))
    {
        return Some(format!("the taint {} is not tolerated", text(&taint["key"])));
    }
    requests(spec).into_iter().find_map(|(resource, asked)| {
        let has = quantity(&node["status"]["allocatable"][resource]);
        (asked > has).then(|| format!("{has} {resource}, and the pod asks for {asked}"))
    })
}

/// A list of label requirements, as in affinities and selectors.
pub fn meets_all(requirements: &Value, labels: &Value) -> bool {
    items(requirements).iter().all(|requirement| {
        let (label, values) = (&labels[text(&requirement["key"])], items(&requirement["values"]));
        let number = |value: &Value| text(value).parse::<i64>().ok();
        let numbers = number(label).zip(values.first().and_then(number));
        match text(&requirement["operator"]) {
            "In" => values.contains(label),
            "NotIn" => !values.contains(label),
            "Exists" => !label.is_null(),
            "DoesNotExist" => label.is_null(),
            "Gt" => numbers.is_some_and(|(label, bound)| label > bound),
            "Lt" => numbers.is_some_and(|(label, bound)| label < bound),
            _ => true,
        }
    })
}

/// Kubernetes' own taints come and go with a node's health, so they are no "never".
fn repels(taint: &Value, tolerations: &[Value]) -> bool {
    let tolerates = |toleration: &Value| {
        let matches =
            |field: &str| text(&toleration[field]).is_empty() || toleration[field] == taint[field];
        let has_value = toleration["operator"] == "Exists"
            || text(&toleration["value"]) == text(&taint["value"]);
        matches("key") && matches("effect") && has_value
    };
    taint["effect"] != "PreferNoSchedule"
        && !text(&taint["key"]).starts_with("node.kubernetes.io/")
        && !tolerations.iter().any(tolerates)
}

pub fn quantity(value: &Value) -> Quantity {
    Quantity::deserialize(value).unwrap_or_default()
}

/// The containers' sum, or the largest init container's. A limit stands in for a missing request.
fn requests(spec: &Value) -> BTreeMap<&str, Quantity> {
    fn of(container: &Value) -> BTreeMap<&str, Quantity> {
        let lists = ["limits", "requests"].map(|list| container["resources"][list].as_object());
        lists
            .into_iter()
            .flatten()
            .flatten()
            .map(|(name, amount)| (&**name, quantity(amount)))
            .collect()
    }
    let mut total: BTreeMap<&str, Quantity> = BTreeMap::new();
    for (name, amount) in items(&spec["containers"]).iter().flat_map(of) {
        let sum = total.entry(name).or_default();
        *sum = [*sum, amount].into_iter().sum();
    }
    for (name, amount) in items(&spec["initContainers"]).iter().flat_map(of) {
        let most = total.entry(name).or_default();
        if amount > *most {
            *most = amount;
        }
    }
    total
}
