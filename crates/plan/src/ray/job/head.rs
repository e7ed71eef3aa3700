//! Tracks the head that an attempt was submitted to. Without fault tolerance, losing the head loses
//! the job.

use std::fmt;

use model::ray::dashboard::Dashboard;
use model::ray::keys;

use super::{ObservedCluster, Planner};

pub fn dashboard(cluster: &ObservedCluster) -> Option<Dashboard> {
    cluster.children.dashboard(&cluster.meta, cluster.spec.as_ref())
}

pub fn is_fault_tolerant(cluster: &ObservedCluster) -> bool {
    cluster.spec.as_ref().is_some_and(|spec| spec.is_fault_tolerant(&cluster.meta))
}

/// One run of a head's Ray container.
#[derive(PartialEq)]
pub struct HeadRun<'a> {
    cluster: &'a str,
    pub pod_uid: &'a str,
    restarts: u32,
}

impl<'a> HeadRun<'a> {
    pub fn of(cluster: &'a ObservedCluster) -> Option<HeadRun<'a>> {
        let head = cluster.children.head()?;
        let restarts = head.containers.first().map_or(0, |ray| ray.restart_count);
        Some(HeadRun { cluster: &cluster.meta.name, pod_uid: &head.meta.uid, restarts })
    }

    fn parse(text: &'a str) -> Option<HeadRun<'a>> {
        let (cluster, rest) = text.split_once('/')?;
        let (pod_uid, restarts) = rest.split_once('/')?;
        Some(HeadRun { cluster, pod_uid, restarts: restarts.parse().ok()? })
    }
}

impl fmt::Display for HeadRun<'_> {
    /// The value is stored, so the format must not change.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.cluster, self.pod_uid, self.restarts)
    }
}

impl<'a> Planner<'a> {
    /// Stored before the job is submitted, so that a head lost while the operator is down is
    /// detected.
    pub(super) fn record_head_run(&mut self, cluster: &ObservedCluster) {
        if let Some(run) = HeadRun::of(cluster) {
            self.plan.annotate(&self.job.meta, keys::SUBMITTED_TO, &run.to_string());
        }
    }

    /// The run of this cluster's head that the job was submitted to.
    pub(super) fn submitted_to(&self, cluster: &ObservedCluster) -> Option<HeadRun<'a>> {
        let run = HeadRun::parse(self.job.meta.annotation(keys::SUBMITTED_TO)?)?;
        (run.cluster == cluster.meta.name).then_some(run)
    }

    /// Whether the current head is the one that the job was submitted to.
    pub(super) fn is_on_its_head(&self) -> bool {
        self.seen.cluster.as_ref().is_some_and(|cluster| {
            HeadRun::of(cluster).is_some_and(|run| self.submitted_to(cluster) == Some(run))
        })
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
        match self.submitted_to(cluster) {
            // The job was adopted from the upstream operator, or its sidecar started before the
            // cluster was ready.
            None => self.record_head_run(cluster),
            Some(run) if run.pod_uid != head.meta.uid => {
                return Some("the head pod was replaced".to_owned());
            }
            // An older annotation may hold the restart count of an injected proxy.
            Some(_)
                if ray.is_some_and(|ray| ray.restart_count == 0 && ray.state.running.is_some()) =>
            {
                self.record_head_run(cluster);
            }
            Some(_)
                if !self.is_on_its_head() || ray.is_some_and(|ray| ray.state.waiting.is_some()) =>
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
