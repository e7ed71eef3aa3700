//! The RayService planner.
//!
//! The status names the active cluster, which has the traffic, and the pending cluster, which will
//! take over. Services and routes follow the status. Each cluster's annotations record its spec
//! and its Serve config, so an operator restart loses nothing.

mod choice;
mod cluster;
mod conditions;
mod deploy;
mod gateway;
pub(super) mod middleware;
mod proxy;
mod retire;
mod services;
mod shape;
mod storage;
mod suspend;
#[cfg(test)]
mod tests;
mod traffic;
mod troubles;

use std::sync::Arc;

pub use cluster::Cluster;
use model::kind::Kind;
use model::meta::Meta;
use model::names::label_value;
use model::ray::dashboard::Answer;
use model::ray::keys;
use model::ray::service::status::{Side, reason};
use model::ray::service::{
    ClusterUpgradeOptions, FINALIZER, RayService, RayServiceSpec, RayServiceStatus, Strategy,
};
use model::view::Service;
use model::workload::Stored;
use model::{StringMap, string_map};
pub use troubles::Troubles;

use crate::{Context, Plan};

type ServicePlan = Plan<RayServiceStatus>;

#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether a RayService that names no strategy upgrades onto a new cluster.
    pub zero_downtime: bool,
    /// The feature gate `RayServiceIncrementalUpgrade`.
    pub incremental_upgrade: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { zero_downtime: true, incremental_upgrade: true }
    }
}

impl Settings {
    /// The incremental upgrade options, if traffic goes through a Gateway.
    pub fn steps<'a>(&self, spec: &'a RayServiceSpec) -> Option<&'a ClusterUpgradeOptions> {
        spec.steps().filter(|_| self.incremental_upgrade)
    }

    fn replaces_clusters(&self, spec: &RayServiceSpec) -> bool {
        match spec.strategy() {
            None => self.zero_downtime,
            Some(Strategy::NewCluster) => true,
            Some(Strategy::Incremental) => self.incremental_upgrade,
            Some(Strategy::None) => false,
        }
    }
}

/// The objects that the service controls, and Ray's latest answers.
#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub clusters: Vec<Cluster>,
    pub services: Vec<Arc<Service>>,
    pub gateway: Option<Arc<Stored>>,
    pub route: Option<Arc<Stored>>,
    pub answers: Vec<Answer>,
}

impl Observed {
    /// The cluster that `side` names, unless it is missing or terminating.
    pub fn cluster(&self, side: &Side) -> Option<&Cluster> {
        self.clusters
            .iter()
            .find(|it| it.meta.name == side.ray_cluster_name && !it.meta.is_terminating())
    }
}

/// One reconcile of one service. The methods for each step are in the submodules.
struct Planner<'a> {
    service: &'a RayService,
    stored: &'a RayServiceStatus,
    seen: &'a Observed,
    cx: &'a Context<'a>,
    steps: Option<&'a ClusterUpgradeOptions>,
    plan: ServicePlan,
}

pub fn plan(
    service: &RayService,
    stored: &RayServiceStatus,
    seen: &Observed,
    cx: &Context,
) -> ServicePlan {
    let steps = cx.settings.ray.service.steps(&service.spec);
    let mut planner = Planner { service, stored, seen, cx, steps, plan: Plan::new(stored.clone()) };
    planner.plan.set_finalizer(&service.meta, FINALIZER, true);
    if !planner.suspend() {
        conditions::begin(&mut planner.plan.status, cx);
        if !planner.give_up() {
            let lead = planner.choose_clusters();
            let readiness = planner.deploy(lead);
            planner.move_traffic(readiness);
            planner.keep_services();
            planner.keep_gateway();
            conditions::update(&mut planner.plan.status, seen, cx);
        }
        planner.retire_clusters();
    }
    conditions::finish(planner.plan, Some(&service.meta), stored, cx)
}

/// For a spec that cannot be applied. The active cluster keeps serving with its last config.
pub fn keep_serving(
    workload: &Stored,
    is_invalid: bool,
    stored: &RayServiceStatus,
    seen: &Observed,
    cx: &Context,
) -> ServicePlan {
    let mut plan = Plan::new(stored.clone());
    if stored.active.is_named() {
        let excludes_head = workload.spec_json()["excludeHeadPodFromServeSvc"] == true;
        let mut active = stored.active.clone();
        let quotes_logs = model::diagnosis::quotes_logs(&workload.meta, cx.settings.logs_in_status);
        deploy::Deployer { seen, cx, excludes_head, quotes_logs, plan: &mut plan }
            .tend(&mut active, None);
        plan.status.active = active;
        conditions::update(&mut plan.status, seen, cx);
    } else if is_invalid && stored.ready_reason() != reason::TIMED_OUT {
        conditions::set_unready(&mut plan.status, reason::INVALID, "The spec is not valid", cx);
    }
    conditions::finish(plan, Some(&workload.meta), stored, cx)
}

/// For a service whose children cannot be read: only updates the diagnosis.
pub fn hold(stored: &RayServiceStatus, cx: &Context) -> ServicePlan {
    conditions::finish(Plan::new(stored.clone()), None, stored, cx)
}

/// For a service that is being deleted, valid or not. The finalizer stays until the clusters are
/// gone, since they may have to clean up Redis.
pub fn finalize(
    meta: &Meta,
    stored: &RayServiceStatus,
    clusters: &[Cluster],
    cx: &Context,
) -> ServicePlan {
    let mut plan = hold(stored, cx);
    // `kubectl delete --cascade=orphan` asks for the clusters to stay.
    if clusters.is_empty() || meta.finalizers.iter().any(|name| name == "orphan") {
        plan.set_finalizer(meta, FINALIZER, false);
    } else {
        plan.delete(
            Kind::RAY_CLUSTER,
            "RayCluster",
            clusters.iter().map(|it| &it.meta),
            "its RayService is deleted",
        );
    }
    plan
}

fn origin_labels(owner: &str) -> StringMap {
    string_map([
        (keys::ORIGIN_NAME, &label_value(owner)),
        (keys::ORIGIN_KIND, Kind::RAY_SERVICE.name()),
    ])
}
