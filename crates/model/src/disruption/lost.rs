//! Pods on lost nodes, and when each may be replaced.
//!
//! A silent node may still be running its pods. A replacement would then be a second copy that
//! writes the same checkpoints, so every release needs a reason.

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use super::{Cause, Disruption};
use crate::nodes::{NodeAccess, Nodes};
use crate::time::{Time, after};
use crate::view::{Health, Pod, Proof};

/// How long Kubernetes takes, with its default settings, to notice that a node is silent.
pub const NODE_NOTICE_SECONDS: i64 = 60;
/// How long a kubelet that reports may take to remove a pod after its grace period.
pub const KILL_SECONDS: i64 = 30;
/// One more heartbeat, so that a node that is only late restarts nothing.
const HEARTBEAT_SECONDS: i64 = 10;

#[derive(Clone, Debug)]
pub struct LostPod {
    pub pod: Arc<Pod>,
    /// Since when the node has been silent. `None` if the node is known to be off.
    pub since: Option<Time>,
    pub release: Release,
}

/// Sorted by name, since a large job can lose hundreds of pods and asks about each of its own.
#[derive(Clone, Debug, Default)]
pub struct LostPods(Vec<LostPod>);

/// When the operator gives the pod up, and force-deletes it.
#[derive(Clone, Debug, PartialEq)]
pub enum Release {
    /// Now, because the node is off.
    Stopped(Proof),
    /// When the pod's toleration of an unreachable node runs out.
    Toleration(Timestamp),
    /// When `heliostat.dev/node-loss-timeout` runs out.
    Timeout(Timestamp),
    /// At this time, because the pod cannot advance without peers that the operator can stop.
    Fenced(Timestamp),
    /// As soon as those peers have stopped.
    AfterPeers,
    /// When Kubernetes evicts the pod. Kubernetes holds back in an outage, which the operator
    /// cannot recognise without access to nodes.
    AfterEviction,
    /// The pod tolerates an unreachable node without a time limit.
    Never,
    Held(Hold),
}

/// Why nothing but proof that the node is off releases the pod.
#[derive(Clone, Debug, PartialEq)]
pub enum Hold {
    /// Most nodes went silent at once.
    Outage,
    /// The operator's view of the nodes is not current.
    NodesUnknown,
    /// This claim is `ReadWriteOnce`. Force-deleting the pod would let Kubernetes detach the volume
    /// while the node writes to it.
    Volume(String),
    /// This claim's access modes are not known.
    UnknownVolume(String),
}

/// Looks a pod's claim up, and returns the hold that the claim causes.
pub type VolumeCheck<'a> = &'a dyn Fn(&Pod, &str) -> Option<Hold>;

/// The pods among these that may be running on a lost node.
pub fn lost_pods<'a>(
    pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    nodes: &Nodes,
    timeout: Option<SignedDuration>,
    check_volume: VolumeCheck,
    now: Timestamp,
) -> LostPods {
    let mut outages = BTreeMap::new();
    let mut assess = |pod: &Arc<Pod>| {
        let since = match health(pod, nodes, now) {
            Health::Reporting => return None,
            Health::Silent(since) => since,
            Health::Stopped(proof) => {
                let release = Release::Stopped(proof);
                return Some(LostPod { pod: pod.clone(), since: None, release });
            }
        };
        let is_outage = *outages.entry(since).or_insert_with(|| nodes.is_outage_at(since));
        let hold = match nodes.access {
            NodeAccess::Pending => Some(Hold::NodesUnknown),
            NodeAccess::Current if is_outage => Some(Hold::Outage),
            _ => pod.claims.iter().find_map(|claim| check_volume(pod, claim)),
        };
        let release = hold.map_or_else(|| wait(pod, since, nodes.access, timeout), Release::Held);
        Some(LostPod { pod: pod.clone(), since: Some(since), release })
    };
    let may_run = |pod: &&Arc<Pod>| !pod.node.is_empty() && !pod.phase.is_terminal();
    // A pod that has ended is lost only if it is waiting for its kubelet to confirm a deletion.
    let is_stuck = |pod: &&Arc<Pod>| !pod.node.is_empty() && pod.meta.is_terminating();
    pods.into_iter().filter(|pod| may_run(pod) || is_stuck(pod)).filter_map(&mut assess).collect()
}

