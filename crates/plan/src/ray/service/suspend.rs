//! The two cases in which a service has no cluster: `spec.suspend`, and the initializing timeout.

use model::kind::Kind;
use model::ray::service::RayServiceStatus;
use model::ray::service::status::condition::{
    READY, ROLLING_BACK, SUSPENDED, SUSPENDING, UPGRADING,
};
use model::ray::service::status::{Side, reason};
use model::time::after;

use super::{Planner, conditions};

impl Planner<'_> {
    /// Returns whether the service is suspending or suspended, which ends the reconcile. A
    /// suspension completes even if `suspend` is unset again.
    pub(super) fn suspend(&mut self) -> bool {
        let (conditions, now) = (&mut self.plan.status.conditions, self.cx.time());
        if conditions.holds(SUSPENDING) {
            self.tear_down();
        } else if self.service.spec.suspend && !conditions.holds(SUSPENDED) {
            conditions.set(SUSPENDING, true, "SuspendRequested", "spec.suspend is true", now);
            for name in [READY, UPGRADING, ROLLING_BACK] {
                conditions.set(
                    name,
                    false,
                    "SuspendInProgress",
                    "The service is being suspended",
                    now,
                );
            }
            // Keep a traffic percentage until the Gateway is gone. The operator reads the Gateway
            // only while the status has one.
            let had_gateway = self.seen.gateway.is_some() || self.seen.route.is_some();
            forget_clusters(&mut self.plan.status);
            self.plan.status.active.traffic_routed_percent = had_gateway.then_some(0);
        } else if !self.service.spec.suspend {
            if conditions.holds(SUSPENDED) {
                conditions.set(SUSPENDED, false, "RayServiceResumed", "spec.suspend is false", now);
                [READY, UPGRADING].into_iter().for_each(|name| conditions.remove(name));
            }
            return false;
        }
        true
    }

    fn tear_down(&mut self) {
        const WHY: &str = "the service is suspended";
        let (seen, now) = (self.seen, self.cx.time());
        self.plan.delete(
            Kind::RAY_CLUSTER,
            "RayCluster",
            seen.clusters.iter().map(|it| &it.meta),
            WHY,
        );
        self.plan.delete(Kind::SERVICE, "Service", seen.services.iter().map(|it| &it.meta), WHY);
        self.delete_gateway(WHY);
        let conditions = &mut self.plan.status.conditions;
        if seen.clusters.is_empty()
            && seen.services.is_empty()
            && seen.gateway.is_none()
            && seen.route.is_none()
        {
            for name in [SUSPENDED, SUSPENDING, READY, UPGRADING, ROLLING_BACK] {
                conditions.set(
                    name,
                    name == SUSPENDED,
                    "SuspendComplete",
                    "The service is suspended",
                    now,
                );
            }
            forget_clusters(&mut self.plan.status);
        } else {
            conditions.set(
                SUSPENDING,
                true,
                "SuspendInProgress",
                "Its clusters and Services are being deleted",
                now,
            );
        }
    }

    /// Returns whether the service has timed out, now or earlier.
    pub(super) fn give_up(&mut self) -> bool {
        let starting = self
            .plan
            .status
            .conditions
            .get(READY)
            .filter(|ready| ready.reason == reason::INITIALIZING);
        let limit = starting
            .map(|ready| ready.last_transition_time)
            .zip(self.service.initializing_timeout());
        if let Some((since, limit)) = limit
            && self.plan.is_due(after(since.timestamp(), limit), self.cx.now)
        {
            let message = format!(
                "RayService failed to become ready within the configured timeout of {limit:#}"
            );
            conditions::set_unready(&mut self.plan.status, reason::TIMED_OUT, &message, self.cx);
            forget_clusters(&mut self.plan.status);
            self.plan.warn(
                "RayServiceInitializingTimeout",
                message + ". Suspend and resume it to try again.",
            );
        }
        self.plan.status.ready_reason() == reason::TIMED_OUT
    }
}

fn forget_clusters(status: &mut RayServiceStatus) {
    (status.active, status.pending) = (Side::default(), Side::default());
    status.num_serve_endpoints = 0;
}
