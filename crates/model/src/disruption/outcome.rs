//! Whether a pod finished, failed or was disrupted. Every kind decides this here.

use super::{Cause, Disruption};
use crate::time::Time;
use crate::view::{Phase, Pod, Termination};

/// What the kubelet's eviction message says of a pod that used more than it requested. Nothing can
/// request processes or inodes, so the kubelet evicts the pod that uses the most.
const OVER_REQUEST: [&str; 4] =
    ["has larger consumption of", "exceeds its request", "resource: pids", "resource: inodes"];
/// The refusals that depend on the node, besides `OutOf<resource>`. Any other refusal is a fault of
/// the pod's spec, which another node would refuse too.
const REFUSALS: [&str; 5] = [
    "UnexpectedAdmissionError",
    "TopologyAffinityError",
    "NodeAffinity",
    "NodePorts",
    "TaintToleration",
];
/// No kubelet gives this reason.
const VANISHED: &str = "Vanished";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    /// Pending or running, or waiting for the kubelet to restart it.
    Active,
    Finished,
    /// By its own exit, or by exceeding its own memory, disk or deadline.
    Failed,
    /// Deleted before it ended, and Kubernetes gave no reason.
    Deleted,
    Disrupted(Cause),
}

impl Pod {
    /// An exit counts as the pod's own only if it came before anything asked the pod to stop. So a
    /// program that exits with 0 on SIGTERM has not finished.
    pub fn outcome(&self) -> Outcome {
        let end = self.main_exit();
        let is_final = |end: &&Termination| self.never_restarts || end.exit_code == 0;
        let ended_at = end.filter(is_final).and_then(|end| end.finished_at);
        let ended_first = ended_at.zip(self.interrupted_at()).is_some_and(|(end, at)| end < at);
        // The kubelet reports `Succeeded` for a pod that it stopped, if the program exited with 0.
        let was_stopped = matches!(&*self.reason, "Evicted" | "DeadlineExceeded");
        match (self.disruption_cause(), self.phase) {
            (Some(cause), _) if cause == Cause::NodeRestarted || self.was_stopped_by_kubelet() => {
                Outcome::Disrupted(cause)
            }
            _ if ended_first && end.is_some_and(|end| end.exit_code == 0) && !was_stopped => {
                Outcome::Finished
            }
            _ if ended_first && end.is_some_and(Termination::is_node_restart) => {
                Outcome::Disrupted(Cause::NodeRestarted)
            }
            _ if ended_first => Outcome::Failed,
            (Some(cause), _) => Outcome::Disrupted(cause),
            _ if self.meta.is_terminating() => Outcome::Deleted,
            (_, Phase::Succeeded) if !was_stopped => Outcome::Finished,
            (_, Phase::Succeeded | Phase::Failed) => Outcome::Failed,
            // A sidecar keeps the phase at Running.
            _ if self.never_restarts && end.is_some_and(|end| end.exit_code != 0) => {
                Outcome::Failed
            }
            _ => Outcome::Active,
        }
    }

    /// This pod, known only to have been removed at some time since this state.
    pub fn vanished(&self) -> Pod {
        Pod { reason: VANISHED.into(), ..self.clone() }
    }

    /// Present if the outcome is [`Outcome::Disrupted`].
    pub fn disruption(&self) -> Option<Disruption> {
        let Outcome::Disrupted(cause) = self.outcome() else { return None };
        let restarted_at = self.node_restarted_at().filter(|_| cause == Cause::NodeRestarted);
        let ended_at = self.main_exit().and_then(|end| end.finished_at);
        let at = restarted_at.or(self.interrupted_at()).or(ended_at);
        Some(Disruption::of(self, cause, at.unwrap_or_default().max(self.meta.creation_timestamp)))
    }

    /// When the main container was found dead after its node restarted, if that was its last exit.
    pub fn node_restarted_at(&self) -> Option<Time> {
        let main = self.containers.first()?;
        let end = main.state.terminated.as_ref().or(main.last_state.terminated.as_ref())?;
        end.finished_at.filter(|_| end.is_node_restart())
    }

