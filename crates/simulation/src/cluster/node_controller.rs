//! What Kubernetes does about a node that stops reporting: the node lifecycle controller, taint
//! eviction and the pod garbage collector.

use std::sync::Arc;

use serde_json::json;

use super::machines::{Ending, Outage};
use crate::api::{NODES, Object, PODS, UNREACHABLE, set_condition};
use crate::clock::{self, Millis, SECOND};
use crate::coverage::CoveragePoint;
use crate::world::World;

pub const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
/// How long the pod garbage collector takes to remove the pods of a node that is known to be off.
pub(super) const COLLECTION_DELAY: Millis = 20 * SECOND;

impl World {
    pub fn control_nodes(&mut self) {
        let now = self.now();
        for (name, outage) in self.machines.outages.clone() {
            match self.server.get("", NODES, &name).cloned() {
                Some(node) if !node.has_taint(OUT_OF_SERVICE) => self.control(&node, outage),
                _ if now >= outage.ends_at + COLLECTION_DELAY => self.collect_pods(&name),
                _ => {}
            }
        }
    }

    fn control(&mut self, node: &Object, outage: Outage) {
        let (now, is_over) = (self.now(), self.now() >= outage.ends_at);
        match (outage.ending, node.silent_since()) {
            (Ending::Returns, _) if is_over => self.welcome_back(node, outage),
            (Ending::Deleted, _) if is_over => {
                self.note_fault(CoveragePoint::NodeDeleted, || node);
                self.server.remove(node, None);
                self.add_node();
            }
            (Ending::OutOfService, Some(_)) if is_over => {
                self.note_fault(CoveragePoint::OutOfService, || node);
                self.set_node(node, "Unknown", &[UNREACHABLE, OUT_OF_SERVICE]);
                self.evict_for_taint(&node.name);
                self.add_node();
            }
            (_, None) if now >= outage.noticed_at => self.mark_silent(node),
            (_, Some(since)) if now >= since + self.scenario.fleet.toleration => {
                self.evict_for_taint(&node.name);
            }
            _ => {}
        }
    }

    fn set_node(&mut self, node: &Object, ready: &str, taints: &[&str]) {
        let now = clock::text(self.now());
        self.server.edit(node, |json| {
            set_condition(
                json,
                json!({"type": "Ready", "status": ready, "lastTransitionTime": now}),
            );
            json["spec"]["taints"] =
                taints.iter().map(|key| json!({"key": key, "effect": "NoExecute"})).collect();
        });
    }

    fn mark_silent(&mut self, node: &Object) {
        self.checker.coverage.reach(CoveragePoint::NodeSilent);
        self.set_node(node, "Unknown", &[UNREACHABLE]);
        let now = clock::text(self.now());
        for pod in self.pods_on(&node.name) {
            self.checker.note_disruption(&pod);
            if pod.holds("Ready") {
                let unready =
                    json!({"type": "Ready", "status": "False", "lastTransitionTime": now});
                self.server.edit(&pod, |json| set_condition(json, unready));
            }
        }
    }

    fn welcome_back(&mut self, node: &Object, outage: Outage) {
        let mark = if outage.is_off {
            CoveragePoint::NodeRebooted
        } else {
            CoveragePoint::PartitionHealed
        };
        self.note_fault(mark, || node);
        self.machines.outages.remove(&node.name);
        self.kubelet.report_all_on(&node.name);
        if node.silent_since().is_some() {
            self.set_node(node, "True", &[]);
        }
    }

    fn evict_for_taint(&mut self, node: &str) {
        for pod in self.pods_on(node).iter().filter(|pod| !pod.is_terminating) {
            self.checker.coverage.reach(CoveragePoint::TaintEviction);
            self.evict(pod, "DeletionByTaintManager");
        }
    }

    fn collect_pods(&mut self, node: &str) {
        for pod in self.pods_on(node) {
            self.checker.coverage.reach(CoveragePoint::PodCollected);
            if !pod.has_ended() {
                self.target(&pod, "DeletionByPodGC");
                let Some(pod) = self.server.current(&pod).cloned() else { continue };
                self.server.edit(&pod, |json| json["status"]["phase"] = json!("Failed"));
            }
            self.server.remove(&pod, Some(0));
        }
    }

    /// Gives the reason in a `DisruptionTarget` condition, and then deletes the pod gracefully.
    pub fn evict(&mut self, pod: &Object, reason: &str) {
        self.target(pod, reason);
        self.server.remove(pod, None);
    }

    pub(super) fn target(&mut self, pod: &Object, reason: &str) {
        self.checker.note_disruption(pod);
        let now = clock::text(self.now());
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": reason, "lastTransitionTime": now});
        self.server.edit(pod, |json| set_condition(json, condition));
    }

    pub(super) fn pods_on(&self, node: &str) -> Vec<Arc<Object>> {
        self.server.list(PODS).filter(|pod| pod.node() == node).cloned().collect()
    }
}
