//! The conditions of a RayService.

use model::condition::Truth;
use model::meta::Meta;
use model::ray::service::RayServiceStatus;
use model::ray::service::status::condition::{READY, UPGRADING};
use model::ray::service::status::reason::{INITIALIZING, INVALID, TIMED_OUT};

use super::{Cluster, Observed, ServicePlan, gateway, services};
use crate::Context;

const STARTING: &str = "The service is starting";

/// Sets `Ready` to Initializing for a new service. The initializing timeout counts from then.
pub fn begin(status: &mut RayServiceStatus, cx: &Context) {
    if matches!(status.ready_reason(), "" | INVALID) {
        status.conditions.remove(READY);
        set_unready(status, INITIALIZING, STARTING, cx);
    }
}

/// `Ready` means that requests have an endpoint, whatever the applications' health.
pub fn update(status: &mut RayServiceStatus, seen: &Observed, cx: &Context) {
    let has_traffic = |cluster: &&Cluster| {
        seen.services.iter().any(|service| services::sends_to(service, cluster))
            || gateway::routes_to(seen, cluster)
    };
    let endpoints: usize = seen.clusters.iter().filter(has_traffic).map(Cluster::endpoints).sum();
    status.num_serve_endpoints = endpoints.try_into().unwrap_or(i32::MAX);
    if endpoints > 0 {
        status.conditions.set(
            READY,
            true,
            "NonZeroServeEndpoints",
            "Requests have a pod to go to",
            cx.time(),
        );
    } else if status.ready_reason() == INITIALIZING {
        set_unready(status, INITIALIZING, STARTING, cx);
    } else {
        set_unready(status, "ZeroServeEndpoints", "Requests have no pod to go to", cx);
    }

    let (truth, reason, message) = match (status.active.is_named(), status.pending.is_named()) {
        (true, true) => (
            Truth::True,
            "BothActivePendingClustersExist",
            explained("A new cluster is pending", cx),
        ),
        (true, false) => (Truth::False, "NoPendingCluster", "No cluster is pending".to_owned()),
        _ if status.ready_reason() == INITIALIZING => {
            (Truth::False, INITIALIZING, STARTING.to_owned())
        }
        _ => (Truth::Unknown, "NoActiveCluster", "No cluster is active".to_owned()),
    };
    status.conditions.set(UPGRADING, truth, reason, &message, cx.time());
}

pub fn set_unready(status: &mut RayServiceStatus, reason: &str, message: &str, cx: &Context) {
    status.conditions.set(READY, false, reason, &explained(message, cx), cx.time());
}

/// Appends the diagnosis to a condition's message, since KubeRay's CRD prunes `status.diagnosis`.
fn explained(message: &str, cx: &Context) -> String {
    match cx.diagnosis.as_ref().and_then(|diagnosis| diagnosis.headline()) {
        Some(headline) => format!("{message}; {headline}"),
        None => message.to_owned(),
    }
}

/// `observed` is `None` if this reconcile did not read the spec.
pub fn finish(
    mut plan: ServicePlan,
    observed: Option<&Meta>,
    stored: &RayServiceStatus,
    cx: &Context,
) -> ServicePlan {
    let status = &mut plan.status;
    // Keep the diagnosis of a timeout, which cannot be repeated once the cluster is deleted.
    if status.ready_reason() != TIMED_OUT || cx.diagnosis.is_some() {
        status.diagnosis.clone_from(&cx.diagnosis);
    }
    if let Some(meta) = observed {
        status.observed_generation = meta.generation;
        status.conditions.observe(meta.generation);
    }
    status.service_status = if status.conditions.holds(READY) { "Running" } else { "" }.to_owned();
    if status != stored {
        status.last_update_time = Some(cx.time());
    }
    plan
}
