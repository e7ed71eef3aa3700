//! Decides whether the spec applies to the active cluster, the pending cluster, or a new one.

use model::kind::Kind;
use model::names::suffix;
use model::ray::names;
use model::ray::service::notes::SHAPE;
use model::ray::service::status::{Side, condition};

use super::shape::Shape;
use super::{Cluster, Planner, cluster};

/// The cluster that gets `serveConfigV2`. The other cluster keeps the config that it was last sent.
#[derive(Clone, Copy, PartialEq)]
pub enum Lead {
    Active,
    Pending,
    /// The spec waits for a rollback to end.
    Neither,
}

impl Planner<'_> {
    pub(super) fn choose_clusters(&mut self) -> Lead {
        self.forget_lost_clusters();
        let (seen, status) = (self.seen, &self.plan.status);
        let (mut active, pending) = (seen.cluster(&status.active), seen.cluster(&status.pending));
        let wanted = Shape::of(&cluster::wanted_spec(self.service));
        let is_upgrading = status.pending.is_named();
        let fitting_active = active.filter(|it| self.fits(it, &wanted, !is_upgrading));
        let pending_fits =
            fitting_active.is_none() && pending.is_none_or(|it| self.fits(it, &wanted, true));

        if let Some(active) = fitting_active {
            cluster::update(self.service, active, &mut self.plan);
        } else if let Some(active) = active.filter(|_| self.service.spec.ray_cluster_config.suspend)
        {
            cluster::suspend(active, &mut self.plan);
        } else if active.take_if(|it| it.is_suspended()).is_some() {
            // The suspended cluster serves nothing and does not match the spec. Start a new
            // cluster, whatever the upgrade strategy.
            self.plan.status.active = Side::default();
        }
        if is_upgrading && !pending_fits && active.is_some() && self.steps.is_some() {
            let message = "The spec no longer describes the pending cluster";
            let conditions = &mut self.plan.status.conditions;
            conditions.set(
                condition::ROLLING_BACK,
                true,
                "DesiredClusterSpecChanged",
                message,
                self.cx.time(),
            );
            return if fitting_active.is_some() { Lead::Active } else { Lead::Neither };
        }
        self.plan.status.conditions.remove(condition::ROLLING_BACK);
        if is_upgrading && !pending_fits {
            self.abandon(pending);
        }
        if !self.plan.status.pending.is_named() {
            let may_replace = self.cx.settings.ray.service.replaces_clusters(&self.service.spec);
            if fitting_active.is_some() || (active.is_some() && !may_replace) {
                return Lead::Active;
            }
            self.plan.status.pending.ray_cluster_name = self.new_name();
        }
        self.keep_pending(active.is_some());
        Lead::Pending
    }

    fn forget_lost_clusters(&mut self) {
        let status = &mut self.plan.status;
        let is_pending = |cluster: &Cluster| cluster.meta.name == status.pending.ray_cluster_name;
        if self.seen.clusters.iter().any(|it| is_pending(it) && it.meta.is_terminating()) {
            status.pending = Side::default();
        }
        if status.active.is_named() && self.seen.cluster(&status.active).is_none() {
            let lost = std::mem::take(&mut status.active).ray_cluster_name;
            let reason = if status.conditions.holds(condition::ROLLING_BACK) {
                "RollbackImpossible"
            } else {
                "RayClusterLost"
            };
            self.plan.warn(
                reason,
                format!("The active RayCluster {lost} was deleted; another takes its place"),
            );
        }
    }

    /// Whether the cluster can be updated to `wanted` in place. A cluster adopted from the upstream
    /// operator has no shape annotation. It is assumed to fit if that operator had observed this
    /// generation and `was_chosen` is set, since webhooks may have changed the live spec.
    fn fits(&self, cluster: &Cluster, wanted: &Shape, chose: bool) -> bool {
        match cluster.meta.annotation(SHAPE).and_then(Shape::parse) {
            Some(shape) => shape.fits(wanted),
            None if chose && self.stored.observed_generation == self.service.meta.generation => {
                true
            }
            None => Shape::of(&cluster.stored.spec_json()).fits(wanted),
        }
    }

    /// Drops the pending cluster. If it never had traffic, deletes it at once: it has no requests
    /// to finish, and its successor may need the nodes.
    fn abandon(&mut self, pending: Option<&Cluster>) {
        if std::mem::take(&mut self.plan.status.pending).traffic_routed_percent.unwrap_or(0) == 0 {
            let why = "the spec changed before it took over";
            self.plan.delete(Kind::RAY_CLUSTER, "RayCluster", pending.map(|it| &it.meta), why);
        }
    }

    fn keep_pending(&mut self, is_upgrade: bool) {
        let pending = &self.plan.status.pending;
        match self.seen.cluster(pending) {
            Some(cluster) => cluster::update(self.service, cluster, &mut self.plan),
            None => {
                let name = pending.ray_cluster_name.clone();
                cluster::create(
                    self.service,
                    &name,
                    is_upgrade && self.steps.is_some(),
                    &mut self.plan,
                );
            }
        }
    }

    /// The name is stored in the status before the cluster is created, so a retry cannot create a
    /// duplicate.
    fn new_name(&self) -> String {
        let meta = &self.service.meta;
        let name = |salt: u32| {
            names::suffixed(
                &meta.name,
                &suffix(&[&meta.uid, &meta.resource_version, &salt.to_string()]),
            )
        };
        let is_free =
            |name: &String| self.seen.clusters.iter().all(|cluster| cluster.meta.name != *name);
        (0..u32::MAX).map(name).find(is_free).unwrap_or_default()
    }
}
