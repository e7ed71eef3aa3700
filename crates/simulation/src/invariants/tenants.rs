//! Invariants: a pod avoids a node only for its own tenant's reasons, and no Node is written to.

use super::{Checker, Invariant};
use crate::api::{NODES, Object, Request, Server};
use crate::cluster::avoided_nodes;
use crate::coverage::CoveragePoint;
use crate::user::{BAD_NODE, NEIGHBOUR};

impl Checker {
    pub(super) fn review_affinity(&mut self, pod: &Object, server: &Server) {
        let blames = |namespace: &str, node: &str| {
            self.ledger.grievances.contains(&(namespace.to_owned(), node.to_owned()))
        };
        let is_broken = |node: &str| {
            let mut states = server.states_since(0);
            states.any(|it| it.resource == NODES && it.name == node && it.holds("GpuUnhealthy"))
        };
        let is_unmoved = blames(NEIGHBOUR, BAD_NODE) && !blames(&pod.namespace, BAD_NODE);
        if let Some(node) =
            avoided_nodes(pod).find(|it| !blames(&pod.namespace, it) && !is_broken(it))
        {
            let what = format!("{pod} avoids {node}, where its tenant had no trouble");
            return self.convict(Invariant::NoSteering, what);
        }
        self.reach_if(avoided_nodes(pod).next().is_some(), CoveragePoint::NodeAvoided);
        self.reach_if(is_unmoved, CoveragePoint::NeighbourIgnored);
    }

    /// Checks an operator's request, whether or not it changes anything.
    pub fn review_request(&mut self, request: &Request) {
        if request.is_write() && request.route().resource == NODES {
            self.convict(Invariant::NodesUntouched, format!("the operator sent {request}"));
        }
    }
}
