//! What a workload remembers of its disruptions and of the nodes that let it down.
//!
//! The record is an annotation of the workload, so one tenant's failures steer no other's pods.

use serde::{Deserialize, Serialize};

use super::{Cause, Disruption};
use crate::is_default;
use crate::meta::Meta;
use crate::restarts::Restarts;
use crate::time::Time;

pub const DISRUPTIONS: &str = "heliostat.dev/disruptions";

/// Pods that are lost this soon after each other count as one disruption.
const EVENT_SECONDS: i64 = 60;
/// How long a node stays suspect after the last sign of trouble.
const SUSPECT_SECONDS: i64 = 24 * 3600;
const MAX_SUSPECTS: usize = 16;
/// One failure on a node says nothing about the node.
const SUSPICIOUS_FAILURES: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Disruptions {
    #[serde(skip_serializing_if = "is_default")]
    pub count: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub latest: Option<Disruption>,
    /// The latest series of refusals and evictions by kubelets, which determines the back-off. The
    /// next pod may well meet the same end.
    #[serde(skip_serializing_if = "is_default")]
    pub refusals: Option<Restarts>,
    /// Oldest first. Includes nodes with one failure, which are not yet suspect.
    #[serde(skip_serializing_if = "is_default")]
    nodes: Vec<Suspect>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspect {
    pub node: String,
    pub why: Suspicion,
    pub at: Time,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Suspicion {
    /// How often the workload's first failure was on this node.
    Failures(u32),
    /// Holds the kubelet's reason.
    Refusal(String),
    /// Holds the node's condition.
    Hardware(String),
}

impl Disruptions {
    pub fn of(workload: &Meta) -> Disruptions {
        let stored = workload.annotation(DISRUPTIONS);
        let mut record: Disruptions =
            stored.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default();
        record.nodes.truncate(MAX_SUSPECTS);
        record
    }

    /// Counts the loss of a pod that was created at `created`, unless the loss is part of the
    /// latest disruption.
    pub fn add(&mut self, disruption: Disruption, created: Time) {
        let is_new = self.latest.as_ref().is_none_or(|latest| {
            // A lost pod's time is when it was given up, and its replacement follows in that second.
            let replaces_lost = latest.cause == Cause::NodeLost
                && created == latest.at
                && disruption.at > latest.at
                && disruption.node != latest.node;
            (latest.uid != disruption.uid || latest.pod != disruption.pod)
                && (created > latest.at
                    || replaces_lost
                    || disruption.at.timestamp() > latest.at.plus_seconds(EVENT_SECONDS))
        });
        if is_new {
            if matches!(disruption.cause, Cause::Refused | Cause::NodePressure) {
                self.refusals = Some(Restarts::after(self.refusals.as_ref(), "", disruption.at));
            }
            self.count = self.count.saturating_add(1);
            self.latest = Some(disruption);
        }
    }

    /// Notes that the workload's first failure was on this node.
    pub fn add_failure(&mut self, node: &str, now: Time) {
        let count = match self.find(node, now).map(|it| &it.why) {
            None => 1,
            Some(Suspicion::Failures(count)) => count.saturating_add(1),
            Some(_) => return,
        };
        self.put(node, Suspicion::Failures(count), now);
    }

    /// Makes the node suspect at once. Changes nothing if the node is suspect for such a reason.
    pub fn suspect(&mut self, node: &str, why: Suspicion, now: Time) {
        if self.find(node, now).is_none_or(|it| matches!(it.why, Suspicion::Failures(_))) {
            self.put(node, why, now);
        }
    }

    /// The nodes that the workload's new pods avoid.
    pub fn suspects(&self, now: Time) -> impl Iterator<Item = &Suspect> {
        self.nodes.iter().filter(move |it| {
            now.timestamp() < it.expires_at()
                && !matches!(it.why, Suspicion::Failures(count) if count < SUSPICIOUS_FAILURES)
        })
    }

    fn find(&self, node: &str, now: Time) -> Option<&Suspect> {
        self.nodes.iter().find(|it| it.node == node && now.timestamp() < it.expires_at())
    }

    /// A full list makes room only by dropping a node that is not suspect. Otherwise a workload on
    /// many bad nodes would rewrite the list in every reconcile.
    fn put(&mut self, node: &str, why: Suspicion, now: Time) {
        self.nodes.retain(|it| it.node != node && now.timestamp() < it.expires_at());
        if self.nodes.len() >= MAX_SUSPECTS
            && let Some(index) = self.nodes.iter().position(|it| it.why == Suspicion::Failures(1))
        {
            self.nodes.remove(index);
        }
        if self.nodes.len() < MAX_SUSPECTS && !node.is_empty() {
            self.nodes.push(Suspect { node: node.to_owned(), why, at: now });
        }
    }
}

impl Suspect {
    pub fn expires_at(&self) -> jiff::Timestamp {
        self.at.plus_seconds(SUSPECT_SECONDS)
    }
}
