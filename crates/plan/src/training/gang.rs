//! A training job as a gang.

use model::training::Framework;

use super::Planner;
use crate::gang::{Gang, ROLE, Scheduler, Task};

impl<'a, F: Framework> Planner<'a, F> {
    pub(super) fn gang(&self) -> Option<(&'a Scheduler, Gang<'a>)> {
        let scheduler = self.cx.settings.training.scheduler.as_ref()?;
        let tasks = self
            .layout
            .roles
            .iter()
            .map(|it| Task::new(&it.label, &it.template.spec, it.replicas.into()));
        let mut gang = Gang::new(self.job.meta.name.clone(), &self.job.meta, tasks.collect());
        if let Some(policy) = &self.policy.scheduling_policy {
            let given = |text: &'a String| Some(text.as_str()).filter(|text| !text.is_empty());
            gang.min_member = policy.min_available.map(i64::from);
            gang.min_resources.clone_from(&policy.min_resources);
            gang.queue = given(&policy.queue);
            gang.priority_class = given(&policy.priority_class);
            gang.timeout_seconds = policy.schedule_timeout_seconds;
        }
        Some((scheduler, gang))
    }

    /// Whether pods may be created. Resets `startTime` for a job that had to wait for admission.
    pub(super) fn is_admitted(&mut self) -> bool {
        let is_admitted = self.gang().is_none_or(|(scheduler, gang)| {
            let live = scheduler.group_kind().and_then(|kind| self.seen.other(kind, &gang.name));
            scheduler.reconcile(self.job, &gang, live, &mut self.plan)
                && self.seen.queued_group(&gang.name).is_none()
        });
        let (status, now) = (&mut self.plan.status, self.cx.time());
        let is_unstarted = self.seen.pods.is_empty() && self.history.restarts == 0;
        if !is_admitted && is_unstarted {
            status.last_reconcile_time.get_or_insert(now);
        } else if status.last_reconcile_time.take().is_some() && is_unstarted {
            status.start_time = Some(now);
        }
        is_admitted
    }

    pub(super) fn delete_pod_group(&mut self, why: &str) {
        let Some(kind) =
            self.cx.settings.training.scheduler.as_ref().and_then(Scheduler::group_kind)
        else {
            return;
        };
        self.plan.delete(
            kind,
            ROLE,
            self.seen.other(kind, &self.job.meta.name).map(|group| &group.meta),
            why,
        );
    }
}
