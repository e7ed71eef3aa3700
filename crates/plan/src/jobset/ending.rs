//! The success policy, and what happens once a JobSet has ended.

use model::jobset::spec::Quantifier;
use model::jobset::status::{COMPLETED, FAILED};
use model::kind::Kind;
use model::view::Pod;
use serde_json::json;

use super::attempt::Member;
use super::{JOB, Planner};
use crate::Target;
use crate::advice::without_dead_ends;

impl Planner<'_> {
    pub(super) fn complete_if_done(&mut self) -> bool {
        let policy = &self.set.spec.success_policy;
        let targeted =
            self.attempt.groups.iter().filter(|it| policy.target_replicated_jobs.include(it.spec));
        let needed = match policy.operator {
            Quantifier::All => targeted.clone().flat_map(|group| group.spec.each()).count(),
            Quantifier::Any => 1,
        };
        // The watch of pods may lag behind the watch of Jobs, and hide a disruption.
        let has_ended = |pod: &Pod| pod.phase.is_terminal() || self.seen.lost.contains(pod);
        let is_done = |it: &&Member| it.has_completed() && it.pods.iter().all(|it| has_ended(it));
        if targeted.flat_map(|group| &group.members).filter(is_done).count() < needed {
            return false;
        }
        let message = "jobset completed successfully";
        self.set_condition(COMPLETED, true, "AllJobsCompleted", message);
        self.end_restart("JobSetCompleted", message);
        self.plan.status.terminal_state = COMPLETED.to_owned();
        self.plan.status.diagnosis = None;
        true
    }

    pub(super) fn fail(&mut self, reason: &str, message: &str) {
        self.plan.status.conditions.set(FAILED, true, reason, message, self.cx.time());
        self.plan.warn(reason, message);
        self.end_restart("JobSetFailed", "jobset failed");
        self.plan.status.terminal_state = FAILED.to_owned();
        let is_kept = |member: &&Member| member.job.has_result();
        let kept = self.attempt.members().filter(is_kept).flat_map(|member| &member.pods);
        let kept: Vec<&Pod> =
            kept.map(|pod| &***pod).filter(|pod| !pod.meta.is_terminating()).collect();
        if let Some(diagnosis) = &mut self.plan.status.diagnosis {
            let keep_logs = "With restartPolicy: Never, a Job keeps its failed pods.";
            diagnosis.fix =
                without_dead_ends(&diagnosis.fix, &kept, Some(self.cx.time()), keep_logs);
        }
    }

    pub(super) fn clean_up(&mut self) {
        let Some(ended_at) = self.plan.status.end().map(|end| end.last_transition_time) else {
            return;
        };
        let (ended, others): (Vec<_>, Vec<_>) =
            self.attempt.members().partition(|member| member.job.has_result());
        let others = others.iter().map(|member| &member.job.meta);
        self.plan.delete_with_pods(JOB, others, "the JobSet has ended");
        for Member { replica, job, .. } in ended {
            let ttl = replica.of.template.spec.ttl_seconds_after_finished;
            if ttl.is_some() && job.spec.ttl_seconds_after_finished.is_none() {
                let patch = vec![("/spec/ttlSecondsAfterFinished".to_owned(), json!(ttl))];
                self.plan.patch(Target::new(Kind::JOB, JOB, &job.meta), patch);
            }
        }
        let ttl = self.set.spec.ttl_seconds_after_finished;
        if ttl.is_some_and(|ttl| self.plan.is_due(ended_at.plus_seconds(ttl), self.cx.now)) {
            let why = "ttlSecondsAfterFinished has passed";
            self.plan.delete(Kind::JOB_SET, "JobSet", [&self.set.meta], why);
        }
    }
}
