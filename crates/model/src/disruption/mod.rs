//! Pods that were taken away through no fault of their own, and pods on lost nodes.

mod lost;
mod outcome;
mod record;
#[cfg(test)]
mod tests;

use std::fmt;

pub use lost::{
    Hold, KILL_SECONDS, LostPod, LostPods, NODE_NOTICE_SECONDS, Release, VolumeCheck, lost_pods,
};
pub use outcome::Outcome;
pub use record::{DISRUPTIONS, Disruptions, Suspect, Suspicion};
use serde::{Deserialize, Serialize};

use crate::is_default;
use crate::time::Time;
use crate::view::Pod;

/// A failure this soon after a disruption is taken to be its effect.
pub const AFTERMATH_SECONDS: i64 = 120;
/// How far one watch may lag behind another. A watch that has died is replaced sooner.
pub const WATCH_LAG_SECONDS: i64 = 60;
const DETAIL_LIMIT: usize = 300;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause {
    /// By the scheduler or the kubelet, for a pod of higher priority.
    Preempted,
    /// Through the Eviction API, as in a drain.
    Evicted,
    /// For a `NoExecute` taint.
    Tainted,
    /// By the kubelet, while the pod used no more than it had requested.
    NodePressure,
    NodeShutdown,
    NodeRestarted,
    NodeLost,
    /// The kubelet did not admit the pod.
    Refused,
    /// The pod was removed while no operator watched, so how it ended is not known.
    #[serde(other)]
    Vanished,
}

impl Cause {
    /// Whether Kubernetes records this cause before it stops the pod, so that a peer's earlier crash
    /// cannot be its effect. A taint often only follows the loss of the node.
    pub fn is_announced(self) -> bool {
        matches!(self, Cause::Preempted | Cause::Evicted)
    }
}

/// The loss of one pod.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Disruption {
    pub cause: Cause,
    pub pod: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub uid: String,
    #[serde(default, skip_serializing_if = "is_default")]
    pub node: String,
    pub at: Time,
    /// What Kubernetes said. Never quotes the pod's log.
    #[serde(default, skip_serializing_if = "is_default")]
    pub detail: String,
}

impl Disruption {
    pub fn of(pod: &Pod, cause: Cause, at: Time) -> Disruption {
        let said = pod.disruption_target.as_ref().map(|condition| condition.message.clone());
        let detail = match (&*pod.reason, &*pod.message) {
            (_, "") => said.unwrap_or_else(|| pod.reason.to_string()),
            (reason, message) => format!("{reason}: {message}"),
        };
        Disruption {
            cause,
            pod: pod.meta.name.clone(),
            uid: pod.meta.uid.clone(),
            node: pod.node.to_string(),
            at,
            detail: text::line(detail.trim_end_matches('.'), DETAIL_LIMIT),
        }
    }

    pub fn vanished(pod: String, at: Time) -> Disruption {
        let (uid, node, detail) = Default::default();
        Disruption { cause: Cause::Vanished, pod, uid, node, at, detail }
    }

    /// The words that follow the pod's name in a message.
    pub fn what_happened(&self) -> String {
        let Disruption { node, detail, .. } = self;
        let node = if node.is_empty() { "its node".to_owned() } else { format!("node {node}") };
        let what = match self.cause {
            Cause::Preempted => format!("was preempted on {node}"),
            Cause::Evicted => format!("was evicted from {node}, as by a drain"),
            Cause::Tainted => format!("was evicted by a taint on {node}"),
            Cause::NodePressure => format!("was evicted to relieve {node}"),
            Cause::NodeShutdown => format!("was stopped by the shutdown of {node}"),
            Cause::NodeRestarted => format!("was stopped by a restart of {node}"),
            Cause::NodeLost => format!("was lost with {node}"),
            Cause::Refused => format!("was refused by {node}"),
            Cause::Vanished => "was removed before its result was seen".to_owned(),
        };
        if detail.is_empty() { what } else { format!("{what} ({detail})") }
    }
}

impl fmt::Display for Disruption {
    /// Starts with the pod's name, to follow the word "pod" in a message.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.pod, self.what_happened())
    }
}
