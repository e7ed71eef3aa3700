//! The inputs of every planner, besides the workload and its children.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use model::diagnosis::Diagnosis;
use model::names;
use model::nodes::Nodes;
use model::refusal::Refusal;
use model::time::Time;

use crate::{ray, training};

pub struct Context<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub pod_names: &'a PodNames,
    /// Writes of earlier plans that keep failing.
    pub refusals: &'a [Refusal],
    pub nodes: &'a Nodes,
    /// The current diagnosis, for the planner to put in the status.
    pub diagnosis: Option<Diagnosis>,
}

impl Context<'_> {
    pub fn time(&self) -> Time {
        self.now.into()
    }
}

/// The operator's settings that affect plans.
#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster_domain: String,
    /// For jobs without the annotation `heliostat.dev/start-deadline`.
    pub start_deadline: Option<SignedDuration>,
    /// For workloads without the annotation `heliostat.dev/node-loss-timeout`.
    pub node_loss_timeout: Option<SignedDuration>,
    /// For workloads without the annotation `heliostat.dev/logs-in-status`.
    pub logs_in_status: bool,
    pub ray: ray::Settings,
    pub training: training::Settings,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            cluster_domain: "cluster.local".to_owned(),
            start_deadline: None,
            node_loss_timeout: None,
            logs_in_status: false,
            ray: ray::Settings::default(),
            training: training::Settings::default(),
        }
    }
}

impl Settings {
    pub(crate) fn service_host(&self, service: &str, namespace: &str) -> String {
        format!("{service}.{namespace}.svc.{}", self.cluster_domain)
    }
}

/// The random suffixes of new pods' names, by slot. A slot identifies one wanted pod, such as a
/// group's third replica.
///
/// A create that returned an error may still have succeeded. That slot keeps its suffix, so the
/// retry cannot create a duplicate. Every other slot gets a new suffix in each reconcile.
#[derive(Clone, Debug, Default)]
pub struct PodNames {
    seed: String,
    kept: BTreeMap<String, String>,
}

impl PodNames {
    pub fn new(seed: u64) -> PodNames {
        PodNames { seed: seed.to_string(), kept: BTreeMap::new() }
    }

    pub fn suffix(&self, slot: &str) -> String {
        self.kept.get(slot).cloned().unwrap_or_else(|| names::suffix(&[&self.seed, slot]))
    }

    /// The names for the next reconcile. `unfilled` are the slots whose create is not confirmed.
    pub fn next<'a>(&self, seed: u64, unfilled: impl IntoIterator<Item = &'a str>) -> PodNames {
        let kept = unfilled.into_iter().map(|slot| (slot.to_owned(), self.suffix(slot))).collect();
        PodNames { kept, ..PodNames::new(seed) }
    }
}
