//! The Job around the launcher of an MPIJob `v2beta1`.
//!
//! The MPI Operator expects that Job, and would start a second launcher without it. But a Job cannot
//! tell a preemption from a result. So each Job runs one pod, and the planner judges that pod and
//! replaces the Job.

use model::disruption::{Outcome, WATCH_LAG_SECONDS};
use model::kind::Kind;
use model::meta::MANAGED_LABEL;
use model::names::digest;
use model::training::status::Stage;
use model::training::{Framework, LAUNCHER, Rank, WORKER, keys};
use model::view::BatchJob;
use serde_json::{Value, json};

use super::Planner;
use crate::{Child, PodBatch, Target};

impl<'a, F: Framework> Planner<'a, F> {
    /// The Job that creates the only pod of `batch`.
    pub(in crate::training) fn launcher_job(&self, mut batch: PodBatch) -> Option<Child> {
        let suspects = self.disruptions.suspects(self.cx.time());
        batch.avoid_nodes(&suspects.map(|it| &*it.node).collect::<Vec<_>>());
        let Child { name, manifest: pod, .. } = batch.child(batch.pods.first()?);
        let mut metadata = pod["metadata"].as_object()?.clone();
        metadata.retain(|field, _| ["labels", "annotations", "finalizers"].contains(&&**field));
        let spec = json!({
            "backoffLimit": 0,
            "podReplacementPolicy": "Failed",
            "template": {"metadata": metadata, "spec": pod["spec"]},
        });
        let mut job = self.equipment(Kind::JOB, &name, json!({"spec": spec}));
        job.manifest["metadata"]["annotations"] = json!({
            keys::ATTEMPT: self.history.attempt.to_string(),
            keys::REVISION: self.edit.revision_of_new_pods(),
        });
        Some(job)
    }

    pub(super) fn is_early_for_launcher_job(&self) -> bool {
        let Some(ssh) = self.ssh() else { return false };
        let workers = self.layout.replicas(WORKER);
        // A gang is not scheduled until its launcher exists.
        let is_in_gang = self.gang().is_some_and(|(_, gang)| {
            gang.min_member.is_none_or(|least| least > i64::from(workers))
        });
        self.seen.launcher_job.is_some()
            || self.seen.leftovers.iter().any(|(kind, _)| [Kind::JOB, Kind::POD].contains(kind))
            || (ssh.waits_for_workers && !is_in_gang && !self.are_workers_ready())
    }

    /// Undoes what the MPI Operator leaves that would end a launcher, or hide its result.
    pub(in crate::training) fn adopt_launcher_job(&mut self) {
        let Some((job, _)) = self.current_launcher_job().filter(|(job, _)| job.is_running()) else {
            return;
        };
        // It marks a job as failed when a worker is evicted, and lets the launcher run on.
        let status = &self.plan.status;
        let is_evicted =
            status.holding(Stage::Failed).is_some_and(|it| it.reason == "MPIJobEvicted");
        if is_evicted && status.completion_time.is_none() {
            self.record().forget(Stage::Failed);
        }
        if job.spec.ttl_seconds_after_finished.is_some() {
            let patch = vec![("/spec/ttlSecondsAfterFinished".to_owned(), Value::Null)];
            self.plan.patch(Target::new(Kind::JOB, "Job", &job.meta), patch);
        }
    }

    /// Records that the Job has created its pod. A Job that has ended had one, even if it came and
    /// went unseen.
    pub(in crate::training) fn track_launcher_job(&mut self) {
        let Some((job, launcher)) = self.current_launcher_job() else { return };
        let mut pods = self.seen.pods.iter().chain(&self.seen.departed);
        if self.has_launched(job) || pods.any(|pod| pod.meta.is_controlled_by(&job.meta)) {
            self.history.launched = digest(&[&job.meta.uid]);
        } else if let Some(ended_at) = job.end().and_then(|end| end.last_transition_time)
            && self.plan.is_due(ended_at.plus_seconds(WATCH_LAG_SECONDS), self.cx.now)
        {
            self.history.launched = digest(&[&job.meta.uid]);
            self.history.placed.insert(launcher);
        }
    }

    /// Whether the Job has ended, and its pod has yet to be seen.
    pub(in crate::training) fn awaits_launchers_result(&self) -> bool {
        self.current_launcher_job()
            .is_some_and(|(job, _)| job.has_result() && !self.has_launched(job))
    }

    /// Deletes the Job once it is of no more use, which frees its name for the next one.
    pub(in crate::training) fn retire_launcher_job(&mut self) {
        let Some(job) = self.seen.launcher_job.as_deref() else { return };
        let why = match self.current_launcher_job() {
            Some((job, launcher)) => self.why_retire(job, launcher),
            None => Some("it belongs to an earlier attempt"),
        };
        if let Some(why) = why {
            self.plan.delete_with_pods("Job", [&job.meta], why);
        }
    }

    fn why_retire(&self, job: &BatchJob, launcher: Rank<'a>) -> Option<&'static str> {
        let member = self.replica_index.at(launcher);
        let has_finished = self.replica_index.has_succeeded(launcher);
        // The MPI Operator's Job replaces a pod that is stopped.
        let is_adopted = job.meta.label(MANAGED_LABEL).is_none();
        if self.has_ended() {
            let may_create = job.is_running() && !has_finished && (member.is_none() || is_adopted);
            return may_create.then_some("the job has ended");
        }
        if self.policy.suspend || (is_adopted && job.spec.suspend) {
            return Some("the job was suspended");
        }
        if self.has_launched(job) {
            let is_awaited = has_finished
                || self.history.placed.contains(launcher)
                || member.is_some_and(|it| it.outcome == Outcome::Active);
            return (!is_awaited).then_some("its pod is replaced");
        }
        // The API server may be refusing the pod, for a fault that the edit corrects.
        let revision = job.meta.annotation(keys::REVISION).filter(|_| job.status.active == 0);
        let is_edited = revision.is_some_and(|it| it != self.edit.revision_of_new_pods());
        (is_edited && job.is_running()).then_some("the job was edited")
    }

    fn has_launched(&self, job: &BatchJob) -> bool {
        self.history.launched == digest(&[&job.meta.uid])
    }

    fn current_launcher_job(&self) -> Option<(&'a BatchJob, Rank<'a>)> {
        let job = self.seen.launcher_job.as_deref().filter(|it| !it.meta.is_terminating())?;
        let attempt = job.meta.annotation(keys::ATTEMPT).and_then(|it| it.parse().ok());
        let launcher = self.layout.role(LAUNCHER)?.rank(0);
        (attempt.unwrap_or(0) >= self.history.attempt).then_some((job, launcher))
    }
}
