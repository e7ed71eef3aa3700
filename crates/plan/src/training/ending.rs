//! Success, and what happens to a job once it has ended.

use model::kind::Kind;
use model::training::spec::CleanPodPolicy;
use model::training::status::Stage;
use model::training::{Framework, Goal, WORKER};
use model::view::{Phase, Pod};

use super::failures::Death;
use super::mpi::DELIVERY_CONTAINER;
use super::{Pass, WAIT_CONTAINER};

/// How long a pod may go on waiting for its peers in a job that has ended.
const LAST_WAIT_SECONDS: i64 = 60;

impl<'a, F: Framework> Pass<'a, F> {
    /// A failure that came first stands, even if it is seen at the same time.
    pub(super) fn succeed_if_done(&mut self, deaths: &[Death<'a>]) -> bool {
        let Some(leader) = self.layout.leader() else { return false };
        let done: Vec<_> = self.census.of(leader).filter(|member| member.has_succeeded()).collect();
        let is_met = match self.spec.goal(leader) {
            Goal::All => done.len() == leader.replicas as usize,
            Goal::Any => !done.is_empty(),
            Goal::First => done.first().is_some_and(|member| member.rank.index == 0),
        };
        let met_at = done.iter().filter_map(|member| member.end()?.finished_at).max();
        let failed_at = self.fatal(deaths).filter(|death| !self.spec.can_lose(death.rank.role)).and_then(Death::time);
        let has_succeeded = is_met && failed_at.zip(met_at).is_none_or(|(failed, met)| met < failed);
        if has_succeeded {
            self.record().enter(Stage::Succeeded, "has succeeded.");
        }
        has_succeeded
    }

    pub(super) fn clean_up(&mut self) {
        self.settle_counts();
        // Upstream leaves it out after some failures.
        let ended = self.plan.status.end().and_then(|end| end.last_transition_time).unwrap_or(self.cx.time());
        let ended = *self.plan.status.completion_time.get_or_insert(ended);

        let why = "the job has ended";
        match self.spec.clean_pod_policy().unwrap_or_default() {
            CleanPodPolicy::All => self.delete_ranks(|_| true, why),
            CleanPodPolicy::Running => {
                self.delete_ranks(|pod| matches!(pod.phase, Phase::Running | Phase::Pending), why)
            }
            CleanPodPolicy::None => {
                let waiting: Vec<_> =
                    self.seen.pods.iter().filter(|pod| is_waiting(pod)).map(|pod| &pod.meta).collect();
                if !waiting.is_empty() && self.plan.is_due(ended.plus_seconds(LAST_WAIT_SECONDS), self.cx.now) {
                    self.plan.delete(Kind::Pod, "Pod", waiting, "it waits for a peer, and the job has ended");
                }
            }
        }
        self.delete_pod_group(why);

        let ttl = self.policy.ttl_seconds_after_finished.filter(|_| !self.policy.suspend);
        if ttl.is_some_and(|ttl| self.plan.is_due(ended.plus_seconds(ttl), self.cx.now)) {
            self.plan.delete(F::FACTS.kind, "Job", [&self.job.meta], "its ttlSecondsAfterFinished has passed");
        }
    }

    fn settle_counts(&mut self) {
        let status = &mut self.plan.status;
        let has_succeeded = !status.is(Stage::Failed);
        for (role, counts) in &mut status.replica_statuses {
            if self.spec.launch().is_some() && role == WORKER {
                counts.active = 0;
            } else if has_succeeded {
                counts.succeeded = counts.succeeded.saturating_add(std::mem::take(&mut counts.active));
            }
        }
    }
}

/// It has run nothing, and would hold its GPUs for ever.
fn is_waiting(pod: &Pod) -> bool {
    let mut running = pod.init_containers.iter().filter(|container| container.state.running.is_some());
    running.any(|container| [WAIT_CONTAINER, DELIVERY_CONTAINER].contains(&&*container.name))
}
