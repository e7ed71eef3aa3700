//! What happens to a job once it has ended.

use std::collections::HashSet;

use model::kind::Kind;
use model::refusal::Verb;
use model::training::history::Fate;
use model::training::spec::CleanPodPolicy;
use model::training::status::Stage;
use model::training::{Duty, Framework, WORKER, keys};
use model::view::{Phase, Pod};
use serde_json::json;

use super::Planner;
use crate::Target;
use crate::advice::without_dead_ends;
use crate::plan::entry_pointer;

/// Per reconcile, so that a large job does not delay other jobs.
const MOST_STOPS: usize = 128;

impl<'a, F: Framework> Planner<'a, F> {
    pub(super) fn clean_up(&mut self) {
        self.settle_counts();
        // The upstream operator omits `completionTime` after some failures.
        let ended = self
            .plan
            .status
            .end()
            .and_then(|end| end.last_transition_time)
            .unwrap_or(self.cx.time());
        let ended = *self.plan.status.completion_time.get_or_insert(ended);
        // `kubectl replace` drops the history annotation, but the pods still have their revision.
        let ran = self.edit.started.as_ref().unwrap_or(&self.edit.wanted);
        self.history.revision.get_or_insert_with(|| ran.clone().with_limits(self.policy));
        self.follow_unfinished();

        let why = "the job has ended";
        let is_deleted = self.deletes_at_end();
        if self.spec.clean_pod_policy().unwrap_or_default() != CleanPodPolicy::None {
            self.delete_ranks(is_deleted, why);
        }
        self.stop_idle_pods();
        self.delete_pod_group(why);

        // The MPI Operator keeps the jobs that it has ended, whatever their TTL.
        let is_inherited = self.ssh().is_some() && self.history.launched.is_empty();
        let is_kept = self.policy.suspend || is_inherited;
        let ttl = self.policy.ttl_seconds_after_finished.filter(|_| !is_kept);
        if ttl.is_some_and(|ttl| self.plan.is_due(ended.plus_seconds(ttl), self.cx.now)) {
            self.plan.delete(
                F::FACTS.kind,
                "Job",
                [&self.job.meta],
                "its ttlSecondsAfterFinished has passed",
            );
        }
    }

