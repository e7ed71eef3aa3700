//! Injects the faults that strike one pod.

use std::sync::Arc;

use super::programs::Exit;
use crate::api::{NODES, Object, PODS};
use crate::coverage::CoveragePoint::{self, *};
use crate::invariants::End;
use crate::user::{BAD_NODE, NEIGHBOUR};
use crate::world::{Author, World};

impl World {
    pub fn kill_pods(&mut self) {
        if self.is_calm() {
            return;
        }
        for fault in
            [PodEvicted, ContainerCrashed, PodDeleted, PodVanished, Preemption, NeighbourCrashed]
        {
            let strikes = fault == NeighbourCrashed || self.strikes(fault);
            if let Some(pod) = strikes.then(|| self.victim(fault)).flatten() {
                self.kill(&pod, fault);
            }
        }
        if let Some(head) = self.ray.take_news().filter(|_| self.strikes(HeadLostAtSubmission)) {
            self.kill_head_and_submitter(&head);
        }
    }

    /// Destroys all that knows of a submission, before the operator can learn of it.
    fn kill_head_and_submitter(&mut self, head: &str) {
        self.checker.coverage.reach(HeadLostAtSubmission);
        let is_submitter =
            |pod: &Object| pod.json["metadata"]["ownerReferences"][0]["kind"] == "Job";
        let pods = self.server.list(PODS).filter(|pod| pod.uid == head || is_submitter(pod));
        for pod in pods.cloned().collect::<Vec<_>>() {
            let crashes = self.kubelet.runs(&pod) && self.rng.bool();
            self.kill(&pod, if crashes { ContainerCrashed } else { PodVanished });
        }
    }

    pub fn kill(&mut self, pod: &Object, fault: CoveragePoint) {
        self.note_fault(fault, || pod);
        // If the node is off and seems ready, its peers' crashes seem to precede the preemption.
        let seems_ready =
            self.server.get("", NODES, pod.node()).is_some_and(|it| it.holds("Ready"));
        if fault != Preemption || (seems_ready && self.machines.is_off(pod.node())) {
            self.checker.note_failure(pod);
        }
        let code = if fault == ContainerCrashed && self.rng.bool() { 1 } else { 137 };
        let exit = Exit::with(code);
        match fault {
            Preemption => self.evict(pod, "PreemptionByScheduler"),
            PodEvicted => self.with_sandbox(pod, |world, it| world.end(it, &exit, End::Failed)),
            ContainerCrashed | NeighbourCrashed => {
                self.with_sandbox(pod, |world, it| world.crash(it, &exit, End::Failed));
            }
            _ => self.server.remove(pod, (fault == PodVanished).then_some(0)),
        }
        self.review(Author::Cluster);
    }

    /// Replaces a pod with an unrelated pod of the same name, just before a write reaches it.
    pub fn usurp(&mut self, namespace: &str, name: &str) {
        let pod = self.server.get(namespace, PODS, name).filter(|pod| pod.owner.is_some());
        let Some(pod) = pod.cloned() else { return };
        self.note_fault(PodUsurped, || &pod);
        self.checker.note_failure(&pod);
        self.server.remove(&pod, Some(0));
        self.review(Author::Cluster);
        self.imitate(namespace, name, pod.json["metadata"]["labels"].clone());
    }

    fn victim(&mut self, fault: CoveragePoint) -> Option<Arc<Object>> {
        let runs = |pod: &Object| self.kubelet.runs(pod) && !pod.is_terminating;
        let pods = self.server.list(PODS).filter(|pod| match fault {
            NeighbourCrashed => pod.namespace == NEIGHBOUR && pod.node() == BAD_NODE && runs(pod),
            PodEvicted | ContainerCrashed => runs(pod),
            Preemption => !pod.node().is_empty() && !pod.has_ended() && !pod.is_terminating,
            _ => pod.owner.is_some(),
        });
        self.rng.choice(pods.collect::<Vec<_>>()).cloned()
    }
}
