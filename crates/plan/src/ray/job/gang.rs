//! A job's cluster and its submitter as one gang.

use model::ray::cluster::RayClusterSpec;
use model::ray::job::{RayJob, SubmissionMode};
use model::ray::job_status::Stage;

use super::{Planner, submitter};
use crate::gang::{self, Gang, Scheduler, Task};

pub const SUBMITTERS: &str = "submittergroup";

pub fn of<'a>(scheduler: &Scheduler, job: &'a RayJob, cluster: &RayClusterSpec) -> Gang<'a> {
    let mut gang = crate::ray::gang::of(scheduler, &job.meta, &job.meta.name, cluster);
    if job.spec.submission_mode == SubmissionMode::K8sJob {
        let pod = submitter::pod(job, cluster);
        gang.tasks.push(Task { comes_later: true, ..Task::new(SUBMITTERS, &pod.spec, 1) });
    }
    // A selected cluster is already running, and with scheduler-plugins the cluster owns the
    // PodGroup.
    gang.is_gang &= job.spec.own_cluster().is_some() && !matches!(scheduler, Scheduler::Plugins(_));
    gang
}

impl Planner<'_> {
    /// Keeps Volcano's PodGroup for as long as the job has a cluster. Returns whether pods may be
    /// created.
    pub(super) fn reconcile_pod_group(&mut self) -> bool {
        let Some(scheduler @ Scheduler::Volcano) = &self.cx.settings.ray.scheduler else {
            return true;
        };
        let stage = &self.plan.status.job_deployment_status;
        let live = self.own_cluster().and_then(|cluster| cluster.spec.as_ref());
        let wanted = self.job.spec.own_cluster().filter(|_| *stage == Stage::Initializing);
        let group = self.seen.pod_group.as_deref();
        let Some(cluster) = live.or(wanted) else {
            let kind = model::kind::Kind::VOLCANO_POD_GROUP;
            self.plan.delete(
                kind,
                gang::ROLE,
                group.map(|group| &group.meta),
                "the job has no cluster",
            );
            return true;
        };
        let mut gang = of(scheduler, self.job, cluster);
        gang.tasks.retain(|task| !task.comes_later || !stage.is_final());
        scheduler.reconcile(self.job, &gang, group, &mut self.plan)
    }
}
