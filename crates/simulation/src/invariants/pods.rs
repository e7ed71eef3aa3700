//! Invariants: a cluster never has two heads, and one leader never creates more pods than desired.

use super::wanted::{self, GROUP, REPLICA};
use super::{Checker, Invariant, owner_states};
use crate::api::{Object, PODS, Server, Version};
use crate::cluster::is_head;
use crate::coverage::CoveragePoint;
use crate::process::ProcessId;
use crate::world::Author;

impl Checker {
    pub(super) fn review_new_pod(
        &mut self,
        pod: &Object,
        process: ProcessId,
        knows: Version,
        server: &Server,
    ) {
        let is_peer = |other: &Object| {
            other.resource == PODS
                && other.owner == pod.owner
                && other.label(GROUP) == pod.label(GROUP)
        };
        let has_forerunner = server.states_since(0).any(|other| other.is_gone && is_peer(other));
        // Terminating pods count too.
        let peers: Vec<_> = server.list(PODS).filter(|other| is_peer(other)).collect();
        let owner = owner_states(pod, knows, server);

        if is_head(pod) {
            self.reach_if(has_forerunner, CoveragePoint::HeadReplaced);
            if let [first, second, ..] = &peers[..] {
                self.convict(
                    Invariant::OneHead,
                    format!("{first} and {second} are heads of one cluster"),
                );
            }
        } else if wanted::role(pod).is_empty() {
            self.reach_if(has_forerunner, CoveragePoint::WorkerReplaced);
            let is_answerable = |peer: &Object| {
                self.births.get(&peer.uid).is_some_and(|birth| {
                    birth.version <= knows
                        || matches!(birth.author, Author::Operator { process: it, .. } if it == process)
                })
            };
            // A replica that has been begun is completed, even while another is being deleted.
            let is_begun = !pod.label(REPLICA).is_empty()
                && peers
                    .iter()
                    .any(|it| it.uid != pod.uid && it.label(REPLICA) == pod.label(REPLICA));
            let counted = peers.iter().filter(|peer| !(is_begun && peer.is_terminating));
            let count = counted.filter(|peer| is_answerable(peer)).count();
            let most = owner
                .iter()
                .map(|it| wanted::workers(wanted::group_of(pod, it), it))
                .max()
                .unwrap_or(0);
            if count > most {
                self.convict(
                    Invariant::NoSurplus,
                    format!("{pod} makes {count} in a group that wants {most}"),
                );
            }
        } else if peers.iter().filter(|peer| wanted::rank(peer) == wanted::rank(pod)).count() > 1 {
            self.convict(Invariant::NoSurplus, format!("{pod} is the second of its rank"));
        } else if !owner.iter().any(|it| {
            (wanted::has_place(pod, it) || self.is_kept_rank(pod, server))
                && !wanted::is_suspended(it)
                && wanted::end(it).is_none()
        }) {
            self.convict(Invariant::NoSurplus, format!("its job has no place for {pod}"));
        }
    }

    /// Whether the job had this rank when the pod's attempt began. A running job keeps its size
    /// despite an edit.
    fn is_kept_rank(&self, pod: &Object, server: &Server) -> bool {
        let is_peer = |it: &&Object| {
            it.resource == PODS
                && it.owner == pod.owner
                && wanted::attempt(it) == wanted::attempt(pod)
        };
        let first = server.states_since(0).find(is_peer).filter(|first| first.uid != pod.uid);
        first.is_some_and(|first| {
            let states = owner_states(pod, self.creator_knew(first), server);
            states.iter().any(|job| job.version < first.version && wanted::has_place(pod, job))
        }) || server
            .states_since(0)
            .filter(is_peer)
            .any(|it| wanted::host(it) == wanted::host(pod) && it.uid != pod.uid)
    }
}
