//! KubeRay's series for each RayService.

use std::fmt;

use model::kind::Kind;
use model::ray::service::RayServiceStatus;
use model::ray::service::status::condition::{READY, UPGRADING};
use prometheus_client::encoding::DescriptorEncoder;

use super::gauge;
use super::workloads::labels;
use crate::cache::Cache;

pub fn encode(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    let stored = cache.workloads(Kind::RAY_SERVICE);
    let services: Vec<_> = stored.iter().map(|service| (&service.meta, service.status::<RayServiceStatus>())).collect();

    gauge(
        out,
        "kuberay_service_info",
        "One for each RayService",
        services.iter().map(|(meta, _)| (labels(meta, []), 1.0)),
    )?;
    let by_condition = |name: &'static str| {
        let holds = move |status: &RayServiceStatus| status.conditions.holds(name).to_string();
        services.iter().map(move |(meta, status)| (labels(meta, [("condition", &holds(status))]), 1.0))
    };
    gauge(out, "kuberay_service_condition_ready", "Whether requests have a pod to go to", by_condition(READY))?;
    gauge(out, "kuberay_service_condition_upgrade_in_progress", "Whether a cluster is pending", by_condition(UPGRADING))
}
