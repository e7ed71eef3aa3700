//! Reports a RayService whose requests do not reach the cluster that should serve them.

use model::diagnosis::Severity;
use model::ray::cluster_status::condition::HEAD_POD_READY;
use model::ray::service::status::Side;
use model::ray::service::status::condition::READY;

use super::PAGE;
use crate::context::{Context, OVERDUE_SECONDS};
use crate::{Finding, ServiceEvidence};

/// Time for a load balancer to be provisioned.
const GATEWAY_GRACE_SECONDS: i64 = 60;
/// Time for a new head to start its Serve proxy.
const PROXY_GRACE_SECONDS: i64 = 60;

/// Reports an active cluster with no ready proxy. If the head is not ready, the cluster's own
/// diagnosis covers it.
pub fn no_endpoints(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let (status, active) = (service.status, &service.status.active);
    let unready = status
        .conditions
        .get(READY)
        .filter(|_| active.is_named() && !status.conditions.holds(READY))?;
    let cluster =
        Some(&active.ray_cluster_status).filter(|it| it.conditions.holds(HEAD_POD_READY))?;
    let since = cluster
        .conditions
        .get(HEAD_POD_READY)?
        .last_transition_time
        .max(unready.last_transition_time);
    let is_explained = cluster.diagnosis.as_ref().is_some_and(|it| it.severity == Severity::Error);
    let summary = format!(
        "requests have no pod to go to: no proxy of RayCluster {} is ready",
        active.ray_cluster_name
    );
    let fix = "Read the logs of Serve's controller and proxies in Ray's dashboard. A worker runs a \
               proxy only while it hosts a replica, so if the head is excluded from the Service, \
               set its num-cpus to 0.";
    let is_due =
        !is_explained && ctx.ray.outage.is_none() && ctx.has_elapsed(since, PROXY_GRACE_SECONDS);
    is_due.then(|| ctx.finding(PAGE, Severity::Error, summary, fix))
}

/// Reports a pending cluster that gets no traffic, although neither Ray nor the cluster reports a
/// problem.
pub fn overdue(ctx: &Context, pending: &Side) -> Option<Finding> {
    let cluster =
        Some(&pending.ray_cluster_status).filter(|it| it.conditions.holds(HEAD_POD_READY))?;
    let is_waiting =
        cluster.diagnosis.is_none() && pending.traffic_routed_percent.unwrap_or(0) == 0;
    let since = cluster.conditions.get(HEAD_POD_READY).filter(|_| is_waiting)?.last_transition_time;
    let (seen, fix) = match pending.application_statuses.iter().find(|(_, it)| !it.is_running()) {
        Some((name, it)) => (
            format!("application {name} is {}", it.status),
            "Read Serve's logs in Ray's dashboard.",
        ),
        // The steps of an incremental upgrade may be paused.
        None if pending.runs() && pending.traffic_routed_percent.is_some() => return None,
        None if pending.runs() => (
            "its applications run, and no pod is ready for requests".to_owned(),
            "A worker takes requests only while it hosts a replica. If the head is excluded from \
             the Service, set its num-cpus to 0.",
        ),
        None => ("Ray reports no application".to_owned(), "Check that the image has ray[serve]."),
    };
    let summary =
        format!("RayCluster {} is overdue to take over: {seen}", pending.ray_cluster_name);
    ctx.has_elapsed(since, OVERDUE_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix))
}

pub fn gateway(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let (message, since) = service.gateway?;
    let fix = "Check that gatewayClassName names a class whose controller runs:\n\
               kubectl get gatewayclasses";
    ctx.has_elapsed(since, GATEWAY_GRACE_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, message, fix))
}
