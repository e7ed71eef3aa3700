//! Ranks that crash because a disruption took one of their peers.

use std::collections::BTreeSet;

use super::programs::Exit;
use crate::api::{JOB_SETS, Object, PODS, Reply};
use crate::clock::{self, Millis, SECOND};
use crate::coverage::CoveragePoint;
use crate::invariants::{End, REPLICATED_JOB, attempt, is_collective};
use crate::world::World;

const LAST_WORDS: &str =
    "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.7]:4211";

#[derive(Default)]
pub struct Peers {
    /// When each pod, by UID, notices that it has lost a peer.
    doomed: Vec<(Millis, String)>,
    crashed: BTreeSet<String>,
}

impl World {
    /// Called when a disruption has stopped this pod's program.
    pub(super) fn alarm_peers(&mut self, pod: &Object) {
        let Some(job) = self.server.all().find(|it| pod.is_owned_by(&it.uid)).cloned() else {
            return;
        };
        let uses_gloo = matches!(&*job.resource, "pytorchjobs" | "jaxjobs" | JOB_SETS);
        if !uses_gloo || !is_collective(&job) || !self.strikes(CoveragePoint::PeerCrashed) {
            return;
        }
        let group = |pod: &Object| (attempt(pod), pod.label(REPLICATED_JOB).to_owned());
        for peer in self.server.children(PODS, &job.uid) {
            if peer.uid != pod.uid && group(peer) == group(pod) {
                let due = self.server.now + self.rng.u64(..3 * SECOND);
                self.peers.doomed.push((due, peer.uid.clone()));
            }
        }
    }

    pub fn crash_peers(&mut self) {
        let now = self.now();
        for (_, uid) in self.peers.doomed.extract_if(.., |it| it.0 <= now).collect::<Vec<_>>() {
            let peer = self.server.list(PODS).find(|it| it.uid == uid && self.kubelet.runs(it));
            let Some(peer) = peer.cloned() else { continue };
            self.note_fault(CoveragePoint::PeerCrashed, || &peer);
            self.with_sandbox(&peer, |world, it| world.crash(it, &Exit::with(1), End::Failed));
            self.peers.crashed.insert(uid);
        }
    }

    /// Empty for any other pod.
    pub fn log_of(&self, namespace: &str, name: &str) -> Reply {
        match self.server.get(namespace, PODS, name) {
            Some(pod) if self.peers.crashed.contains(&pod.uid) => {
                let line = format!("{} {LAST_WORDS}\n", clock::text(self.now()));
                Reply { code: 200, body: line.into() }
            }
            _ => Reply::plain(200, ""),
        }
    }
}
