//! Moves traffic to the pending cluster: all at once, or in steps that can be rolled back.

use model::ray::service::ClusterUpgradeOptions;
use model::ray::service::status::{Application, Side, condition};

use super::Planner;
use super::deploy::Readiness;

/// One cluster's capacity and traffic, in percent.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Share {
    pub capacity: i32,
    pub traffic: i32,
}

impl Share {
    const ALL: Share = Share { capacity: 100, traffic: 100 };
    const NONE: Share = Share { capacity: 0, traffic: 0 };

    fn of(side: &Side, unset: Share) -> Share {
        Share {
            capacity: side.target_capacity.unwrap_or(unset.capacity).clamp(0, 100),
            traffic: side.traffic_routed_percent.unwrap_or(unset.traffic).clamp(0, 100),
        }
    }

    fn store(self, side: &mut Side) {
        (side.target_capacity, side.traffic_routed_percent) =
            (Some(self.capacity), Some(self.traffic));
    }
}

/// The next step from `losing` to `gaining`. Neither cluster ever has more traffic than capacity.
pub fn step(
    mut gaining: Share,
    mut losing: Share,
    steps: &ClusterUpgradeOptions,
) -> (Share, Share) {
    if gaining.traffic < gaining.capacity {
        gaining.traffic = (gaining.traffic + steps.step_size_percent).min(gaining.capacity);
        losing.traffic = 100 - gaining.traffic;
    } else if gaining.capacity + losing.capacity <= 100 {
        gaining.capacity = (gaining.capacity + steps.max_surge_percent).min(100);
    } else {
        losing.capacity = (losing.capacity - steps.max_surge_percent).max(losing.traffic);
    }
    (gaining, losing)
}

impl Planner<'_> {
    /// The status keeps the percentages for as long as a Gateway exists. The operator relies on
    /// them to find a Gateway that is no longer wanted.
    pub(super) fn start_shares(&mut self) {
        let has_gateway = self.seen.gateway.is_some() || self.seen.route.is_some();
        let is_pending_there = self.seen.cluster(&self.plan.status.pending).is_some();
        let (active, pending) = (&mut self.plan.status.active, &mut self.plan.status.pending);
        if self.steps.is_none() {
            for side in [&mut *active, pending] {
                (
                    side.target_capacity,
                    side.traffic_routed_percent,
                    side.last_traffic_migrated_time,
                ) = (None, None, None);
            }
            if has_gateway && active.is_named() {
                Share::ALL.store(active);
            }
        } else if active.is_named() && pending.is_named() && !is_pending_there {
            // The pending cluster is new or was deleted, so it must get no traffic.
            Share::ALL.store(active);
            Share::NONE.store(pending);
        } else if active.is_named() && pending.is_named() {
            Share::of(active, Share::ALL).store(active);
            Share::of(pending, Share::NONE).store(pending);
        } else if active.is_named() {
            Share::ALL.store(active);
        } else {
            Share { traffic: 0, ..Share::ALL }.store(pending);
        }
    }

    pub(super) fn move_traffic(&mut self, ready: Readiness) {
        let status = &self.plan.status;
        match self.steps.filter(|_| status.active.is_named() && status.pending.is_named()) {
            Some(steps) if status.conditions.holds(condition::ROLLING_BACK) => {
                self.roll_back(steps, ready)
            }
            Some(steps) => self.roll_forward(steps, ready),
            None if ready.pending => self.promote(),
            None => {}
        }
    }

    fn shares(&self) -> (Share, Share) {
        (
            Share::of(&self.plan.status.active, Share::ALL),
            Share::of(&self.plan.status.pending, Share::NONE),
        )
    }

    fn roll_forward(&mut self, steps: &ClusterUpgradeOptions, ready: Readiness) {
        let (active, pending) = self.shares();
        if self.seen.cluster(&self.plan.status.pending).is_none() || !self.route_is_in_force() {
            return;
        }
        if active.capacity == 0 && pending.traffic == 100 {
            return self.promote();
        }
        // A cluster without capacity cannot become ready. Any other pending cluster must be ready
        // before it gets more capacity or traffic.
        if ready.pending || pending.capacity == 0 {
            let (pending, active) = step(pending, active, steps);
            self.take_step(active, pending, steps);
        }
    }

    fn roll_back(&mut self, steps: &ClusterUpgradeOptions, ready: Readiness) {
        let (active, pending) = self.shares();
        let side = &self.plan.status.pending;
        let is_drained =
            pending.capacity == 0 || !side.runs() || side.last_traffic_migrated_time.is_none();
        if active == Share::ALL && is_drained {
            let name = std::mem::take(&mut self.plan.status.pending).ray_cluster_name;
            self.plan.status.conditions.remove(condition::ROLLING_BACK);
            return self
                .plan
                .emit("RolledBack", format!("The upgrade to RayCluster {name} was taken back"));
        }
        // Wait for the active cluster's replicas before moving traffic, unless the pending cluster
        // is failing.
        let is_failing = side.application_statuses.values().any(Application::has_failed)
            || self.seen.cluster(side).is_none_or(|cluster| cluster.endpoints() == 0);
        let may_move = ready.active || active.traffic >= active.capacity || is_failing;
        if may_move && self.route_is_in_force() {
            let (active, pending) = step(active, pending, steps);
            self.take_step(active, pending, steps);
        }
    }

    fn take_step(&mut self, active: Share, pending: Share, steps: &ClusterUpgradeOptions) {
        if active.traffic != self.shares().0.traffic {
            let last = self.plan.status.pending.last_traffic_migrated_time;
            if last.is_some_and(|last| {
                !self.plan.is_due(last.plus_seconds(steps.interval_seconds), self.cx.now)
            }) {
                return;
            }
            self.plan.status.active.last_traffic_migrated_time = Some(self.cx.time());
            self.plan.status.pending.last_traffic_migrated_time = Some(self.cx.time());
        }
        active.store(&mut self.plan.status.active);
        pending.store(&mut self.plan.status.pending);
    }

    fn promote(&mut self) {
        let status = &mut self.plan.status;
        status.active = std::mem::take(&mut status.pending);
        if self.steps.is_some() || self.seen.gateway.is_some() || self.seen.route.is_some() {
            Share::ALL.store(&mut status.active);
        }
        let note = format!("RayCluster {} now serves", status.active.ray_cluster_name);
        self.plan.emit("PromotedRayCluster", note);
    }
}
