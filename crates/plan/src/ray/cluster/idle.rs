//! Suspends a cluster that has been idle for its idle timeout.

use jiff::{SignedDuration, Timestamp};
use model::kind::Kind;
use model::ray::cluster::RayCluster;
use model::ray::keys;
use model::time::{Time, after};
use serde_json::json;

use super::activity::Activity;
use super::{ClusterPlan, Observed};
use crate::{Context, Target};

pub fn watch(
    cluster: &RayCluster,
    timeout: Option<SignedDuration>,
    seen: &Observed,
    cx: &Context,
    plan: &mut ClusterPlan,
) {
    let meta = &cluster.meta;
    let forget = |plan: &mut ClusterPlan| {
        [keys::IDLE_SINCE, keys::IDLE_JOBS]
            .into_iter()
            .for_each(|key| plan.remove_annotation(meta, key));
    };
    // Skip a draining head: the rolling update replaces it as soon as it is idle.
    let is_watched = seen.ready_head().is_some_and(|head| head.ray().draining_since.is_none());
    let Some(timeout) = timeout.filter(|_| is_watched) else { return forget(plan) };
    let Some(answer) = seen.poll_activity(cluster, timeout, cx.now, plan) else { return };
    let Activity::Idle { jobs } = answer.activity else { return forget(plan) };

    // A changed job count resets the timer, since a job may have run between two polls.
    let jobs = jobs.to_string();
    let recorded = meta
        .annotation(keys::IDLE_SINCE)
        .filter(|_| meta.annotation(keys::IDLE_JOBS) == Some(&jobs));
    let since = Time::not_before(
        recorded.and_then(|text| text.parse::<Timestamp>().ok()).unwrap_or(answer.at),
    );
    plan.annotate(meta, keys::IDLE_SINCE, &since.to_string());
    plan.annotate(meta, keys::IDLE_JOBS, &jobs);
    if answer.is_fresh && answer.at >= after(since.timestamp(), timeout) {
        plan.emit(
            "SuspendingIdleCluster",
            format!("It has had no job, driver, actor or application since {since}"),
        );
        plan.patch(
            Target::new(Kind::RAY_CLUSTER, "RayCluster", meta),
            vec![("/spec/suspend".to_owned(), json!(true))],
        );
    }
}
