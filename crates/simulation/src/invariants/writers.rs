//! Invariant: a second copy starts only if the first has stopped, cannot advance, or has used up its
//! toleration.

use super::history::History;
use super::ledger::Run;
use super::wanted::{self, REPLICATED_JOB};
use super::{Checker, Invariant, job_sets, owner_states};
use crate::api::{JOB_SETS, NODES, Object, PODS, Server, Version, items};
use crate::clock::{Millis, SECOND};
use crate::cluster::{OUT_OF_SERVICE, is_head};
use crate::coverage::CoveragePoint;

/// A node that is late by less than this restarts nothing.
const HEARTBEAT: Millis = 10 * SECOND;

impl Checker {
    /// Checks an operator's deletion of a pod without a grace period, which frees the pod's name
    /// whether or not the pod has stopped.
    pub(super) fn review_release(&mut self, pod: &Object, knows: Version, server: &Server) {
        if pod.node().is_empty() || pod.has_ended() {
            return;
        }
        self.released.insert(pod.uid.clone());
        let is_outage = !self.is_blind_to_nodes && is_outage(knows, server);
        let knows = self.knows_of_node(pod, knows, server);
        match release(pod, is_outage, knows, server) {
            Ok(mark) => self.coverage.reach(mark),
            Err(why) => self.convict(Invariant::OneWriter, format!("{pod} is given up, but {why}")),
        }
    }

    /// An operator that may not read Nodes knows a node only by the state of the pod.
    pub(super) fn knows_of_node(&self, pod: &Object, knows: Version, server: &Server) -> Version {
        let seen =
            server.states_since(knows).find(|it| self.is_blind_to_nodes && it.uid == pod.uid);
        seen.map_or(knows, |it| it.version.min(knows))
    }

    /// Checks a rank that starts while an earlier copy of it really still runs.
    pub(super) fn review_copies_of_rank(&mut self, pod: &Object, server: &Server) {
        let is_copy = |run: &&Run| {
            run.end.is_none()
                && run.pod.namespace == pod.namespace
                && wanted::host(&run.pod) == wanted::host(pod)
        };
        let Some(old) = self.ledger.runs.iter().find(is_copy).map(|run| run.pod.clone()) else {
            return;
        };
        // Whoever else removes a pod by force answers for it.
        if !self.released.contains(&old.uid) || is_idle_worker(&old, server) {
            return;
        }
        if has_waited(&old, server) {
            self.coverage.reach(CoveragePoint::SecondCopyAfterWait);
        } else if self.is_blocked(&old, server) {
            self.coverage.reach(CoveragePoint::SecondCopyOfBlockedRank);
        } else {
            self.convict(Invariant::OneWriter, format!("{pod} still advances on {}", old.node()));
        }
    }

    /// Whether the rank needs a peer that has stopped, and no peer that could be stopped still runs.
    fn is_blocked(&self, pod: &Object, server: &Server) -> bool {
        let (states, attempt) = (owner_states(pod, 0, server), wanted::attempt(pod));
        let Some(job) = states.last() else { return false };
        let is_removed_by_others =
            |pod: &Object| server.current(pod).is_none() && !self.released.contains(&pod.uid);
        let runs = self.ledger.runs_of(&job.uid, attempt);
        let running: Vec<_> =
            runs.filter(|it| it.end.is_none() && !is_removed_by_others(&it.pod)).collect();
        if job.resource == JOB_SETS {
            let group = pod.label(REPLICATED_JOB);
            let size = job_sets::hosts(job).filter(|host| host.contains(group)).count();
            return running.len() < size
                && running.iter().all(|run| self.released.contains(&run.pod.uid));
        }
        let size = states.iter().map(|job| wanted::collective_size(job)).max().unwrap_or(0);
        let mut histories = states.iter().map(|job| History::of(job));
        // Once a rank has finished, the others may be saving their results alone.
        !histories.any(|it| it.attempt() == attempt && !it.finished().is_empty())
            && running.iter().filter(|run| !wanted::is_launcher(&run.pod)).count() < size
            && running.iter().all(|run| server.current(&run.pod).is_none())
    }

    /// Checks a RayJob's submission while the head of an earlier attempt really still runs the job.
    pub fn review_copy_of_job(&mut self, old_head: &str, new_head: &str, server: &Server) {
        let find = |uid: &str| server.states_since(0).filter(|it| it.uid == uid).last();
        let job_of = |head: &Object| find(head.owner.as_ref()?)?.owner.as_ref();
        let Some((old, new)) = find(old_head).zip(find(new_head)) else { return };
        let is_removed_by_others = old.is_gone && !self.released.contains(&old.uid);
        if job_of(old).is_none() || job_of(old) != job_of(new) || is_removed_by_others {
            return;
        }
        if has_waited(old, server) {
            self.coverage.reach(CoveragePoint::SecondCopyAfterWait);
        } else {
            self.convict(Invariant::OneWriter, format!("{old} still runs the job of {new}"));
        }
    }
}

