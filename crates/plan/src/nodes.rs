//! What every kind does about disrupted pods, lost nodes and suspect nodes.

use std::collections::HashSet;
use std::sync::Arc;

use jiff::SignedDuration;
use model::disruption::{Cause, DISRUPTIONS, Disruptions, LostPod, Suspicion};
use model::kind::Kind;
use model::meta::Meta;
use model::time::after;
use model::view::Pod;
use serde_json::json;

use crate::{Action, Context, Plan};

/// The grace period of ranks whose peer is on a lost node, unless their template sets one. They
/// have been blocked in a collective operation for a minute, where no signal handler runs.
pub const BLOCKED_GRACE_SECONDS: i64 = 5;
/// A hold can end without a change to any of the workload's own nodes or pods.
const HOLD_RECHECK: SignedDuration = SignedDuration::from_secs(5);

/// Adds what these pods and their nodes show to the workload's record.
pub fn observe<'a>(
    record: &mut Disruptions,
    pods: impl IntoIterator<Item = &'a Arc<Pod>>,
    lost: &[LostPod],
    cx: &Context,
) {
    let mut disrupted: Vec<_> =
        lost.iter().filter_map(|lost| Some((&*lost.pod, lost.disruption(cx.now)?))).collect();
    // A pod that was being deleted anyway is no loss.
    disrupted.retain(|(pod, _)| !pod.meta.is_terminating() || pod.disruption_target.is_some());
    disrupted.retain(|(pod, _)| pod.meta.deletion_grace_period_seconds != Some(0));
    for pod in pods {
        if let Some(fault) = cx.nodes.get(&pod.node).and_then(|node| node.hardware_fault.as_ref()) {
            record.suspect(&pod.node, Suspicion::Hardware(fault.to_string()), cx.time());
        }
        disrupted.extend(pod.disruption().map(|disruption| (&**pod, disruption)));
    }
    for (pod, mut disruption) in disrupted {
        if disruption.cause == Cause::Refused {
            record.suspect(&pod.node, Suspicion::Refusal(text::line(&pod.reason, 63)), cx.time());
        }
        // The node's clock may be ahead.
        disruption.at = disruption.at.min(cx.time());
        record.add(disruption, pod.meta.creation_timestamp);
    }
}

impl<Status> Plan<Status> {
    /// Stores the record, and makes the pods that this plan creates avoid its suspect nodes. Call
    /// this after all pods are planned.
    pub fn remember_disruptions(&mut self, workload: &Meta, record: &Disruptions, cx: &Context) {
        let stored = Disruptions::of(workload);
        if *record != stored {
            self.annotate(workload, DISRUPTIONS, &json!(record).to_string());
        }
        if let Some(latest) = record.latest.as_ref().filter(|_| record.count > stored.count) {
            self.warn("Disrupted", format!("Pod {latest}"));
        }
        let suspects: Vec<&str> = record.suspects(cx.time()).map(|it| &*it.node).collect();
        for action in &mut self.actions {
            if let Action::CreatePods(batch) = action {
                batch.avoid_nodes(&suspects);
            }
        }
    }

    /// Force-deletes the lost pods that are due, and requeues the workload for the others.
    pub fn release_lost_pods<'a>(
        &mut self,
        lost: impl IntoIterator<Item = &'a LostPod>,
        cx: &Context,
    ) {
        let mut due = Vec::new();
        for lost in lost {
            match lost.due_at() {
                Some(time) if self.is_due(time, cx.now) => due.push(&lost.pod.meta),
                None if lost.is_held() => self.wake_at(after(cx.now, HOLD_RECHECK)),
                _ => {}
            }
        }
        // Only a finalizer still holds such a pod.
        due.retain(|pod| pod.deletion_grace_period_seconds != Some(0));
        // One request for each pod is enough.
        let forced: HashSet<&str> = due.iter().map(|pod| &*pod.uid).collect();
        for action in &mut self.actions {
            if let Action::Delete { targets, .. } = action {
                targets.retain(|it| it.kind != Kind::POD || !forced.contains(&*it.uid));
            }
        }
        self.delete_pods_within(0, "Pod", due, "its node is lost");
    }
}
