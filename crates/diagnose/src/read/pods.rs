//! Groups pods by symptom, so that many pods with one problem produce one finding.

use std::collections::BTreeMap;

use model::ray::keys::NodeType;
use model::view::{ContainerStatus, Pod};

use crate::context::Context;

/// The maximum number of groups that `group` returns.
const MAX_GROUPS: usize = 3;

pub struct AffectedPods<'a, T> {
    /// The first pod of the group, which findings use as the example. Callers pass the oldest pod
    /// first, so that the example is stable.
    pub pod: &'a Pod,
    pub detail: T,
    pub names: Vec<&'a str>,
}

impl<T> AffectedPods<'_, T> {
    /// "pod a", or "pod a and 3 more".
    pub fn describe(&self) -> String {
        match self.names.len().saturating_sub(1) {
            0 => format!("pod {}", self.pod.meta.name),
            more => format!("pod {} and {more} more", self.pod.meta.name),
        }
    }

    pub fn evidence_line(&self) -> String {
        format!("pods: {}", text::some_of(&self.names))
    }
}

/// Groups pods by key, in order of first appearance.
pub fn group<'a, K: Ord, T>(
    symptoms: impl IntoIterator<Item = (K, &'a Pod, T)>,
) -> Vec<AffectedPods<'a, T>> {
    let mut positions = BTreeMap::new();
    let mut groups: Vec<AffectedPods<T>> = Vec::new();
    for (key, pod, detail) in symptoms {
        let position = *positions.entry(key).or_insert(groups.len());
        match groups.get_mut(position) {
            Some(group) if group.names.last() == Some(&&*pod.meta.name) => {}
            Some(group) => group.names.push(&pod.meta.name),
            None => groups.push(AffectedPods { pod, detail, names: vec![&pod.meta.name] }),
        }
    }
    groups.truncate(MAX_GROUPS);
    groups
}

pub fn containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.init_containers.iter().chain(&pod.containers)
}

impl<'a> Context<'a> {
    /// The pods that are neither ready nor terminating, oldest first.
    pub fn unready_pods(&self) -> Vec<&'a Pod> {
        let mut pods: Vec<_> = self.live_pods().filter(|pod| !pod.is_ready()).collect();
        pods.sort_by_key(|pod| pod.meta.creation_timestamp);
        pods
    }

    /// Each container that is in the waiting state for one of these reasons, with the kubelet's
    /// message.
    pub fn waiting_for(&self, reasons: &[&str]) -> Vec<(&'a Pod, &'a ContainerStatus, &'a str)> {
        let all = self
            .unready_pods()
            .into_iter()
            .flat_map(|pod| containers(pod).map(move |container| (pod, container)));
        let waiting = all.filter_map(|(pod, container)| {
            let waiting = container
                .state
                .waiting
                .as_ref()
                .filter(|waiting| reasons.contains(&&*waiting.reason))?;
            Some((pod, container, &*waiting.message))
        });
        waiting.collect()
    }

    /// Scheduled pods that are stuck on a volume or the sandbox, with the kubelet's latest Event
    /// message. A pod that is pulling an image has the same status, but no such Event.
    pub fn stalled_setups(&self) -> Vec<(AffectedPods<'a, ()>, &'a str)> {
        let is_being_set_up = |pod: &&Pod| {
            let first = containers(pod).next().and_then(|first| first.state.waiting.as_ref());
            first.is_some_and(|waiting| {
                matches!(&*waiting.reason, "ContainerCreating" | "PodInitializing")
            }) && self.has_elapsed(pod.meta.creation_timestamp, 10)
        };
        let pods = self.unready_pods().into_iter().filter(is_being_set_up);
        let groups = group(pods.map(|pod| (&pod.ray().group, pod, ()))).into_iter();
        let with_failure_event = groups.filter_map(|pods| {
            let (reason, message) = *self.events(&pods.pod.meta)?.first()?;
            matches!(reason, "FailedMount" | "FailedAttachVolume" | "FailedCreatePodSandBox")
                .then_some((pods, message))
        });
        with_failure_event.collect()
    }
}

/// A RayService's worker is ready only while it hosts a Serve replica, so a running one is healthy
/// even if it is not ready.
pub fn is_running_serve_worker(pod: &Pod) -> bool {
    let is_running = pod.containers.first().is_some_and(|ray| ray.state.running.is_some());
    is_running && pod.ray().serves.is_some() && pod.ray().node_type == Some(NodeType::Worker)
}