    /// Whether the main container has started, as far as the kubelet has reported.
    pub fn has_run(&self) -> bool {
        // The kubelet gives this reason to a container that never started, as when a pending pod is
        // deleted.
        let has_exit = self.main_exit().is_some_and(|end| end.reason != "ContainerStatusUnknown");
        has_exit
            || matches!(self.phase, Phase::Running | Phase::Succeeded)
            || self.containers.first().is_some_and(|main| main.restart_count > 0)
    }

    /// Whether a deletion certainly came before the pod's exit. Timestamps are in whole seconds,
    /// and a pod that has ended gets no grace period.
    pub fn was_deleted_while_running(&self) -> bool {
        let ended_at = self.main_exit().and_then(|end| end.finished_at);
        self.meta.deletion_grace_period_seconds.is_some_and(|seconds| seconds > 0)
            || self.interrupted_at().zip(ended_at).is_some_and(|(at, end)| at < end)
    }

    fn main_exit(&self) -> Option<&Termination> {
        self.containers.first()?.state.terminated.as_deref()
    }

    /// When Kubernetes or a user first asked the pod to stop.
    pub fn interrupted_at(&self) -> Option<Time> {
        let grace = self.meta.deletion_grace_period_seconds.unwrap_or_default();
        let deleted = self.meta.deletion_timestamp.map(|end| end.plus_seconds(-grace).into());
        let targeted = self.disruption_target.as_ref().and_then(|it| it.last_transition_time);
        deleted.into_iter().chain(targeted.filter(|_| self.is_targeted())).min()
    }

    /// The kubelet stops only pods that have not ended, and says so only after they have.
    fn was_stopped_by_kubelet(&self) -> bool {
        let target = self.disruption_target.as_ref();
        !self.reason.is_empty() || target.is_some_and(|it| it.reason == "TerminationByKubelet")
    }

    /// Whoever sets `DisruptionTarget` deletes the pod next, and may never get to that. The kubelet
    /// and the pod garbage collector set it on a pod that has already stopped.
    fn is_targeted(&self) -> bool {
        self.disruption_target.as_ref().is_some_and(|condition| {
            self.meta.is_terminating()
                || condition.reason == "TerminationByKubelet"
                || condition.reason == "DeletionByPodGC"
        })
    }

    fn disruption_cause(&self) -> Option<Cause> {
        let target = self.disruption_target.as_deref().filter(|_| self.is_targeted());
        let (who, said) = target.map_or(("", ""), |it| (&*it.reason, &*it.message));
        let says = |phrase: &str| self.message.contains(phrase) || said.contains(phrase);
        match (who, &*self.reason) {
            _ if OVER_REQUEST.into_iter().any(says) => None,
            (_, VANISHED) => Some(Cause::Vanished),
            (_, reason) if REFUSALS.contains(&reason) || reason.starts_with("OutOf") => {
                Some(Cause::Refused)
            }
            (_, "Evicted") if says("Pod was rejected") => Some(Cause::Refused),
            (_, "Terminated" | "Shutdown" | "NodeShutdown") => Some(Cause::NodeShutdown),
            ("PreemptionByScheduler", _) | (_, "Preempting") => Some(Cause::Preempted),
            ("DeletionByPodGC", _) | (_, "NodeLost") => Some(Cause::NodeLost),
            ("DeletionByTaintManager" | "DeletionByDeviceTaintManager", _) => Some(Cause::Tainted),
            ("TerminationByKubelet", _) if says("shutdown") => Some(Cause::NodeShutdown),
            ("TerminationByKubelet", _) if says("Preempted") => Some(Cause::Preempted),
            (_, "Evicted") if says("The node was low on") || says("The node had condition") => {
                Some(Cause::NodePressure)
            }
            // The pod exceeded one of its own limits.
            (_, "Evicted" | "DeadlineExceeded") => None,
            ("TerminationByKubelet", _) => Some(Cause::NodePressure),
            ("", _) => {
                let is_restart = self.main_exit().is_some_and(Termination::is_node_restart);
                (is_restart && self.never_restarts).then_some(Cause::NodeRestarted)
            }
            _ => Some(Cause::Evicted),
        }
    }
}

impl Termination {
    /// What containerd reports of a container that was running when its node went down.
    pub fn is_node_restart(&self) -> bool {
        (self.exit_code, &*self.reason) == (255, "Unknown")
    }
}
