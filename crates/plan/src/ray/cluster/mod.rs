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

use model::kind::Kind;
use model::names::label_value;
use model::ray::cluster::RayCluster;
use model::ray::cluster_status::{RayClusterStatus, condition};
use model::ray::drift::Drift;
use model::ray::keys;
use model::string_map;
use model::template::TemplateMeta;
use model::view::Pod;
pub use observed::{Observed, found_by_name, kinds_read};
pub use redis::finalize;

use super::gang;
use super::pod::PodBuilder;
use crate::{Context, Plan};

type ClusterPlan = Plan<RayClusterStatus>;

/// What decisions about pods go by.
struct Pods<'a> {
    builder: PodBuilder<'a>,
    seen: &'a Observed,
    cx: &'a Context<'a>,
    /// Found when first needed, which in most passes is never.
    drift: OnceCell<Vec<Drift>>,
    /// Whether all that a new pod needs is there. No pod starts without its isolation or its
    /// credentials.
    may_create: bool,
}

pub fn plan(
    cluster: &RayCluster,
    stored: &RayClusterStatus,
    seen: &Observed,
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
        plan.remove_annotation(&cluster.meta, keys::RESTARTS);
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
    // Pods wait for the Service: if its name is taken, workers would join somebody else's head.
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
    pods.record_restart(&mut plan);
    plan
}

/// For a cluster that cannot be acted on: its status stays current, as far as pods can be seen.
pub fn hold(stored: &RayClusterStatus, seen: Option<&Observed>, cx: &Context) -> ClusterPlan {
    Plan::new(status::held(stored, seen, cx))
}

/// A suspended cluster has no group, since that would hold its place in a queue.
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

/// For a child that is no pod.
fn metadata(cluster: &RayCluster, name: String) -> TemplateMeta {
    let mut labels = keys::standard_labels();
    labels.extend(string_map([(keys::CLUSTER, &label_value(&cluster.meta.name))]));
    TemplateMeta { name, labels, ..TemplateMeta::default() }
}

/// Ray may be at work in a pod that a failing sidecar keeps from being ready.
fn runs_ray(pod: &Pod) -> bool {
    pod.is_ready() || pod.containers.first().is_some_and(|ray| ray.ready)
}
