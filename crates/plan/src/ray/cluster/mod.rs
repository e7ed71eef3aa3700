//! The RayCluster planner.

mod head;
mod ingress;
mod services;
mod status;
#[cfg(test)]
mod tests;
mod workers;

use std::sync::Arc;

use model::kind::Kind;
use model::ray::cluster::RayCluster;
use model::ray::cluster_status::{RayClusterStatus, condition};
use model::ray::keys::{self, NodeType};
use model::view::{Ingress, Pod, Service};

use super::pod::PodBuilder;
use crate::{Context, Plan};

type ClusterPlan = Plan<RayClusterStatus>;

/// The objects that the cluster controls. Others with its labels are none of its business.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub pods: Vec<Arc<Pod>>,
    pub services: Vec<Arc<Service>>,
    pub ingresses: Vec<Arc<Ingress>>,
}

pub fn plan(cluster: &RayCluster, stored: &RayClusterStatus, seen: &Observed, cx: &Context) -> ClusterPlan {
    let mut plan = Plan::new(status::of(cluster, stored, seen, cx));
    let last_head = head::record_loss(cluster, stored, seen, &mut plan);
    if plan.status.conditions.holds(condition::SUSPENDING) {
        plan.delete(Kind::Pod, "Pod", seen.pods.iter().map(|pod| &pod.meta), "the cluster is suspended");
    }
    if cluster.spec.is_blocked(&cluster.meta) {
        return plan;
    }
    services::reconcile(cluster, seen, cx, &mut plan);
    // Pods wait for the Service: if its name is taken, workers would join somebody else's head.
    let Some(head_service) = seen.head_service() else { return plan };
    ingress::reconcile(cluster, head_service, seen, &mut plan);
    if cluster.spec.suspend || plan.status.conditions.holds(condition::SUSPENDING) {
        return plan;
    }
    let builder = PodBuilder { cluster, head_service, settings: cx.settings };
    head::reconcile(&builder, last_head, seen, cx, &mut plan);
    workers::reconcile(&builder, seen, cx, &mut plan);
    plan
}

/// For a cluster that cannot be acted on: its status stays current, as far as pods can be seen.
pub fn hold(stored: &RayClusterStatus, seen: Option<&Observed>, cx: &Context) -> ClusterPlan {
    Plan::new(status::held(stored, seen, cx))
}

impl Observed {
    fn nodes(&self, r#type: NodeType) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(Arc::as_ref).filter(move |pod| pod.ray.node_type == Some(r#type))
    }

    /// The oldest, should another operator have made a second.
    pub fn head(&self) -> Option<&Pod> {
        self.nodes(NodeType::Head)
            .min_by_key(|pod| (pod.meta.is_terminating(), pod.meta.creation_timestamp, &pod.meta.name))
    }

    /// Found by its label, so that a change of name in the spec does not make a second.
    pub fn head_service(&self) -> Option<&Service> {
        let is_heads = |service: &&Service| service.meta.label(keys::NODE_TYPE) == Some(NodeType::Head.as_str());
        self.services.iter().map(Arc::as_ref).find(is_heads)
    }
}

/// Whether a dead pod may be replaced yet. Without the pause, one that dies at once would be replaced in a tight loop.
fn is_due_for_replacement(pod: &Pod, cx: &Context, plan: &mut ClusterPlan) -> bool {
    pod.is_dead() && plan.is_due(pod.meta.creation_timestamp.plus_seconds(5), cx.now)
}
