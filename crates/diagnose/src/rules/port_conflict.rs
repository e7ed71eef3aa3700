//! `port-conflict`: a port of the user's has the number on which Ray exports metrics.

use model::diagnosis::Severity;
use model::ray::node::{METRICS_PORT, Node};

use crate::{Evidence, Finding};

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    evidence
        .ray
        .iter()
        .flat_map(|ray| ray.spec.nodes(ray.path))
        .filter_map(|(path, node)| conflict(&path, &node))
        .collect()
}

fn conflict(path: &str, node: &Node) -> Option<Finding> {
    let number = node.port(METRICS_PORT);
    let containers = node.template.spec.containers.iter().enumerate();
    let mut ports =
        containers.flat_map(|(index, container)| container.ports.iter().map(move |port| (index, container, port)));
    let (_, container, port) = ports.find(|(index, _, port)| {
        let is_rays_own = *index == 0 && (port.name.is_empty() || port.name.contains("metrics"));
        port.container_port == number && port.protocol.is_tcp() && !is_rays_own
    })?;
    let summary = format!(
        "port {:?} of container {} is {number}, where Ray exports metrics; only one of them can listen there",
        port.name, container.name
    );
    let fix = format!("If your process uses the port, set {path}.rayStartParams.{} to a free one.", METRICS_PORT.param);
    Some(Finding::new("port-conflict", Severity::Note, summary, fix))
}
