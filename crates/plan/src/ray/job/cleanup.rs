//! What is deleted after a job or an attempt has ended, and when.

use model::annotations::cancellation;
use model::kind::Kind;
use model::ray::dashboard::Reply;
use model::ray::job::{DeletionPolicy, DeletionRule, OnJobStatus, is_flytes};
use model::ray::job_status::{JobStatus, Stage};
use model::time::Time;
use serde_json::json;

use super::{ObservedCluster, Planner, submitter};
use crate::Target;

const STOP_PAUSE_SECONDS: i64 = 5;
const STOP_PATIENCE_SECONDS: i64 = 600;
const WHY: &str = "the job has ended";

impl<'a> Planner<'a> {
    pub(super) fn clean_up(&mut self) {
        self.call_off_submitter();
        self.stop_in_ray();
        let Some(ended) = self.plan.status.end_time else { return };
        let cancelled = cancellation(&self.job.meta).map(|_| (DeletionPolicy::DeleteCluster, 0));
        let schedule = self.schedule().into_iter().chain(cancelled);
        let due =
            schedule.filter(|&(_, delay)| self.plan.is_due(ended.plus_seconds(delay), self.cx.now));
        match due.map(|(policy, _)| policy).max() {
            // Flyte treats a deleted job as failed, and deletes its jobs itself.
            Some(DeletionPolicy::DeleteSelf) if !is_flytes(&self.job.meta) => {
                self.plan.delete(Kind::RAY_JOB, "RayJob", [&self.job.meta], WHY);
            }
            Some(DeletionPolicy::DeleteSelf | DeletionPolicy::DeleteCluster) => {
                self.plan.delete(
                    Kind::RAY_CLUSTER,
                    "RayCluster",
                    self.own_cluster().map(|it| &it.meta),
                    WHY,
                );
            }
            Some(DeletionPolicy::DeleteWorkers) => self.suspend_workers(),
            Some(DeletionPolicy::DeleteNone) | None => {}
        }
    }

    /// A failed RayJob must not keep using a cluster that stays. A stop also fails if it overtakes
    /// the submission.
    fn stop_in_ray(&mut self) {
        let stop = self.seen.stop(&self.job.meta, &self.plan.status);
        let Some(stop) = stop.filter(|_| self.is_on_its_head()) else { return };
        let last_try = self.plan.status.end_time.map(|end| end.plus_seconds(STOP_PATIENCE_SECONDS));
        let is_due = match self.seen.answer_to(&stop) {
            None => true,
            Some(answer) if answer.reply == Reply::Stopped || Some(answer.at) > last_try => false,
            Some(answer) => self
                .plan
                .is_due(Time::from(answer.at).plus_seconds(STOP_PAUSE_SECONDS), self.cx.now),
        };
        self.plan.ray_calls.extend(is_due.then_some(stop));
    }

    /// If a create timed out, the cluster may appear in the cache only after its attempt was torn
    /// down.
    pub(super) fn remove_earlier_clusters(&mut self) {
        let (seen, current) = (self.seen, self.plan.status.ray_cluster_name.clone());
        let earlier = seen
            .own_clusters
            .iter()
            .map(|cluster| &cluster.meta)
            .filter(|meta| meta.name != current);
        self.plan.delete(Kind::RAY_CLUSTER, "RayCluster", earlier, "its attempt is over");
    }

    /// This attempt's cluster, unless the job selected an existing one.
    pub(super) fn own_cluster(&self) -> Option<&'a ObservedCluster> {
        self.seen.cluster.as_ref().filter(|cluster| cluster.meta.is_controlled_by(&self.job.meta))
    }

    /// Deletes a submitter that could still submit the ended job: one that has not submitted yet,
    /// or a rerun that would find a head without the job. Any other submitter is kept for its log.
    fn call_off_submitter(&mut self) {
        let status = &self.plan.status;
        let may_submit = match status.ray_job_info.start_time {
            None => status.job_deployment_status == Stage::Failed,
            Some(submitted) => self.seen.submitter_pods.iter().any(|pod| {
                let has_restarted =
                    pod.containers.first().is_some_and(|first| first.restart_count > 0);
                !pod.is_dead() && (has_restarted || pod.meta.creation_timestamp > submitted)
            }),
        };
        if may_submit && !submitter::Submitter::of(self.job, self.seen, self.cx.now).has_ended() {
            let job = self.seen.submitter.as_ref().map(|job| &job.meta);
            self.plan.delete(
                Kind::JOB,
                submitter::ROLE,
                job,
                "it could still submit a job that has ended",
            );
        }
    }

    /// The policies that apply to this result, each with its delay in seconds.
    fn schedule(&self) -> Vec<(DeletionPolicy, i32)> {
        let spec = &self.job.spec;
        let policy = match &spec.deletion_strategy {
            Some(strategy) => {
                if let Some(rules) = &strategy.deletion_rules {
                    let matching = rules.iter().filter(|rule| self.matches(rule));
                    return matching
                        .map(|rule| (rule.policy, rule.condition.ttl_seconds))
                        .collect();
                }
                let is_success = self.plan.status.job_status == JobStatus::Succeeded;
                if is_success { &strategy.on_success } else { &strategy.on_failure }
                    .as_ref()
                    .and_then(|it| it.policy)
            }
            None if !spec.shutdown_after_job_finishes || spec.selected_cluster().is_some() => None,
            None if self.cx.settings.ray.delete_finished_jobs => Some(DeletionPolicy::DeleteSelf),
            None => Some(DeletionPolicy::DeleteCluster),
        };
        policy.map(|policy| (policy, spec.ttl_seconds_after_finished)).into_iter().collect()
    }

    fn matches(&self, rule: &DeletionRule) -> bool {
        let status = &self.plan.status;
        match rule.condition.job_status {
            Some(OnJobStatus::Succeeded) => status.job_status == JobStatus::Succeeded,
            Some(OnJobStatus::Failed) => status.job_status == JobStatus::Failed,
            None => status.job_deployment_status == Stage::Failed,
        }
    }

    fn suspend_workers(&mut self) {
        let Some(cluster) = self.own_cluster().filter(|cluster| !cluster.meta.is_terminating())
        else {
            return;
        };
        let groups =
            cluster.spec.iter().flat_map(|spec| spec.worker_group_specs.iter().enumerate());
        let active = groups.filter(|(_, group)| !group.suspend);
        let patch: Vec<_> = active
            .map(|(index, _)| (format!("/spec/workerGroupSpecs/{index}/suspend"), json!(true)))
            .collect();
        if !patch.is_empty() {
            self.plan.patch(Target::new(Kind::RAY_CLUSTER, "RayCluster", &cluster.meta), patch);
        }
    }
}
