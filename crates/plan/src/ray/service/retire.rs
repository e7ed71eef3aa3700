//! Deletes the clusters that the status no longer names.

use model::kind::Kind;
use model::ray::service::notes::RETIRED_AT;
use model::time::Time;
use serde_json::json;

use super::{Cluster, Planner, gateway, services};
use crate::Target;
use crate::plan::entry_pointer;

impl Planner<'_> {
    /// The deletion delay lets requests in flight finish, so it counts from when traffic left the
    /// cluster.
    pub(super) fn retire_clusters(&mut self) {
        let seen = self.seen;
        for cluster in seen.clusters.iter().filter(|cluster| !cluster.meta.is_terminating()) {
            if self.is_in_use(cluster) {
                continue;
            }
            let Some(since) = cluster.noted_time(RETIRED_AT) else {
                cluster.note(
                    "RayCluster",
                    RETIRED_AT,
                    &Time::not_before(self.cx.now).to_string(),
                    &mut self.plan,
                );
                continue;
            };
            if self
                .plan
                .is_due(since.plus_seconds(self.service.spec.deletion_delay_seconds()), self.cx.now)
            {
                self.plan.delete(
                    Kind::RAY_CLUSTER,
                    "RayCluster",
                    [&cluster.meta],
                    "it is neither active nor pending",
                );
            } else {
                self.close_connections(cluster, since);
            }
        }
    }

    /// Annotates the pods. [`super::middleware`] then closes connections, and clients reconnect
    /// through the Service.
    fn close_connections(&mut self, cluster: &Cluster, since: Time) {
        let pods = cluster
            .children
            .pods
            .iter()
            .filter(|pod| pod.ray().has_annotations && !pod.meta.is_terminating());
        for pod in pods.filter(|pod| !pod.ray().is_retired) {
            let patch = vec![(entry_pointer("annotations", RETIRED_AT), json!(since))];
            self.plan.patch(Target::new(Kind::POD, "RetiredPod", &pod.meta), patch);
        }
    }

    /// Also checks the stored status, so that a cluster is retired only after the switch is stored.
    fn is_in_use(&self, cluster: &Cluster) -> bool {
        let (old, new) = (self.stored, &self.plan.status);
        let sides = [&old.active, &old.pending, &new.active, &new.pending];
        let has_traffic = self.seen.services.iter().any(|it| services::sends_to(it, cluster))
            || gateway::routes_to(self.seen, cluster);
        sides.iter().any(|side| side.ray_cluster_name == cluster.meta.name)
            || (has_traffic && new.active.is_named())
    }
}
