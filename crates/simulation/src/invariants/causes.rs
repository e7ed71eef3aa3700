//! Invariant: no healthy pod is deleted without a cause, directly or with its cluster.

use std::collections::BTreeSet;

use super::wanted::{self, GROUP, REPLICA};
use super::writers::{is_known_to_be_off, may_seem_lost};
use super::{Checker, Invariant, owner_states};
use crate::api::{CLUSTERS, JOB_SETS, Object, PODS, Server, Version, items};
use crate::cluster::is_head;
use crate::coverage::CoveragePoint;
use crate::process::ProcessId;
use crate::world::Author;

/// One deletion, and the versions from which its author may have read the cluster.
struct Case<'a> {
    checker: &'a Checker,
    server: &'a Server,
    victim: &'a Object,
    process: ProcessId,
    knows: Version,
    /// The version that the victim's creator had seen. Some causes count from here, because the
    /// operator finishes a teardown even if its cause goes away.
    born: Version,
}

impl Checker {
    /// `victim` is the object as it was before the deletion.
    pub(super) fn review_deletion(
        &mut self,
        victim: &Object,
        process: ProcessId,
        knows: Version,
        server: &Server,
    ) {
        let is_harmless = match &*victim.resource {
            PODS => {
                !wanted::is_healthy(victim)
                    || may_seem_lost(victim, self.knows_of_node(victim, knows, server), server)
            }
            _ => !server.children(PODS, &victim.uid).any(|pod| wanted::is_healthy(pod)),
        };
        let Some(Author::Operator { knows: born, .. }) =
            self.maker_of(victim).filter(|_| !is_harmless)
        else {
            return;
        };
        match (Case { checker: self, server, victim, process, knows, born: born.min(knows) })
            .cause()
        {
            Some(cause) => self.coverage.reach(cause),
            None => self
                .convict(Invariant::NoNeedlessDeletion, format!("{victim} was healthy and wanted")),
        }
    }
}

