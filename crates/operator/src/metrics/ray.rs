//! KubeRay's series for each RayCluster, RayJob and RayService.

use std::fmt;

use model::condition::Truth;
use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster_status::{RayClusterStatus, condition};
use model::ray::job_status::{RayJobStatus, Stage};
use model::ray::keys;
use model::ray::service::RayServiceStatus;
use model::ray::service::status::condition::{READY, UPGRADING};
use model::time::Time;
use prometheus_client::encoding::DescriptorEncoder;

use super::{Labels, gauge};
use crate::cache::Cache;

pub fn encode(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    clusters(cache, out)?;
    jobs(cache, out)?;
    services(cache, out)
}

fn labels<const N: usize>(meta: &Meta, extra: [(&'static str, &str); N]) -> Labels {
    let identity = [("name", &*meta.name), ("namespace", &*meta.namespace), ("uid", &*meta.uid)];
    identity.into_iter().chain(extra).map(|(name, value)| (name, value.to_owned())).collect()
}

fn seconds_between(start: Time, end: Time) -> f64 {
    end.timestamp().duration_since(start.timestamp()).as_secs_f64()
}

fn clusters(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    let stored = cache.workloads(Kind::RAY_CLUSTER);
    let provisioned_at = |status: RayClusterStatus| {
        status
            .conditions
            .get(condition::PROVISIONED)
            .filter(|it| it.status == Truth::True)
            .map(|it| it.last_transition_time)
    };
    let clusters: Vec<_> =
        stored.iter().map(|cluster| (&cluster.meta, provisioned_at(cluster.status()))).collect();

    let info = clusters.iter().map(|(meta, _)| {
        (labels(meta, [("owner_kind", meta.label(keys::ORIGIN_KIND).unwrap_or("None"))]), 1.0)
    });
    gauge(out, "kuberay_cluster_info", "One for each RayCluster", info)?;
    let provisioned = clusters
        .iter()
        .map(|(meta, at)| (labels(meta, [("condition", &at.is_some().to_string())]), 1.0));
    gauge(
        out,
        "kuberay_cluster_condition_provisioned",
        "Whether all pods have been ready once",
        provisioned,
    )?;
    let durations = clusters.iter().filter_map(|(meta, at)| {
        Some((labels(meta, []), seconds_between(meta.creation_timestamp, (*at)?)))
    });
    gauge(
        out,
        "kuberay_cluster_provisioned_duration_seconds",
        "From creation to all pods ready",
        durations,
    )
}

fn jobs(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    let stored = cache.workloads(Kind::RAY_JOB);
    let jobs: Vec<(&Meta, RayJobStatus)> =
        stored.iter().map(|job| (&job.meta, job.status())).collect();

    gauge(
        out,
        "kuberay_job_info",
        "One for each RayJob",
        jobs.iter().map(|(meta, _)| (labels(meta, []), 1.0)),
    )?;
    let stages = jobs
        .iter()
        .map(|(meta, status)| (labels(meta, [("deployment_status", &stage(status))]), 1.0));
    gauge(out, "kuberay_job_deployment_status", "Each RayJob's jobDeploymentStatus", stages)?;
    let durations = jobs.iter().filter_map(|(meta, status)| {
        let retries = status
            .failed
            .saturating_sub((status.job_deployment_status == Stage::Failed).into())
            .max(0);
        let labels = labels(
            meta,
            [("job_deployment_status", &stage(status)), ("retry_count", &retries.to_string())],
        );
        Some((labels, seconds_between(status.start_time?, status.end_time?)))
    });
    gauge(
        out,
        "kuberay_job_execution_duration_seconds",
        "From the start of the last attempt to the job's end",
        durations,
    )
}

/// The encoder does not escape label values, so an unrecognised stage is reported as `Unknown`.
fn stage(status: &RayJobStatus) -> String {
    match &status.job_deployment_status {
        Stage::New => String::new(),
        Stage::Other(_) => "Unknown".to_owned(),
        known => format!("{known:?}"),
    }
}

fn services(cache: &Cache, out: &mut DescriptorEncoder) -> fmt::Result {
    let stored = cache.workloads(Kind::RAY_SERVICE);
    let services: Vec<_> = stored
        .iter()
        .map(|service| (&service.meta, service.status::<RayServiceStatus>()))
        .collect();

    gauge(
        out,
        "kuberay_service_info",
        "One for each RayService",
        services.iter().map(|(meta, _)| (labels(meta, []), 1.0)),
    )?;
    let by_condition = |name: &'static str| {
        let holds = move |status: &RayServiceStatus| status.conditions.holds(name).to_string();
        services
            .iter()
            .map(move |(meta, status)| (labels(meta, [("condition", &holds(status))]), 1.0))
    };
    gauge(
        out,
        "kuberay_service_condition_ready",
        "Whether requests have a pod to go to",
        by_condition(READY),
    )?;
    gauge(
        out,
        "kuberay_service_condition_upgrade_in_progress",
        "Whether a cluster is pending",
        by_condition(UPGRADING),
    )
}
