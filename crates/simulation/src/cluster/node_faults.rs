//! Injects the faults that strike a whole node.

use serde_json::json;

use super::machines::{Ending, Outage};
use super::node_controller::COLLECTION_DELAY;
use crate::api::{NODES, PODS, set_condition};
use crate::clock::SECOND;
use crate::coverage::CoveragePoint::{
    self, Drain, HardwareFault, NodeShutdown, Partition, PowerCut,
};
use crate::user::pick;
use crate::world::World;

impl World {
    pub fn harm_nodes(&mut self) {
        if self.is_calm() {
            return;
        }
        for fault in [PowerCut, Partition, NodeShutdown, Drain, HardwareFault] {
            let Some(node) = self.strikes(fault).then(|| self.busy_node()).flatten() else {
                continue;
            };
            self.harm(&node, fault);
        }
    }

    /// A reachable node that has a pod.
    fn busy_node(&mut self) -> Option<String> {
        let nodes = self.server.list(PODS).map(|pod| pod.node());
        let nodes = nodes.filter(|node| !node.is_empty() && self.machines.is_reachable(node));
        self.rng.choice(nodes.collect::<Vec<_>>()).map(str::to_owned)
    }

    fn harm(&mut self, node: &str, fault: CoveragePoint) {
        self.note_fault(fault, || node);
        match fault {
            Drain => {
                for pod in self.pods_on(node).iter().filter(|pod| !pod.is_terminating) {
                    self.evict(pod, "EvictionByEvictionAPI");
                }
            }
            HardwareFault => {
                let Some(node) = self.server.get("", NODES, node).cloned() else { return };
                let condition = json!({"type": "GpuUnhealthy", "status": "True"});
                self.server.edit(&node, |json| set_condition(json, condition));
            }
            Partition => self.begin_outage(node, false),
            _ => {
                if fault == NodeShutdown {
                    self.shut_down_pods(node);
                }
                self.cut_power(node);
                self.begin_outage(node, true);
            }
        }
    }

    fn begin_outage(&mut self, node: &str, is_off: bool) {
        // Two silent nodes, or an attached volume, can rightly hold a pod back for ever. Without
        // access to Nodes, the operator cannot tell that an unready pod is lost.
        let may_stay_silent = !self.scenario.fleet.has_volume
            && self.scenario.fleet.may_read_nodes
            && self.machines.outages.values().all(|it| it.ending != Ending::StaysSilent);
        let last = if may_stay_silent { Ending::StaysSilent } else { Ending::Returns };
        let endings = [Ending::Returns, Ending::Deleted, Ending::OutOfService, last];
        let ending = if is_off { pick(&mut self.rng, &endings) } else { Ending::Returns };
        let noticed_at = self.now() + self.scenario.fleet.notice;
        let ends_at = match ending {
            Ending::StaysSilent => noticed_at + self.scenario.fleet.toleration,
            _ if self.rng.u8(..4) == 0 => self.rng.u64(self.now() + SECOND..=noticed_at),
            _ => noticed_at + self.rng.u64(..80 * SECOND),
        };
        self.trace.note(self.server.now, node, || format!("{ending:?} at {ends_at} ms"));
        let collection = if ending == Ending::Returns { 0 } else { COLLECTION_DELAY };
        self.machines.settles_at = self.machines.settles_at.max(ends_at + collection);
        self.machines
            .outages
            .insert(node.to_owned(), Outage { is_off, noticed_at, ending, ends_at });
    }
}