/// Whether this is an MPI worker that was removed before its launcher started, and so never got
/// any work.
fn is_idle_worker(pod: &Object, server: &Server) -> bool {
    let is_mpi = owner_states(pod, 0, server).last().is_some_and(|job| job.resource == "mpijobs");
    let is_launch = |it: &Object| {
        it.owner == pod.owner
            && wanted::is_launcher(it)
            && wanted::attempt(it) == wanted::attempt(pod)
            && !it.node().is_empty()
            && it.status()["phase"] != "Pending"
    };
    let mut before = server.states_since(0).take_while(|it| !(it.uid == pod.uid && it.is_gone));
    is_mpi && !wanted::is_launcher(pod) && !before.any(is_launch)
}

/// Every state of the pod's node since a version.
pub(super) fn node_states<'a>(
    pod: &'a Object,
    since: Version,
    server: &'a Server,
) -> impl Iterator<Item = &'a Object> + Clone {
    server.states_since(since).filter(|it| it.resource == NODES && it.name == pod.node())
}

pub(super) fn is_known_to_be_off(pod: &Object, server: &Server) -> bool {
    server.get("", NODES, pod.node()).is_none_or(|node| node.has_taint(OUT_OF_SERVICE))
}

/// Whether the operator may have seen the pod's node silent or off.
pub(super) fn may_seem_lost(pod: &Object, knows: Version, server: &Server) -> bool {
    !pod.node().is_empty()
        && (is_known_to_be_off(pod, server)
            || node_states(pod, knows, server).any(|node| node.silent_since().is_some()))
}

/// Whether the pod's toleration, or its workload's shorter timeout, has run out.
fn has_waited(pod: &Object, server: &Server) -> bool {
    let since = node_states(pod, pod.version, server).filter_map(Object::silent_since).min();
    since.is_some_and(|since| server.now >= since + patience(pod, server))
}

fn patience(pod: &Object, server: &Server) -> Millis {
    let toleration = pod.spec()["tolerations"][0]["tolerationSeconds"].as_u64();
    let timeout = owner_states(pod, 0, server).last().and_then(|owner| {
        owner.annotation("heliostat.dev/node-loss-timeout").strip_suffix('s')?.parse().ok()
    });
    toleration.into_iter().chain(timeout).min().unwrap_or(0) * SECOND
}

/// The reason for which the pod may be given up, or why there is none.
fn release(
    pod: &Object,
    is_outage: bool,
    knows: Version,
    server: &Server,
) -> Result<CoveragePoint, &'static str> {
    if is_known_to_be_off(pod, server) {
        return Ok(CoveragePoint::ReleasedOnProof);
    }
    let since = node_states(pod, knows, server).filter_map(Object::silent_since).min();
    let since = since.ok_or("its node reports")?;
    if is_outage {
        return Err("most nodes are silent");
    }
    if has_claim(pod) {
        return Err("its volume is still attached");
    }
    if server.now >= since + patience(pod, server) {
        return Ok(CoveragePoint::ReleasedAfterWait);
    }
    if !needs_others(pod, knows, server) {
        return Err("it may still advance");
    }
    (server.now >= since + HEARTBEAT)
        .then_some(CoveragePoint::ReleasedEarly)
        .ok_or("its node is only late")
}

pub(super) fn has_claim(pod: &Object) -> bool {
    items(&pod.spec()["volumes"]).iter().any(|it| it["persistentVolumeClaim"].is_object())
}

/// Whether most nodes have been silent in every state since a version.
fn is_outage(since: Version, server: &Server) -> bool {
    let states = || server.states_since(since).filter(|it| it.resource == NODES);
    let is_silent =
        |node: &Object| node.silent_since().is_some() && !node.has_taint(OUT_OF_SERVICE);
    let stays_silent = |node: &Object| states().filter(|it| it.uid == node.uid).all(is_silent);
    let silent = server.list(NODES).filter(|node| stays_silent(node)).count();
    let mut others: Vec<_> = states().filter(|it| it.holds("Ready")).map(|it| &it.uid).collect();
    others.sort();
    others.dedup();
    silent > others.len().max(1)
}

/// Whether the pod does nothing without other pods, which the operator may reach.
fn needs_others(pod: &Object, knows: Version, server: &Server) -> bool {
    if !wanted::role(pod).is_empty() || !pod.label(REPLICATED_JOB).is_empty() {
        return owner_states(pod, knows, server).iter().any(|job| wanted::is_collective(job));
    }
    let is_its_head = |it: &&Object| it.resource == PODS && it.owner == pod.owner && is_head(it);
    let mut heads = server.states_since(knows).filter(is_its_head).peekable();
    let is_lost_too = |head: &Object| {
        head.version <= knows
            && !head.is_terminating
            && !head.has_ended()
            && head.node() == pod.node()
    };
    !is_head(pod) && (heads.peek().is_none() || !heads.all(is_lost_too))
}
