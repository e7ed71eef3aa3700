//! The true state of each node's machine, which the API server learns late or never.

use std::collections::BTreeMap;

use serde_json::json;

use crate::api::NODES;
use crate::clock::{self, Millis};
use crate::world::World;

#[derive(Default)]
pub struct Machines {
    count: usize,
    /// By node. A machine without an entry runs and reaches the API server.
    pub(super) outages: BTreeMap<String, Outage>,
    /// When the last effect of the outages so far is due.
    pub settles_at: Millis,
}

#[derive(Clone, Copy)]
pub(super) struct Outage {
    /// False in a partition, where the pods run on.
    pub is_off: bool,
    /// When the node controller misses the heartbeats.
    pub noticed_at: Millis,
    pub ending: Ending,
    pub ends_at: Millis,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Returns,
    Deleted,
    OutOfService,
    /// Nobody ever says that the machine is off.
    StaysSilent,
}

impl Machines {
    pub fn is_reachable(&self, node: &str) -> bool {
        !self.outages.contains_key(node)
    }

    pub fn is_off(&self, node: &str) -> bool {
        self.outages.get(node).is_some_and(|outage| outage.is_off)
    }
}

impl World {
    /// Begins a partition that never heals.
    #[cfg(test)]
    pub fn cut_off(&mut self, node: &str) {
        let (noticed_at, ending) = (self.now() + self.scenario.fleet.notice, Ending::StaysSilent);
        let outage = Outage { is_off: false, noticed_at, ending, ends_at: Millis::MAX };
        self.machines.outages.insert(node.to_owned(), outage);
    }

    pub fn add_node(&mut self) {
        let name = format!("node-{}", self.machines.count);
        self.machines.count += 1;
        let ready = json!({"type": "Ready", "status": "True", "lastTransitionTime": clock::text(self.now())});
        let node =
            json!({"metadata": {"name": name}, "spec": {}, "status": {"conditions": [ready]}});
        // The name is new.
        let _ = self.server.create("", NODES, node);
    }
}
