//! The RayCluster planner.

mod activity;
mod autoscaler;
mod certificates;
mod head;
mod idle;
mod ingress;
mod isolation;
mod observed;
mod redis;
mod restarts;
mod services;
mod status;
mod storage;
#[cfg(test)]
mod tests;
mod token;
mod update;
mod workers;

use std::cell::OnceCell;

use model::disruption::Disruptions;
use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayCluster;
use model::ray::cluster_status::{RayClusterStatus, condition};
use model::ray::drift::Drift;
use model::ray::keys;
use model::restarts::RESTARTS;
use model::string_map;
use model::template::TemplateMeta;
use model::view::Pod;
pub use observed::{Observed, found_by_name, kinds_read};
pub use redis::finalize;

use super::gang;
use super::pod::PodBuilder;
use crate::{Context, Plan};

type ClusterPlan = Plan<RayClusterStatus>;

/// The inputs for decisions about a cluster's pods.
struct Pods<'a> {
    builder: PodBuilder<'a>,
    seen: &'a Observed,
    cx: &'a Context<'a>,
    /// Computed lazily, since most reconciles do not need it.
    drift: OnceCell<Vec<Drift>>,
    /// Whether everything that a new pod depends on exists, such as its NetworkPolicy and
    /// credentials.
    may_create: bool,
}

pub fn plan(
    cluster: &RayCluster,
    stored: &RayClusterStatus,
    seen: &Observed,
    cx: &Context,
) -> ClusterPlan {
    let mut disruptions = Disruptions::of(&cluster.meta);
    let pods = seen.pods.iter().chain(&seen.departed);
    crate::nodes::observe(&mut disruptions, pods, &seen.lost, cx);
    let mut plan = plan_children(cluster, stored, seen, &mut disruptions, cx);
    plan.release_lost_pods(seen.lost.iter(), cx);
    plan.remember_disruptions(&cluster.meta, &disruptions, cx);
    plan
}

fn plan_children(
    cluster: &RayCluster,
    stored: &RayClusterStatus,
    seen: &Observed,
    disruptions: &mut Disruptions,
    cx: &Context,
) -> ClusterPlan {
    let mut plan = Plan::new(status::of(cluster, stored, seen, cx));
    let lifecycle = cx.settings.ray.lifecycle.of(&cluster.spec, &cluster.meta);
    let last_head = head::record_loss(cluster, stored, seen, &mut plan);
    let is_stopping = cluster.spec.suspend || plan.status.conditions.holds(condition::SUSPENDING);
    redis::guard(cluster, cx, &mut plan);
    idle::watch(cluster, lifecycle.idle_timeout.0.filter(|_| !is_stopping), seen, cx, &mut plan);
    if is_stopping {
        plan.delete(
            Kind::POD,
            "Pod",
            seen.pods.iter().map(|pod| &pod.meta),
            "the cluster is suspended",
        );
        plan.remove_annotation(&cluster.meta, RESTARTS);
    }
    workers::end_drains(
        &cluster.spec,
        seen,
        if is_stopping { |_| true } else { |pod| !runs_ray(pod) },
        cx,
        &mut plan,
    );
    services::reconcile(cluster, seen, cx, &mut plan);
    let head_name = seen
        .head()
        .map_or_else(|| head::name(cluster, last_head, cx.settings), |head| head.meta.name.clone());
    let auth = token::auth(cluster, seen, cx.settings);
    let prerequisites = [
        autoscaler::grant(cluster, &head_name, seen, &mut plan),
        token::reconcile(cluster, &auth, seen, &mut plan),
        storage::reconcile(cluster, seen, &mut plan),
        isolation::reconcile(cluster, seen, &mut plan),
        pod_group(cluster, is_stopping, seen, cx, &mut plan),
    ];
    // Pods wait for the Service. If another owner has its name, workers would join the wrong head.
    let Some(head_service) = seen.head_service() else { return plan };
    ingress::reconcile(cluster, head_service, seen, cx, &mut plan);
    let has_certificates = certificates::reconcile(cluster, head_service, seen, cx, &mut plan);
    if is_stopping {
        return plan;
    }
    let pods = Pods {
        builder: PodBuilder { cluster, head_service, settings: cx.settings, lifecycle, auth },
        seen,
        cx,
        drift: OnceCell::new(),
        may_create: has_certificates && !prerequisites.contains(&false),
    };
    if !pods.recreate(&mut plan) {
        pods.reconcile_head(head_name, last_head.is_none(), &mut plan);
        pods.reconcile_workers(&mut plan);
    }
    pods.record_restart(disruptions, &mut plan);
    plan
}

/// For a cluster that cannot be reconciled: only updates the status from the cached pods.
pub fn hold(stored: &RayClusterStatus, seen: Option<&Observed>, cx: &Context) -> ClusterPlan {
    Plan::new(status::held(stored, seen, cx))
}

/// Returns whether pods may be created. A suspended cluster has no PodGroup, since the group would
/// hold its place in the queue.
fn pod_group(
    cluster: &RayCluster,
    is_stopping: bool,
    seen: &Observed,
    cx: &Context,
    plan: &mut ClusterPlan,
) -> bool {
    let own = cx
        .settings
        .ray
        .scheduler
        .as_ref()
        .filter(|it| gang::job_in_charge(it, &cluster.meta).is_none());
    let Some((scheduler, kind)) =
        own.and_then(|scheduler| Some((scheduler, scheduler.group_kind()?)))
    else {
        return true;
    };
    if is_stopping {
        plan.delete(
            kind,
            crate::gang::ROLE,
            seen.all(kind).map(|group| &group.meta),
            "the cluster is suspended",
        );
        return false;
    }
    let gang = gang::of(scheduler, &cluster.meta, &cluster.meta.name, &cluster.spec);
    scheduler.reconcile(cluster, &gang, seen.named(kind, &gang.name), plan)
}

/// The metadata of a child other than a pod.
fn metadata(cluster: &RayCluster, name: String) -> TemplateMeta {
    let mut labels = keys::standard_labels();
    labels.extend(string_map([(keys::CLUSTER, &label_value(&cluster.meta.name))]));
    TemplateMeta { name, labels, ..TemplateMeta::default() }
}

/// Whether the Ray container is ready, even if a failing sidecar keeps the pod unready.
fn runs_ray(pod: &Pod) -> bool {
    pod.is_ready() || pod.containers.first().is_some_and(|ray| ray.ready)
}
