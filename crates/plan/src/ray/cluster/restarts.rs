//! Decides when a dead pod is replaced, and records the cause.
//!
//! A dead pod is not deleted during its back-off. Its log stays readable, and other pods are not
//! delayed.

use std::collections::HashSet;

use jiff::Timestamp;
use model::disruption::{Cause, Disruptions, Outcome};
use model::ray::keys;
use model::restarts::{RESTARTS, Restarts, STABLE_SECONDS};
use model::time::Time;
use model::view::Pod;
use serde_json::json;

use super::{ClusterPlan, Pods};
use crate::Action;

/// Keeps a pod that fails at once from being replaced in a tight loop.
const LEAST_LIFE_SECONDS: i64 = 5;
/// The longest that a dead pod is kept for the diagnosis rules to read its log.
const EVIDENCE_SECONDS: i64 = 15;
/// Pods that existed at a restart and fail this soon after it count as the same incident.
const INCIDENT_SECONDS: i64 = 60;

impl Pods<'_> {
    pub(super) fn is_due_for_replacement(&self, pod: &Pod, plan: &mut ClusterPlan) -> bool {
        if !pod.is_dead() {
            return false;
        }
        if is_blameless(pod) {
            return true;
        }
        let (created, died) = (pod.meta.creation_timestamp, time_of_death(pod, self.cx.now));
        let was_short_lived = died.timestamp() < created.plus_seconds(STABLE_SECONDS);
        let earlier = Restarts::of(&self.builder.cluster.meta).filter(|_| was_short_lived);
        let due = Restarts::after(earlier.as_ref(), "", died).backoff_until();
        let evidence_due =
            died.plus_seconds(if self.seen.awaits_evidence { EVIDENCE_SECONDS } else { 0 });
        plan.is_due(
            due.max(evidence_due).max(created.plus_seconds(LEAST_LIFE_SECONDS)),
            self.cx.now,
        )
    }

    /// Counts the dead pods that the plan deletes, for any reason. The count is stored before the
    /// deletion.
    pub(super) fn record_restart(&self, disruptions: &mut Disruptions, plan: &mut ClusterPlan) {
        let (meta, now) = (&self.builder.cluster.meta, self.cx.now);
        let earlier = Restarts::of(meta).filter(|earlier| !plan.is_due(earlier.stable_at(), now));
        let deleted = plan.actions.iter().flat_map(|action| match action {
            Action::Delete { targets, .. } => &targets[..],
            _ => &[],
        });
        let deleted: HashSet<&str> = deleted.map(|target| &*target.uid).collect();
        let dead = self
            .seen
            .pods
            .iter()
            .filter(|pod| pod.is_dead() && !pod.meta.is_terminating() && !is_blameless(pod));
        let news = dead
            .filter(|pod| deleted.contains(&*pod.meta.uid) && is_news(pod, earlier.as_ref(), now));
        // Workers fail when the head does, so prefer the head's cause.
        match news.min_by_key(|pod| {
            (pod.ray().node_type != Some(keys::NodeType::Head), time_of_death(pod, now))
        }) {
            Some(pod) => {
                if pod.disruption().is_none() {
                    disruptions.add_failure(&pod.node, now.into());
                }
                let cause = format!("pod {}: {}", pod.meta.name, pod.termination_cause());
                let restarts = Restarts::after(earlier.as_ref(), &cause, now.into());
                plan.annotate(meta, RESTARTS, &json!(restarts).to_string());
            }
            None if earlier.is_none() => plan.remove_annotation(meta, RESTARTS),
            None => {}
        }
    }
}

/// Such a pod is replaced at once, and counts as no restart. A kubelet may refuse or evict
/// every replacement too, so that backs off like a failure.
fn is_blameless(pod: &Pod) -> bool {
    matches!(pod.outcome(), Outcome::Disrupted(cause) if !matches!(cause, Cause::Refused | Cause::NodePressure))
}

/// Whether this failure is not yet counted. A retried deletion does not count again, and pods that
/// fail together count once.
fn is_news(pod: &Pod, earlier: Option<&Restarts>, now: Timestamp) -> bool {
    earlier.is_none_or(|earlier| {
        let is_a_replacement =
            pod.meta.creation_timestamp >= earlier.at && Time::from(now) > earlier.at;
        is_a_replacement
            || time_of_death(pod, now).timestamp() > earlier.at.plus_seconds(INCIDENT_SECONDS)
    })
}

/// Ignores times in the future, so that a node with a fast clock cannot delay a replacement.
fn time_of_death(pod: &Pod, now: Timestamp) -> Time {
    let ended = pod.containers.first().and_then(|ray| ray.state.terminated.as_ref()?.finished_at);
    let told = ended.or(pod.ready.as_ref().and_then(|ready| ready.last_transition_time));
    let created = pod.meta.creation_timestamp;
    told.filter(|time| time.timestamp() <= now).map_or(created, |time| time.max(created))
}
