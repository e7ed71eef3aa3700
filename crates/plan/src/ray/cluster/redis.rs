//! Removes a deleted cluster's keys from Redis. The finalizer is removed by a deadline even if the
//! clean-up fails.

use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster::RayCluster;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::string_map;
use model::template::{Container, EnvVar, Resources, TemplateMeta, pick};
use serde_json::json;

use super::{ClusterPlan, Observed, hold};
use crate::ray::pod::{self, fault_tolerance};
use crate::{Child, Context, Settings, shell};

const ROLE: &str = "RedisCleanupJob";
const TIMEOUT_SECONDS: u32 = 300;

fn is_wanted(cluster: &RayCluster, settings: &Settings) -> bool {
    settings.ray.clean_up_redis && cluster.spec.uses_redis(&cluster.meta)
}

pub fn guard(cluster: &RayCluster, cx: &Context, plan: &mut ClusterPlan) {
    plan.set_finalizer(&cluster.meta, keys::REDIS_FINALIZER, is_wanted(cluster, cx.settings));
}

/// For a cluster that is being deleted. `cluster` is `None` if the spec is invalid, and `seen` is
/// `None` if the children cannot be read.
pub fn finalize(
    meta: &Meta,
    cluster: Option<&RayCluster>,
    stored: &RayClusterStatus,
    seen: Option<&Observed>,
    cx: &Context,
) -> ClusterPlan {
    let mut plan = hold(stored, None, cx);
    let has = |finalizer: &str| meta.finalizers.iter().any(|name| name == finalizer);
    let Some(deleted) = meta.deletion_timestamp.filter(|_| has(keys::REDIS_FINALIZER)) else {
        return plan;
    };
    let timeout =
        meta.annotation(keys::REDIS_CLEANUP_TIMEOUT).and_then(|text| text.parse::<u32>().ok());
    let timeout = timeout.filter(|&seconds| seconds > 0).unwrap_or(TIMEOUT_SECONDS);
    let end = seen.and_then(|seen| seen.redis_cleanup.as_ref()?.end());

    let failure = match (cluster, seen, end) {
        (Some(cluster), ..) if !is_wanted(cluster, cx.settings) => None,
        (_, _, Some(end)) if end.r#type == "Complete" => None,
        (_, _, Some(end)) => Some(format!("its Job failed: {}", end.message)),
        (None, ..) => Some("the spec is invalid".to_owned()),
        _ if plan.is_due(deleted.plus_seconds(timeout), cx.now) => {
            Some(format!("it did not end within {timeout} s"))
        }
        _ if cx.refusals.iter().any(|it| it.message.contains("is being terminated")) => {
            Some("the namespace is being deleted".to_owned())
        }
        (Some(cluster), Some(seen), None) => {
            plan.delete(
                Kind::POD,
                "Pod",
                seen.pods.iter().map(|pod| &pod.meta),
                "the cluster is deleted",
            );
            plan.release_lost_pods(seen.lost.iter(), cx);
            // A running head would write its keys again, and foreground deletion would delete the
            // Job.
            if seen.head().is_none() && seen.redis_cleanup.is_none() && !has("foregroundDeletion") {
                plan.create(job(cluster, cx.settings));
            }
            return plan;
        }
        (Some(_), None, None) => return plan,
    };
    if let Some(cause) = failure {
        plan.warn(
            "ForceDeletedStuckCluster",
            format!("The cluster's keys may remain in Redis. The clean-up was given up: {cause}"),
        );
    }
    plan.set_finalizer(meta, keys::REDIS_FINALIZER, false);
    plan
}

/// The clean-up Job, with the head's placement, variables, mounts and labels.
fn job(cluster: &RayCluster, settings: &Settings) -> Child {
    let head = cluster.spec.head();
    let mut pod = head.template.clone();
    fault_tolerance::configure(&mut pod, cluster, NodeType::Head);
    let ray = pod.spec.main();
    let mut cleaner = Container {
        command: shell::bash("c", settings),
        args: vec![shell::python(include_str!("../scripts/clean_up_redis.py"))],
        env: ray.env.clone(),
        volume_mounts: ray.volume_mounts.clone(),
        // Kueue assumes exactly these resources.
        ..ray.companion(&ray.name, Resources::of((200, 256), (200, 256)))
    };
    cleaner.rest.extend(pick(&ray.rest, &["envFrom"]));
    cleaner
        .volume_mounts
        .retain(|mount| pod.spec.volumes.iter().any(|volume| volume.name == mount.name));
    cleaner.default_env(EnvVar::new("RAY_redis_db_connect_retries", "120"));
    cleaner.default_env(EnvVar::new("RAY_redis_db_connect_wait_milliseconds", "500"));
    pod.spec.containers = vec![cleaner];
    "Never".clone_into(&mut pod.spec.restart_policy);

    let mut labels = pod::labels(&cluster.meta.name, &head);
    labels.extend(string_map([(keys::NODE_TYPE, "redis-cleanup")]));
    pod.metadata = TemplateMeta {
        labels: labels.clone(),
        annotations: pod.metadata.annotations,
        ..TemplateMeta::default()
    };
    let metadata = TemplateMeta {
        name: names::redis_cleanup(&cluster.meta.name),
        labels,
        ..TemplateMeta::default()
    };
    Child::new(
        cluster,
        Kind::JOB,
        ROLE,
        metadata,
        json!({"backoffLimit": 0, "activeDeadlineSeconds": TIMEOUT_SECONDS, "template": pod}),
    )
}
