//! What every planner is told besides its workload and that workload's children.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use model::diagnosis::Diagnosis;
use model::names;
use model::refusal::Refusal;
use model::time::Time;

use crate::{ray, training};

pub struct Context<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub pod_names: &'a PodNames,
    /// Writes of earlier plans that keep failing.
    pub refusals: &'a [Refusal],
    /// The root cause that the rules found, to be put in status.
    pub diagnosis: Option<Diagnosis>,
}

impl Context<'_> {
    pub fn time(&self) -> Time {
        self.now.into()
    }
}

/// The operator's configuration, as far as it shapes plans.
#[derive(Clone, Debug)]
pub struct Settings {
    pub cluster_domain: String,
    /// For jobs without the annotation `heliostat.dev/start-deadline`.
    pub start_deadline: Option<SignedDuration>,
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

/// The random part of new pods' names. A slot is a place for one pod, such as a group's third
/// replica.
///
/// A create that failed may still have happened. Asking again under the same name cannot make a
/// twin, so such a slot keeps its name, and every other gets a new one in each pass.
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

    /// The names for the next pass, given the planned slots that are not known to be filled.
    pub fn next<'a>(&self, seed: u64, unfilled: impl IntoIterator<Item = &'a str>) -> PodNames {
        let kept = unfilled.into_iter().map(|slot| (slot.to_owned(), self.suffix(slot))).collect();
        PodNames { kept, ..PodNames::new(seed) }
    }
}
