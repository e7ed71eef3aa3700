//! Replaces the pods that were created from an earlier spec.

use model::kind::Kind;
use model::ray::cluster::WorkerGroupSpec;
use model::ray::drift::{self, Digests, Drift, changed_fields};
use model::ray::keys::{self, NodeType};
use model::ray::lifecycle::Strategy;
use model::time::{Time, after};
use model::view::{ContainerStatus, Pod};
use serde_json::json;

use super::activity::Activity;
use super::workers::Replica;
use super::{ClusterPlan, Pods, head, runs_ray};
use crate::Target;
use crate::plan::entry_pointer;

/// These patches are sent one by one, and must not delay a large cluster's other work.
const STAMPS_A_PASS: usize = 32;

impl Pods<'_> {
    fn drift(&self) -> &[Drift] {
        self.drift.get_or_init(|| drift::find(self.builder.cluster, &self.seen.pods))
    }

    fn has_drifted(&self, pod: &Pod) -> bool {
        self.drift().iter().any(|drift| drift.pods.contains(&pod.meta.name))
    }

    pub(super) fn is_outdated(&self, replica: &Replica) -> bool {
        replica.0.iter().any(|pod| self.has_drifted(pod))
    }

    /// False while replacements cannot be created, so that no pod is deleted in vain.
    fn follows(&self, strategy: Strategy) -> bool {
        self.builder.lifecycle.strategy == strategy && self.may_create
    }

    fn changes(&self) -> String {
        format!("{} changed", changed_fields(self.drift()))
    }

    /// Returns whether every pod is being replaced.
    pub(super) fn recreate(&self, plan: &mut ClusterPlan) -> bool {
        if !self.follows(Strategy::Recreate) || self.drift().is_empty() {
            self.stamp_adopted(plan);
            return false;
        }
        // Delete outdated pods last, so that the next reconcile resumes an interrupted one.
        let mut pods: Vec<_> = self.seen.pods.iter().collect();
        pods.sort_by_key(|pod| self.has_drifted(pod));
        plan.delete(Kind::POD, "Pod", pods.into_iter().map(|pod| &pod.meta), self.changes());
        true
    }

    /// Annotates KubeRay's pods with the current digests, so that the next edit replaces them. Also
    /// invalidates KubeRay's hash: after a rollback, KubeRay would otherwise restart the cluster
    /// for edits that were applied in place.
    fn stamp_adopted(&self, plan: &mut ClusterPlan) {
        let is_unstamped = |pod: &Pod| {
            (pod.ray().digests.is_none() || pod.ray().has_kuberays_hash) && !pod.is_dead()
        };
        let pods =
            self.seen.pods.iter().filter(|pod| is_unstamped(pod) && !pod.meta.is_terminating());
        let is_updated = self.follows(Strategy::Recreate) || self.follows(Strategy::Roll);
        let cluster = self.builder.cluster;
        let placed = pods.filter(|_| is_updated).filter_map(|pod| {
            let mut nodes = cluster.spec.nodes("").map(|(_, node)| node);
            Some((
                pod,
                nodes.find(|node| {
                    pod.ray().node_type == Some(node.r#type) && pod.ray().group == node.group
                })?,
            ))
        });
        for (pod, node) in placed.take(STAMPS_A_PASS) {
            let mut patch = Vec::new();
            if !pod.ray().has_annotations {
                // The precondition keeps this patch from erasing an annotation that was just added.
                patch.push((
                    "/metadata/resourceVersion".to_owned(),
                    json!(pod.meta.resource_version),
                ));
                patch.push(("/metadata/annotations".to_owned(), json!({})));
            }
            if pod.ray().digests.is_none() {
                let digests = Digests::of(&cluster.written_spec(), &node).to_string();
                patch.push((entry_pointer("annotations", keys::DIGESTS), json!(digests)));
            }
            if pod.ray().has_kuberays_hash {
                patch.push((
                    entry_pointer("annotations", keys::KUBERAY_VERSION),
                    json!(keys::NO_KUBERAY_VERSION),
                ));
            }
            plan.patch(Target::new(Kind::POD, "Pod", &pod.meta), patch);
        }
    }

    pub(super) fn roll_head(&self, head: &Pod, plan: &mut ClusterPlan) {
        let mark = |plan: &mut ClusterPlan, value: String| {
            let patch = vec![(entry_pointer("annotations", keys::DRAINING_SINCE), json!(value))];
            plan.patch(Target::new(Kind::POD, head::ROLE, &head.meta), patch);
        };
        if self.may_create && holds_no_work(head) && self.has_drifted(head) {
            return plan.delete(Kind::POD, head::ROLE, [&head.meta], self.changes());
        }
        if !self.follows(Strategy::Roll) || !self.has_drifted(head) {
            if head.ray().draining_since.is_some() && !head.meta.is_terminating() {
                mark(plan, String::new());
            }
            return;
        }
        // A busy head may fail its probe for a while and still have work to finish.
        let is_running = head.containers.first().is_some_and(|ray| ray.state.running.is_some());
        if runs_ray(head)
            || (is_running && head.ray().draining_since.is_some())
            || has_been_ready(head)
        {
            let now = self.cx.now;
            let Some(since) = head.ray().draining_since else {
                return mark(plan, Time::not_before(now).to_string());
            };
            let answer = self.seen.poll_activity(
                self.builder.cluster,
                now.duration_since(since.timestamp()),
                now,
                plan,
            );
            let is_idle = answer
                .is_some_and(|it| it.is_fresh && matches!(it.activity, Activity::Idle { .. }));
            let deadline = self
                .builder
                .lifecycle
                .head_timeout
                .map(|timeout| after(since.timestamp(), timeout));
            if !is_idle && !deadline.is_some_and(|deadline| plan.is_due(deadline, now)) {
                return;
            }
        }
        plan.delete(Kind::POD, head::ROLE, [&head.meta], self.changes());
    }

    /// Removes from `staying` the outdated replicas to replace now, and returns them. Replicas
    /// where Ray is not running do not count against the limit on unavailable replicas.
    pub(super) fn take_outdated<'r, 'p>(
        &self,
        group: &WorkerGroupSpec,
        staying: &mut Vec<&'r Replica<'p>>,
    ) -> Vec<&'r Replica<'p>> {
        let is_free =
            |it: &mut &Replica| self.may_create && it.0.iter().all(|pod| holds_no_work(pod));
        let mut taken: Vec<_> =
            staying.extract_if(.., |it| is_free(it) && self.is_outdated(it)).collect();
        // Replace the head first: new workers may be unable to join the old head.
        let is_head_settled = || {
            self.seen.ready_head().is_some()
                && self.drift().iter().all(|it| it.node_type != NodeType::Head)
        };
        if !self.follows(Strategy::Roll) || !is_head_settled() {
            return taken;
        }
        // An old replica counts as available if Ray runs, since the edit may be the fix for a
        // failing sidecar. A new replica must be fully ready.
        let is_available =
            |it: &Replica| if self.is_outdated(it) { it.runs_ray() } else { it.is_ready() };
        let size = staying.len().max(group.wanted_replicas() as usize);
        let unavailable = size - staying.iter().filter(|replica| is_available(replica)).count();
        let mut turns =
            0..self.builder.lifecycle.max_unavailable.of(size).saturating_sub(unavailable);
        staying.sort_by_key(|replica| replica.index());
        taken.extend(staying.extract_if(.., |it| {
            self.is_outdated(it) && (!it.runs_ray() || turns.next().is_some())
        }));
        taken
    }
}

/// Whether the pod's readiness has changed since its Ray container started.
fn has_been_ready(pod: &Pod) -> bool {
    let started = pod.containers.first().and_then(|ray| ray.state.running.as_ref()?.started_at);
    started.is_some() && pod.ready.as_ref().and_then(|ready| ready.last_transition_time) > started
}

/// Whether Ray has not started, is in a crash loop, or has exited for good. Replacing such a pod
/// loses nothing and may fix it, so an edit replaces the pod under every strategy.
fn holds_no_work(pod: &Pod) -> bool {
    let is_waiting =
        |ray: &ContainerStatus| ray.state.running.is_none() && ray.state.terminated.is_none();
    pod.is_dead() || (!runs_ray(pod) && pod.containers.first().is_some_and(is_waiting))
}
