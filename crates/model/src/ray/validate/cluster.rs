use std::collections::BTreeSet;

use crate::meta::Meta;
use crate::names::{is_label_key, is_label_value};
use crate::quantity::Quantity;
use crate::ray::cluster::{RayClusterSpec, WorkerGroupSpec};
use crate::ray::keys;
use crate::ray::node::Node;
use crate::workload::Violations;

/// The most worker pods in one cluster. Limits the harm that a typo in `replicas` can do to other
/// tenants.
const MAX_WORKERS: i64 = 20_000;

/// `path` is the field path of `spec` in its object.
pub fn check(spec: &RayClusterSpec, path: &str, meta: &Meta, violations: &mut Violations) {
    for (path, node) in spec.nodes(path) {
        check_node(&node, &path, violations);
    }
    let mut names = BTreeSet::new();
    for (index, group) in spec.worker_group_specs.iter().enumerate() {
        let path = format!("{path}.workerGroupSpecs[{index}]");
        check_group(group, &path, violations);
        if !names.insert(&group.group_name) {
            let problem = format!("repeats {:?}", group.group_name);
            violations.add(format!("{path}.groupName"), problem, "Give each group its own name.");
        }
    }
    check_size(spec, path, violations);
    if meta.annotation(keys::ENABLE_SERVE_SERVICE) == Some("true") {
        let ports = &spec.head().container().ports;
        if !ports.is_empty()
            && !ports.iter().any(|port| port.name == "serve" || port.name.starts_with("serve-"))
        {
            violations.add(
                format!("{path}.headGroupSpec.template.spec.containers[0].ports"),
                format!("has no port named serve, which {} needs", keys::ENABLE_SERVE_SERVICE),
                "Add `{name: serve, containerPort: 8000}`.",
            );
        }
    }
    super::features::check(spec, path, meta, violations);
    super::reserved::check(spec, path, violations);
    crate::ray::lifecycle::check(spec, meta, violations);
}

fn check_node(node: &Node, path: &str, violations: &mut Violations) {
    if node.template.spec.containers.is_empty() {
        violations.add(
            format!("{path}.template.spec.containers"),
            "is empty",
            "Add a container with a Ray image.",
        );
    }
    for param in ["num-cpus", "num-gpus", "memory", "resources"] {
        if !node.resources.is_empty()
            && node.params.get(param).is_some_and(|value| !value.is_empty())
        {
            let fix = "State Ray's resources in one of the two places.";
            violations.add(
                format!("{path}.rayStartParams.{param}"),
                "conflicts with the group's resources",
                fix,
            );
        }
    }
    for (name, amount) in node.resources {
        if let Err(error) = amount.parse::<Quantity>() {
            violations.add(
                format!("{path}.resources.{name}"),
                format!("cannot be read: {error}"),
                "Correct it.",
            );
        }
    }
    if node.params.contains_key("labels") {
        violations.add(
            format!("{path}.rayStartParams.labels"),
            "is not allowed",
            format!("Use {path}.labels."),
        );
    }
    for (key, _) in
        node.labels.iter().filter(|(key, value)| !is_label_key(key) || !is_label_value(value))
    {
        violations.add(
            format!("{path}.labels.{key}"),
            "is not a valid Kubernetes label",
            LABEL_SYNTAX,
        );
    }
}

const LABEL_SYNTAX: &str =
    "Use at most 63 letters, digits, `-`, `_` and `.`, with a letter or digit at each end.";

fn check_group(group: &WorkerGroupSpec, path: &str, violations: &mut Violations) {
    if !is_label_value(&group.group_name) {
        violations.add(format!("{path}.groupName"), "is not a valid label value", LABEL_SYNTAX);
    }
    violations.at_least(format!("{path}.minReplicas"), group.min_replicas, 0);
    violations.at_least(format!("{path}.maxReplicas"), group.max_replicas, 0);
    violations.at_least(format!("{path}.numOfHosts"), group.num_of_hosts, 0);
    if i64::from(group.num_of_hosts) > MAX_WORKERS {
        violations.add(
            format!("{path}.numOfHosts"),
            format!("is {}", group.num_of_hosts),
            format!("Use {MAX_WORKERS} or less."),
        );
    }
    if group.min_replicas > group.max_replicas {
        let problem =
            format!("is {}, above maxReplicas {}", group.min_replicas, group.max_replicas);
        violations.add(
            format!("{path}.minReplicas"),
            problem,
            "Lower minReplicas or raise maxReplicas.",
        );
    }
}

fn check_size(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let largest =
        spec.worker_group_specs.iter().enumerate().max_by_key(|(_, group)| group.wanted_pods());
    if let Some((index, _)) = largest.filter(|_| spec.wanted_workers() > MAX_WORKERS) {
        violations.add(
            format!("{path}.workerGroupSpecs[{index}].replicas"),
            format!(
                "brings the cluster to {} worker pods, and the limit is {MAX_WORKERS}",
                spec.wanted_workers()
            ),
            "Lower replicas, minReplicas or numOfHosts.",
        );
    }
}
