//! A scheduler that picks among the ready nodes at random. Nodes are never full.

use serde_json::json;

use crate::api::{NODES, Object, PODS, items, text};
use crate::user::{BAD_NODE, NEIGHBOUR};
use crate::world::World;

/// The nodes that the pod's affinity asks the scheduler to choose last.
pub fn avoided_nodes(pod: &Object) -> impl Iterator<Item = &str> {
    let affinity = &pod.spec()["affinity"]["nodeAffinity"];
    items(&affinity["preferredDuringSchedulingIgnoredDuringExecution"])
        .iter()
        .flat_map(|term| items(&term["preference"]["matchFields"]))
        .filter(|field| field["operator"] == "NotIn")
        .flat_map(|field| items(&field["values"]))
        .map(text)
}

impl World {
    pub fn schedule_pods(&mut self) {
        let waiting =
            self.server.list(PODS).filter(|it| it.owner.is_some() && it.node().is_empty());
        for pod in waiting.cloned().collect::<Vec<_>>() {
            let ready = self.server.list(NODES).filter(|node| node.holds("Ready"));
            let mut nodes: Vec<_> = ready.map(|node| node.name.clone()).collect();
            self.rng.shuffle(&mut nodes);
            let best = nodes.iter().min_by_key(|&node| {
                let is_favoured = pod.namespace == NEIGHBOUR && node == BAD_NODE;
                (avoided_nodes(&pod).any(|it| it == node), !is_favoured)
            });
            if let Some(node) = best {
                self.server.edit(&pod, |json| json["spec"]["nodeName"] = json!(node));
            }
        }
    }
}
