//! Invariant: a pod on a lost node does not hold its workload up where giving it up is safe.

use std::sync::Arc;

use super::Invariant;
use super::history::History;
use super::wanted;
use super::writers::has_claim;
use crate::api::{CLUSTERS, JOB_SETS, NODES, Object, PODS};
use crate::clock::{Millis, SECOND};
use crate::cluster::is_head;
use crate::coverage::CoveragePoint;
use crate::world::World;

/// What is left of the 90 s after a power cut, once Kubernetes has noticed.
const DEADLINE: Millis = 40 * SECOND;
/// How long the operator may take to get over its own faults.
const AFTER_FAULTS: Millis = 60 * SECOND;

impl World {
    pub(super) fn check_recovery(&mut self) {
        if self.checker.is_blind_to_nodes {
            return;
        }
        let silent: Vec<_> = self.server.list(NODES).filter(|it| !it.holds("Ready")).collect();
        let is_late =
            |node: &Object| node.silent_since().is_some_and(|it| self.now() >= it + DEADLINE);
        let late: Vec<_> = silent.iter().filter(|node| is_late(node)).collect();
        let is_outage = 2 * silent.len() > self.server.list(NODES).count();
        for node in late {
            for pod in self.server.list(PODS).filter(|it| it.node() == node.name && !it.has_ended())
            {
                if has_claim(pod) {
                    self.checker.coverage.reach_once(CoveragePoint::HeldForVolume);
                } else if is_outage {
                    self.checker.coverage.reach_once(CoveragePoint::HeldInOutage);
                } else if self.now() >= self.faults.end + AFTER_FAULTS
                    && self.now() >= self.last_node_change() + DEADLINE
                    && self.holds_others_up(pod)
                {
                    self.checker.convict(Invariant::Recovers, format!("{pod} is still on {node}"));
                }
            }
        }
    }

    fn last_node_change(&self) -> Millis {
        let times =
            self.server.list(NODES).map(|node| &node.condition("Ready")["lastTransitionTime"]);
        times.filter_map(|time| crate::clock::parse(time.as_str()?)).max().unwrap_or(0)
    }

    /// Whether the pod is a Ray worker or a collective's rank, and a peer waits on a healthy node.
    fn holds_others_up(&self, pod: &Object) -> bool {
        let Some(owner) = self.server.all().find(|it| pod.is_owned_by(&it.uid)) else {
            return false;
        };
        let mut peers = self.server.children(PODS, &owner.uid).filter(|it| wanted::is_healthy(it));
        if owner.is_terminating {
            false
        } else if owner.resource == CLUSTERS {
            !is_head(pod) && peers.any(|peer| is_head(peer))
        } else if owner.resource == JOB_SETS {
            let has_finished = |it: &Arc<Object>| it.status()["phase"] == "Succeeded";
            wanted::is_collective(owner)
                && wanted::end(owner).is_none()
                && !self.server.children(PODS, &owner.uid).any(has_finished)
                && peers.next().is_some()
        } else {
            !wanted::role(pod).is_empty()
                && wanted::is_collective(owner)
                && !wanted::runs_once(owner)
                && wanted::end(owner).is_none()
                && History::of(owner).finished().is_empty()
                && peers.any(|peer| !wanted::is_launcher(peer))
        }
    }
}