    /// Which pods `cleanPodPolicy` deletes. A launcher that has its own Job keeps its pod and log.
    fn deletes_at_end(&self) -> impl Fn(&Pod) -> bool + use<'a, F> {
        let policy = self.spec.clean_pod_policy().unwrap_or_default();
        let job = self.job;
        move |pod| match policy {
            _ if !pod.meta.is_controlled_by(&job.meta) => false,
            CleanPodPolicy::All => true,
            CleanPodPolicy::Running => is_live(pod),
            CleanPodPolicy::None => false,
        }
    }

    /// Updates the fix of a failed job, which may name a pod that the clean-up deletes.
    pub(super) fn revise_fix(&mut self) {
        let Some(fix) = self.plan.status.cause_of_failure().map(|cause| &cause.fix) else { return };
        let is_deleted = self.deletes_at_end();
        let stays = |pod: &&Pod| !pod.meta.is_terminating() && !is_deleted(pod);
        let staying: Vec<_> = self.seen.pods.iter().map(|pod| &**pod).filter(stays).collect();
        let keep_logs =
            "With cleanPodPolicy: None, a job that has ended stops its pods and keeps their logs.";
        let fix = without_dead_ends(fix, &staying, self.plan.status.completion_time, keep_logs);
        if let Some(diagnosis) = &mut self.plan.status.diagnosis {
            diagnosis.fix = fix;
        }
    }

    /// Updates the history of a rank that was still running when the job succeeded.
    fn follow_unfinished(&mut self) {
        let running = self.history.unfinished.as_ref().filter(|it| it.fate == Fate::StillRunning);
        let Some((running, met_at)) = running.zip(self.history.goal_met_at) else { return };
        let is_untouched = |pod: &Pod| !pod.meta.is_terminating() && !is_stopped(pod);
        if self.seen.pods.iter().any(|pod| pod.meta.name == running.pod && is_untouched(pod)) {
            let mut unfinished_ranks = self.unfinished_ranks(met_at);
            unfinished_ranks.retain(|unfinished| {
                self.replica_index
                    .at(unfinished.rank)
                    .is_some_and(|member| is_untouched(member.pod))
            });
            self.history.unfinished = self.worst(&unfinished_ranks);
        }
    }

    /// Stops pods by setting `activeDeadlineSeconds`. The kubelet then kills the containers and
    /// keeps their logs.
    fn stop_idle_pods(&mut self) {
        let is_deleted = self.deletes_at_end();
        let live = self
            .seen
            .pods
            .iter()
            .map(|pod| &**pod)
            .filter(|pod| is_live(pod) && !pod.meta.is_terminating() && !is_deleted(pod));
        let mut idle: Vec<_> = live.filter(|pod| !is_stopped(pod)).collect();
        if !idle.is_empty() && !self.plan.status.is(Stage::Failed) && !self.is_out_of_time() {
            let working = self.working_pods();
            idle.retain(|pod| !working.contains(&*pod.meta.name));
        }
        let is_refused = self.cx.refusals.iter().any(|refusal| {
            (refusal.verb, refusal.kind) == (Verb::Update, Kind::POD)
                && matches!(refusal.code, 400 | 403 | 422)
        });
        let (to_delete, to_stop): (Vec<_>, Vec<_>) =
            idle.iter().partition(|pod| pod.unplaced.is_some() || is_refused);
        let why = if is_refused {
            "the job has ended, and it may not be stopped"
        } else {
            "the job has ended"
        };
        self.plan.delete(Kind::POD, "Pod", to_delete.iter().map(|pod: &&&Pod| &pod.meta), why);
        for pod in to_stop.into_iter().take(MOST_STOPS) {
            let patch = vec![
                ("/spec/activeDeadlineSeconds".to_owned(), json!(1)),
                (entry_pointer("labels", keys::STOPPED), json!("true")),
            ];
            self.plan.patch(Target::new(Kind::POD, "Pod", &pod.meta), patch);
        }
    }

    /// The pods of a succeeded job that may still be saving results, and the servers that they use.
    fn working_pods(&self) -> HashSet<&'a str> {
        let met_at =
            self.history.goal_met_at.or(self.plan.status.completion_time).unwrap_or_default();
        let unfinished_ranks = self.unfinished_ranks(met_at);
        let running = unfinished_ranks
            .iter()
            .filter(|unfinished| unfinished.fate == Fate::StillRunning)
            .map(|unfinished| unfinished.rank);
        let are_servers_used = running.clone().any(|rank| self.duty(rank.role) == Duty::Peer);
        let others = self.replica_index.members.values().filter(|member| {
            match self.duty(member.rank.role) {
                Duty::Server => are_servers_used,
                // The main container has exited, but another container is still running.
                _ => member.has_finished(),
            }
        });
        running
            .filter_map(|rank| self.replica_index.at(rank))
            .chain(others.copied())
            .map(|it| &*it.pod.meta.name)
            .collect()
    }

    fn settle_counts(&mut self) {
        let has_failed = self.plan.status.is(Stage::Failed);
        for (role, counts) in &mut self.plan.status.replica_statuses {
            if self.spec.launch().is_some() && role == WORKER {
                counts.active = 0;
            } else if has_failed {
                let running = self
                    .replica_index
                    .members
                    .values()
                    .filter(|it| it.rank.role.name == role && it.is_active());
                counts.active = counts.active.min(running.count() as i32);
            } else {
                counts.succeeded =
                    counts.succeeded.saturating_add(std::mem::take(&mut counts.active));
            }
        }
    }
}

fn is_live(pod: &Pod) -> bool {
    matches!(pod.phase, Phase::Running | Phase::Pending)
}

fn is_stopped(pod: &Pod) -> bool {
    pod.rank().is_some_and(|place| place.is_stopped)
}
