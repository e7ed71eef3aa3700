//! Tracks the head that an attempt was submitted to. Without fault tolerance, losing the head loses
//! the job.

use model::ray::dashboard::Dashboard;
use model::ray::keys;
use model::view::Pod;

use super::{ObservedCluster, Planner};

pub fn dashboard(cluster: &ObservedCluster) -> Option<Dashboard> {
    cluster.children.dashboard(&cluster.meta, cluster.spec.as_ref())
}

pub fn is_fault_tolerant(cluster: &ObservedCluster) -> bool {
    cluster.spec.as_ref().is_some_and(|spec| spec.is_fault_tolerant(&cluster.meta))
}

/// Identifies one run of the Ray container, as `CLUSTER/POD_UID/RESTARTS`. The value is stored, so
/// the format must not change.
fn run_of(cluster: &ObservedCluster, head: &Pod) -> String {
    let restarts = head.containers.first().map_or(0, |ray| ray.restart_count);
    format!("{}/{}/{restarts}", cluster.meta.name, head.meta.uid)
}

impl Planner<'_> {
    /// Stored before the job is submitted, so that a head lost while the operator is down is
    /// detected.
    pub(super) fn record_head_run(&mut self, cluster: &ObservedCluster) {
        if let Some(head) = cluster.children.head() {
            self.plan.annotate(&self.job.meta, keys::SUBMITTED_TO, &run_of(cluster, head));
        }
    }

    /// Whether the current head is the one that the job was submitted to.
    pub(super) fn is_on_its_head(&self) -> bool {
        let run = self
            .seen
            .cluster
            .as_ref()
            .and_then(|cluster| Some(run_of(cluster, cluster.children.head()?)));
        run.is_some_and(|run| self.job.meta.annotation(keys::SUBMITTED_TO) == Some(&run))
    }

    /// How this attempt's head was lost, if it was.
    pub(super) fn head_loss(&mut self) -> Option<String> {
        let Some(cluster) =
            self.seen.cluster.as_ref().filter(|cluster| !cluster.meta.is_terminating())
        else {
            return Some(format!("RayCluster {} was deleted", self.plan.status.ray_cluster_name));
        };
        if is_fault_tolerant(cluster) && !cluster.meta.annotation_is_true(keys::NO_HEAD_RESTART) {
            return None;
        }
        let Some(head) = cluster.children.head().filter(|head| !head.meta.is_terminating()) else {
            return Some("the head pod was deleted".to_owned());
        };
        let ray = head.containers.first();
        if head.is_dead() || ray.is_some_and(|ray| ray.state.terminated.is_some()) {
            return Some(format!(
                "head pod {} stopped: {}",
                head.meta.name,
                head.termination_cause()
            ));
        }
        let recorded = self.job.meta.annotation(keys::SUBMITTED_TO);
        match recorded.filter(|run| run.split('/').next() == Some(&cluster.meta.name)) {
            // The job was adopted from the upstream operator, or its sidecar started before the
            // cluster was ready.
            None => self.record_head_run(cluster),
            Some(run) if !run.contains(&head.meta.uid) => {
                return Some("the head pod was replaced".to_owned());
            }
            // An older annotation may hold the restart count of an injected proxy.
            Some(_)
                if ray.is_some_and(|ray| ray.restart_count == 0 && ray.state.running.is_some()) =>
            {
                self.record_head_run(cluster);
            }
            Some(run)
                if run != run_of(cluster, head)
                    || ray.is_some_and(|ray| ray.state.waiting.is_some()) =>
            {
                return Some(format!(
                    "head pod {} restarted: {}",
                    head.meta.name,
                    head.termination_cause()
                ));
            }
            Some(_) => {}
        }
        None
    }
}