impl Case<'_> {
    fn cause(&self) -> Option<CoveragePoint> {
        let lifelong = owner_states(self.victim, self.born, self.server);
        let lately = owner_states(self.victim, self.knows, self.server);
        if lifelong.iter().any(|owner| wanted::is_suspended(owner)) {
            return Some(CoveragePoint::Suspended);
        }
        if lately.iter().any(|owner| owner.is_terminating) {
            return Some(CoveragePoint::CleanedUp);
        }
        match &*lately.first()?.resource {
            CLUSTERS => lately.iter().find_map(|cluster| self.of_ray_pod(cluster)),
            "rayjobs" if is_edited_before_running(&lifelong, &lately) => {
                Some(CoveragePoint::Outdated)
            }
            "rayjobs" => self.is_attempt_over().then_some(CoveragePoint::AttemptOver),
            "rayservices" => lifelong
                .iter()
                .any(|it| !wanted::fits(self.victim, it))
                .then_some(CoveragePoint::Outdated),
            JOB_SETS => self.of_pod_in_job_set(&lately),
            _ => lately.iter().find_map(|job| self.of_rank(job)),
        }
    }

    fn of_ray_pod(&self, cluster: &Object) -> Option<CoveragePoint> {
        let (pod, group) = (self.victim, wanted::group_of(self.victim, cluster));
        let family = || self.peers_since(self.knows);
        let is_mate = |other: &&Object| {
            other.uid == pod.uid
                || (!pod.label(REPLICA).is_empty() && other.label(REPLICA) == pod.label(REPLICA))
        };
        let replica = || family().filter(is_mate);
        // Under any strategy, an outdated pod that has not started is replaced.
        let is_unstarted = |it: &Object| it.uid == pod.uid && it.status()["phase"] == "Pending";
        if (wanted::is_outdated(pod, cluster) && family().any(is_unstarted))
            || (wanted::recreates(cluster)
                && family().any(|other| wanted::is_outdated(other, cluster)))
            || (wanted::rolls(cluster) && replica().any(|mate| wanted::is_outdated(mate, cluster)))
        {
            return Some(CoveragePoint::Outdated);
        }
        if is_head(pod) {
            return None;
        }
        let named = items(&group["scaleStrategy"]["workersToDelete"]);
        if replica().any(|mate| named.iter().any(|name| *name == mate.name)) {
            return Some(CoveragePoint::WorkerNamed);
        }
        let is_known = |other: &&Object| other.version <= self.knows;
        if wanted::hosts(group) > 1
            && (replica()
                .any(|mate| mate.uid != pod.uid && (mate.is_terminating || mate.has_ended()))
                || replica().filter(is_known).count() < wanted::hosts(group))
        {
            return Some(CoveragePoint::ReplicaBroken);
        }
        let stays = |other: &&Object| {
            !other.is_terminating && self.checker.deleted_by.get(&other.uid) != Some(&self.process)
        };
        let members = family().filter(|other| other.label(GROUP) == pod.label(GROUP)).filter(stays);
        let count = members.map(|other| &other.uid).collect::<BTreeSet<_>>().len();
        (count > wanted::workers(group, cluster)).then_some(CoveragePoint::ScaledDown)
    }

    fn of_rank(&self, job: &Object) -> Option<CoveragePoint> {
        if !wanted::has_place(self.victim, job) {
            return Some(CoveragePoint::ScaledDown);
        }
        // A pod that is not scheduled cannot be stopped in any other way.
        let seems_unscheduled = |it: &Object| it.uid == self.victim.uid && it.node().is_empty();
        let is_deleted_at_end = job.spec()["runPolicy"]["cleanPodPolicy"] != "None"
            || self.peers_since(self.knows).any(seems_unscheduled);
        if wanted::end(job).is_some() && is_deleted_at_end {
            return Some(CoveragePoint::CleanedUp);
        }
        if self.is_edited_while_idle() {
            return Some(CoveragePoint::Outdated);
        }
        // A rank that the operator itself deleted does not justify a restart.
        let is_loss = |peer: &Object| {
            (peer.is_terminating || peer.status()["phase"] == "Failed")
                && self.checker.lost.contains(&peer.uid)
        };
        let restarts_whole = job.annotation("heliostat.dev/restart-scope") == "Job";
        // A pod that is removed unseen counts as disrupted.
        let is_disrupted = |peer: &Object| {
            self.checker.ledger.disrupted.contains(&peer.uid)
                || (peer.is_gone && is_loss(peer))
                || (!peer.has_ended()
                    && !peer.node().is_empty()
                    && is_known_to_be_off(peer, self.server))
        };
        let is_cause = |peer: &Object| {
            (restarts_whole && is_loss(peer))
                || ((restarts_whole || wanted::is_collective(job)) && is_disrupted(peer))
        };
        // A rank that crashed when a peer was disrupted gets a new pod, although it may run again.
        let has_crashed = self.victim.status()["containerStatuses"][0]["restartCount"] != 0;
        let is_independent = job.annotation("heliostat.dev/restart-scope") == "Pod";
        if has_crashed && !is_independent && self.peers_since(self.born).any(is_disrupted) {
            return Some(CoveragePoint::RankReplaced);
        }
        self.peers_since(self.born).any(is_cause).then_some(CoveragePoint::WholeJobRestarted)
    }

    fn of_pod_in_job_set(&self, states: &[&Object]) -> Option<CoveragePoint> {
        if states.iter().any(|set| wanted::end(set).is_some()) {
            return Some(CoveragePoint::CleanedUp);
        }
        let is_cause = |peer: &Object| {
            wanted::attempt(peer) == wanted::attempt(self.victim)
                && (self.checker.ledger.disrupted.contains(&peer.uid)
                    || self.checker.lost.contains(&peer.uid)
                    || may_seem_lost(peer, self.knows, self.server))
        };
        // A Job that has taken a stopped pod for finished is replaced, even among independent pods.
        let is_whole = states.iter().any(|set| wanted::is_collective(set));
        let is_concerned = |peer: &&Object| is_whole || peer.controller == self.victim.controller;
        let mut peers = self.peers_since(0).filter(is_concerned);
        peers.any(is_cause).then_some(CoveragePoint::WholeJobRestarted)
    }

    /// Whether the job's replica specs were edited after its first pod was created, and its ranks
    /// have not all kept running since.
    fn is_edited_while_idle(&self) -> bool {
        let made_from = |peer: &Object| match self.checker.maker_of(peer)? {
            Author::Operator { knows, .. } => Some(knows),
            _ => None,
        };
        let first = self.peers_since(self.born).filter_map(made_from).fold(self.born, Version::min);
        let states = owner_states(self.victim, first, self.server);
        let Some(original) = states.first() else { return false };
        let Some(edit) =
            states.iter().find(|job| wanted::role_specs(job) != wanted::role_specs(original))
        else {
            return false;
        };
        let since = edit.version.min(self.knows);
        let size: u64 = wanted::roles(original).map(|(_, count)| count).sum();
        let present = self.peers_since(since).filter(|peer| peer.version <= since && !peer.is_gone);
        (present.count() as u64) < size
            || self.peers_since(since).any(|peer| !peer.is_gone && !wanted::is_healthy(peer))
    }

    /// Judges by what happened to the job's cluster and submitter, and ignores the job's status.
    fn is_attempt_over(&self) -> bool {
        let has_stopped = |pod: &Object| {
            let mut containers = items(&pod.status()["containerStatuses"]).iter();
            pod.is_terminating
                || containers.any(|it| {
                    ["state", "lastState"].iter().any(|state| it[state]["terminated"].is_object())
                })
        };
        self.checker.with_result.contains(&self.victim.name)
            || self.server.states_since(self.born).any(|it| match &*it.resource {
                PODS => {
                    it.is_owned_by(&self.victim.uid)
                        && is_head(it)
                        && (has_stopped(it) || self.checker.ledger.disrupted.contains(&it.uid))
                }
                "jobs" => {
                    it.owner == self.victim.owner
                        && (it.holds("Failed")
                            || it.holds("Complete")
                            || self.checker.has_disrupted_pod(&it.uid, self.server))
                }
                _ => false,
            })
    }

    /// Every version of the pods that have the victim's owner, including the victim.
    fn peers_since(&self, version: Version) -> impl Iterator<Item = &Object> {
        self.server
            .states_since(version)
            .filter(|it| it.resource == PODS && it.owner == self.victim.owner)
    }
}

/// Whether a RayJob's entrypoint has changed, and its status does not yet say that Ray runs it.
fn is_edited_before_running(lifelong: &[&Object], lately: &[&Object]) -> bool {
    let is_edited = lifelong
        .windows(2)
        .any(|pair| pair[0].spec()["entrypoint"] != pair[1].spec()["entrypoint"]);
    is_edited
        && lately
            .iter()
            .any(|job| matches!(job.status()["jobStatus"].as_str(), None | Some("PENDING")))
}
