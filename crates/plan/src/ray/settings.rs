//! The operator's settings for the Ray kinds.

use model::ray::lifecycle::LifecyclePolicy;
use model::ray::options::AuthMode;

use super::{Gates, PodDefaults, service};
use crate::gang::Scheduler;

#[derive(Clone, Debug)]
pub struct Settings {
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
    /// The defaults for clusters without lifecycle annotations.
    pub lifecycle: LifecyclePolicy,
    /// The default for clusters whose spec gives neither an auth mode nor a Ray release.
    pub auth_mode: Option<AuthMode>,
    pub clean_up_redis: bool,
    /// Creates OpenShift Routes instead of Ingresses.
    pub use_routes: bool,
    /// The gang scheduler of Ray's pods.
    pub scheduler: Option<Scheduler>,
    pub gates: Gates,
    pub pod_defaults: PodDefaults,
    pub service: service::Settings,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            inject_init_container: true,
            inject_probes: true,
            head_cluster_ip: false,
            deterministic_head_name: false,
            login_shell: false,
            random_pod_delete: false,
            delete_finished_jobs: false,
            submitter_grace_seconds: 300,
            status_check_timeout_seconds: 300,
            lifecycle: LifecyclePolicy::default(),
            auth_mode: None,
            clean_up_redis: true,
            use_routes: false,
            scheduler: None,
            gates: Gates::default(),
            pod_defaults: PodDefaults::default(),
            service: Default::default(),
        }
    }
}