fn health(pod: &Pod, nodes: &Nodes, now: Timestamp) -> Health {
    match nodes.access {
        NodeAccess::Current => nodes.health(&pod.node, pod.meta.creation_timestamp),
        _ => {
            // A pod that was not ready is not marked. Its only sign is an eviction that never ends.
            let deadline = pod.meta.deletion_timestamp.filter(|_| is_evicted_by_taint(pod));
            let overdue = deadline.filter(|end| end.plus_seconds(KILL_SECONDS) <= now);
            pod.marked_unready_at.or(overdue).map_or(Health::Reporting, Health::Silent)
        }
    }
}

fn is_evicted_by_taint(pod: &Pod) -> bool {
    pod.disruption_target.as_ref().is_some_and(|it| it.reason == "DeletionByTaintManager")
}

fn wait(pod: &Pod, since: Time, access: NodeAccess, timeout: Option<SignedDuration>) -> Release {
    let tolerated = pod.unreachable_seconds.map(|seconds| since.plus_seconds(seconds));
    let timed_out = timeout.map(|timeout| after(since.timestamp(), timeout));
    match (tolerated, timed_out) {
        _ if pod.phase.is_terminal() => Release::Fenced(since.timestamp()),
        (_, Some(time)) if tolerated.is_none_or(|tolerated| time < tolerated) => {
            Release::Timeout(time)
        }
        (None, _) => Release::Never,
        _ if access == NodeAccess::Denied && !is_evicted_by_taint(pod) => Release::AfterEviction,
        (Some(time), _) => Release::Toleration(time),
    }
}

impl LostPods {
    pub const NONE: &LostPods = &LostPods(Vec::new());

    pub fn get(&self, pod: &Pod) -> Option<&LostPod> {
        let index = self.0.binary_search_by(|lost| lost.pod.meta.name.cmp(&pod.meta.name)).ok()?;
        self.0.get(index).filter(|lost| lost.pod.meta.uid == pod.meta.uid)
    }

    pub fn contains(&self, pod: &Pod) -> bool {
        self.get(pod).is_some()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut LostPod> {
        self.0.iter_mut()
    }
}

impl Deref for LostPods {
    type Target = [LostPod];

    fn deref(&self) -> &[LostPod] {
        &self.0
    }
}

impl FromIterator<LostPod> for LostPods {
    fn from_iter<I: IntoIterator<Item = LostPod>>(pods: I) -> LostPods {
        let mut pods = Vec::from_iter(pods);
        pods.sort_by(|a, b| a.pod.meta.name.cmp(&b.pod.meta.name));
        LostPods(pods)
    }
}

impl LostPod {
    /// When the pod is released. `None` if that depends on more than time.
    pub fn due_at(&self) -> Option<Timestamp> {
        match self.release {
            Release::Stopped(_) => Some(Timestamp::UNIX_EPOCH),
            Release::Toleration(time) | Release::Timeout(time) | Release::Fenced(time) => {
                Some(time)
            }
            Release::AfterPeers | Release::AfterEviction | Release::Never | Release::Held(_) => {
                None
            }
        }
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.due_at().is_some_and(|time| time <= now)
    }

    /// Shortens the wait of a pod that cannot advance without its peers.
    pub fn fence(&mut self) {
        let Some(since) = self.since.filter(|_| !self.is_held()) else { return };
        let time = since.plus_seconds(HEARTBEAT_SECONDS);
        if self.due_at().is_none_or(|due| time < due) {
            self.release = Release::Fenced(time);
        }
    }

    /// Makes a fenced pod wait until its peers have stopped.
    pub fn await_peers(&mut self) {
        if matches!(self.release, Release::Fenced(_)) {
            self.release = Release::AfterPeers;
        }
    }

    /// Whether the pod is given up only because its time is over. It may then still run, and let
    /// other lost pods advance.
    pub fn may_outlive_release(&self) -> bool {
        matches!(self.release, Release::Toleration(_) | Release::Timeout(_))
    }

    pub fn is_held(&self) -> bool {
        matches!(self.release, Release::Held(_))
    }

    /// Present once the pod is due, unless it had already ended by itself.
    pub fn disruption(&self, now: Timestamp) -> Option<Disruption> {
        let is_lost = self.is_due(now) && !self.pod.is_dead();
        is_lost.then(|| Disruption {
            detail: String::new(),
            ..Disruption::of(&self.pod, Cause::NodeLost, now.into())
        })
    }
}
