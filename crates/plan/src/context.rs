//! What every planner is told besides its workload and that workload's children.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use model::diagnosis::Diagnosis;
use model::names;
use model::ray::options::AuthMode;
use model::ray::lifecycle::LifecyclePolicy;
use model::refusal::Refusal;
use model::time::Time;

use crate::gang::Scheduler;
use crate::ray::{Gates, PodDefaults};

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
    pub inject_init_container: bool,
    pub inject_probes: bool,
    pub head_cluster_ip: bool,
    pub deterministic_head_name: bool,
    pub login_shell: bool,
    /// Removes surplus workers even where the autoscaler is meant to choose them.
    pub random_pod_delete: bool,
    /// `shutdownAfterJobFinishes` deletes the RayJob, not only its cluster.
    pub delete_finished_jobs: bool,
    /// How long a submitter may outlast its job.
    pub submitter_grace_seconds: u32,
    /// How long Ray may fail to answer before its job fails.
    pub status_check_timeout_seconds: u32,
    /// For jobs without the annotation `heliostat.dev/start-deadline`.
    pub start_deadline: Option<SignedDuration>,
    /// For clusters whose annotations do not say.
    pub lifecycle: LifecyclePolicy,
    /// For clusters whose spec tells neither this nor the release of Ray.
    pub auth_mode: Option<AuthMode>,
    /// For workloads without the annotation `heliostat.dev/logs-in-status`.
    pub logs_in_status: bool,
    pub clean_up_redis: bool,
    /// OpenShift's Routes stand in for Ingresses.
    pub use_routes: bool,
    /// The gang scheduler of Ray's pods.
    pub scheduler: Option<Scheduler>,
    pub gates: Gates,
    pub pod_defaults: PodDefaults,
    pub service: crate::ray::service::Settings,
    pub training: crate::training::Settings,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            cluster_domain: "cluster.local".to_owned(),
            inject_init_container: true,
            inject_probes: true,
            head_cluster_ip: false,
            deterministic_head_name: false,
            login_shell: false,
            random_pod_delete: false,
            delete_finished_jobs: false,
            submitter_grace_seconds: 300,
            status_check_timeout_seconds: 300,
            start_deadline: None,
            lifecycle: LifecyclePolicy::default(),
            auth_mode: None,
            logs_in_status: false,
            clean_up_redis: true,
            use_routes: false,
            scheduler: None,
            gates: Gates::default(),
            pod_defaults: PodDefaults::default(),
            service: Default::default(),
            training: Default::default(),
        }
    }
}

impl Settings {
    pub(crate) fn service_host(&self, service: &str, namespace: &str) -> String {
        format!("{service}.{namespace}.svc.{}", self.cluster_domain)
    }
}

/// The random part of new pods' names. A slot is a place for one pod, such as a group's third replica.
///
/// A create that failed may still have happened. Asking again under the same name cannot make a twin,
/// so such a slot keeps its name, and every other gets a new one in each pass.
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
