//! Ends a job whose leader has succeeded. The other ranks get time to finish, and a failure among
//! them fails the job.

use jiff::SignedDuration;
use model::annotations;
use model::disruption::{Disruption, Outcome};
use model::restarts::STABLE_SECONDS;
use model::time::{Time, after};
use model::training::history::{Fate, Unfinished};
use model::training::spec::RestartPolicy;
use model::training::status::Stage;
use model::training::{Duty, Framework, Goal, Rank, Role, keys};
use model::view::{Phase, Pod};

use super::failures::PodFailure;
use super::replica_index::Started;
use super::{Planner, WAIT_CONTAINER};

const PEER_TIMEOUT: SignedDuration = SignedDuration::from_mins(2);
/// TensorFlow's evaluator looks for a new checkpoint only every ten minutes.
const FOLLOWER_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
/// A pod that is still waiting for the master either connects at once or never does.
const WAITER_TIMEOUT: SignedDuration = SignedDuration::from_secs(10);

/// A rank that has not finished successfully.
pub struct UnfinishedRank<'a> {
    pub rank: Rank<'a>,
    pub fate: Fate,
}

impl<'a, F: Framework> Planner<'a, F> {
    /// Returns whether the leader has met its goal, in which case the reconcile has no more to do.
    pub(super) fn finish(&mut self, failures: &[PodFailure<'a>]) -> bool {
        let Some(met_at) = self.history.goal_met_at.or_else(|| self.goal_met_at(failures)) else {
            return false;
        };
        self.history.goal_met_at = Some(met_at);
        if self.waits_for_replacements(met_at) {
            return true;
        }
        let mut unfinished_ranks = self.unfinished_ranks(met_at);
        if self.intolerable(&unfinished_ranks).is_empty() {
            if !self.is_out_of_time()
                && unfinished_ranks.iter().any(|unfinished| self.waits_for(unfinished, met_at))
            {
                return true;
            }
            for unfinished in &mut unfinished_ranks {
                unfinished.fate = self
                    .recent_failure(unfinished, met_at)
                    .map_or(unfinished.fate.clone(), Fate::Failed);
            }
        }
        let failed = self.intolerable(&unfinished_ranks);
        match self.worst(failed.iter().copied()) {
            Some(worst) => self.fail_of(&failed, &worst),
            None => {
                self.history.unfinished = self.worst(&unfinished_ranks);
                let remark = self
                    .history
                    .unfinished
                    .as_ref()
                    .map(|it| format!(" Pod {it}."))
                    .unwrap_or_default();
                self.record().enter(Stage::Succeeded, &format!("has succeeded.{remark}"));
            }
        }
        true
    }

    /// Creates the pods of disrupted independent ranks. Returns whether one has yet to start.
    fn waits_for_replacements(&mut self, met_at: Time) -> bool {
        if self.history.replaced.is_empty() {
            return false;
        }
        let (awaited, others): (Vec<_>, Vec<_>) =
            self.unfinished_ranks(met_at).into_iter().partition(|it| self.is_returning(it.rank));
        if awaited.is_empty() || !self.intolerable(&others).is_empty() || self.is_out_of_time() {
            return false;
        }
        if self.is_admitted() {
            self.create_missing();
        }
        true
    }

    /// Whether the rank's pod was disrupted, and the new pod has yet to start.
    fn is_returning(&self, rank: Rank<'a>) -> bool {
        self.history.replaced.contains(rank)
            && self.replica_index.last_seen(rank).is_none_or(|it| match it.outcome {
                Outcome::Disrupted(_) => self.recovery.replaces(rank.role) || !it.pod.has_run(),
                Outcome::Active => it.pod.phase == Phase::Pending && !it.is_crash_looping(),
                _ => false,
            })
    }

    /// When the leader met its goal. `None` if a fatal failure came first, even if both are
    /// observed in the same reconcile.
    pub(super) fn goal_met_at(&self, failures: &[PodFailure<'a>]) -> Option<Time> {
        let leader = self.layout.leader()?;
        let done: Vec<_> =
            self.replica_index.of(leader).filter(|member| member.has_succeeded()).collect();
        let is_met = match self.spec.goal(leader) {
            Goal::All => self.replica_index.succeeded(leader) == leader.replicas as usize,
            Goal::Any => self.replica_index.succeeded(leader) > 0,
            Goal::First => self.replica_index.has_succeeded(leader.rank(0)),
        };
        let met_at = done.iter().filter_map(|member| member.end()?.finished_at).max();
        let failed_at = self
            .fatal(failures)
            .filter(|failure| !self.spec.can_lose(failure.rank.role))
            .and_then(PodFailure::time);
        let came_first = failed_at.zip(met_at).is_none_or(|(failed, met)| met < failed);
        (is_met && came_first).then(|| met_at.unwrap_or(self.cx.time()))
    }

    pub(super) fn unfinished_ranks(&self, met_at: Time) -> Vec<UnfinishedRank<'a>> {
        let ranks = self.layout.roles.iter().flat_map(|role| role.ranks());
        ranks
            .filter_map(|rank| Some(UnfinishedRank { rank, fate: self.fate(rank, met_at)? }))
            .collect()
    }

    /// `None` if the rank has finished, or the job does not need it to.
    fn fate(&self, rank: Rank<'a>, met_at: Time) -> Option<Fate> {
        let is_server = self.duty(rank.role) == Duty::Server;
        let is_optional = is_server || self.spec.is_elastic(self.layout, rank.role);
        if self.replica_index.has_succeeded(rank) {
            return None;
        }
        if self.is_returning(rank) {
            return Some(Fate::Disrupted(
                "was disrupted, and its replacement never ran".to_owned(),
            ));
        }
        let Some(member) = self.replica_index.last_seen(rank) else {
            // A leader's pod may be deleted once it has succeeded.
            return (!is_optional && !self.layout.leads(rank.role)).then_some(Fate::NeverRan);
        };
        if member.has_finished() {
            return None;
        }
        if let Outcome::Disrupted(cause) = member.outcome {
            let how = Disruption::of(member.pod, cause, met_at).what_happened();
            let may_have_run = self.replica_index.started(member, cause) == Started::Possibly;
            let fate = if may_have_run { Fate::Disrupted(how) } else { Fate::NeverRan };
            return (!is_optional).then_some(fate);
        }
        let failed_at = member.last_failure().and_then(|(_, end)| end.finished_at);
        let is_down = member.has_failed() || member.is_crash_looping();
        if is_server {
            // Servers often fail when the leader exits, so only earlier failures count.
            return (is_down && failed_at.is_some_and(|at| at < met_at))
                .then(|| Fate::Failed(member.cause_of_failure()));
        }
        if is_down || failed_at.is_some_and(|at| at > met_at) {
            Some(Fate::Failed(member.cause_of_failure()))
        } else if member.pod.phase == Phase::Pending || member.pod.meta.is_terminating() {
            (!is_optional).then_some(Fate::NeverRan)
        } else {
            Some(Fate::StillRunning)
        }
    }

    /// A role with `restartPolicy: Always` counts as a server, since the kubelet restarts it after
    /// every exit.
    pub(super) fn duty(&self, role: &Role) -> Duty {
        let never_ends =
            self.restart_policy(role) == RestartPolicy::Always && !self.layout.leads(role);
        if never_ends { Duty::Server } else { self.spec.duty(self.layout, role) }
    }

    /// The failed ranks that the framework cannot do without.
    fn intolerable<'l>(
        &self,
        unfinished_ranks: &'l [UnfinishedRank<'a>],
    ) -> Vec<&'l UnfinishedRank<'a>> {
        let of_role = |role: &Role| {
            let is_failed = |it: &&UnfinishedRank| {
                it.rank.role.name == role.name
                    && match it.fate {
                        Fate::Failed(_) => true,
                        Fate::Disrupted(_) => self.duty(role) == Duty::Peer,
                        Fate::NeverRan | Fate::StillRunning => false,
                    }
            };
            let failed: Vec<_> = unfinished_ranks.iter().filter(is_failed).collect();
            let spare = i64::from(role.replicas) - i64::from(self.spec.quorum(self.layout, role));
            if self.duty(role) != Duty::Follower && failed.len() as i64 <= spare {
                Vec::new()
            } else {
                failed
            }
        };
        self.layout.roles.iter().flat_map(of_role).collect()
    }

    /// Whether to stop waiting for unfinished ranks. Suspending instead would rerun the whole job.
    pub(super) fn is_out_of_time(&mut self) -> bool {
        self.policy.suspend || self.passed_active_deadline().is_some()
    }

    fn waits_for(&mut self, unfinished: &UnfinishedRank<'a>, met_at: Time) -> bool {
        let Some(member) = self.replica_index.at(unfinished.rank) else { return false };
        let annotated = self
            .job
            .meta
            .annotation(keys::FINISH_TIMEOUT)
            .and_then(|it| annotations::duration(it).ok());
        let timeout = match (
            annotated.or(self.cx.settings.training.finish_timeout),
            self.duty(unfinished.rank.role),
        ) {
            _ if matches!(unfinished.fate, Fate::Failed(_) | Fate::Disrupted(_)) => return false,
            _ if waits_for_master(member.pod) => WAITER_TIMEOUT,
            (Some(timeout), _) => timeout,
            (None, Duty::Follower) => FOLLOWER_TIMEOUT,
            (None, _) => PEER_TIMEOUT,
        };
        let running = member.pod.containers.first().and_then(|main| main.state.running.as_ref());
        let started_at = running.and_then(|it| it.started_at);
        let returned_at = started_at.filter(|_| self.history.replaced.contains(unfinished.rank));
        let since = returned_at.map_or(met_at, |at| at.max(met_at));
        !self.plan.is_due(after(since.timestamp(), timeout), self.cx.now)
    }

    /// The failure of a peer that restarted shortly before the leader ended. Such a peer hangs,
    /// waiting for ranks that have exited.
    fn recent_failure(&self, unfinished: &UnfinishedRank<'a>, met_at: Time) -> Option<String> {
        if self.duty(unfinished.rank.role) != Duty::Peer {
            return None;
        }
        // If the leader started after the failure, it trained with the restarted rank.
        let leaders =
            self.layout.leader().into_iter().flat_map(|leader| self.replica_index.of(leader));
        let leader_started = leaders.filter_map(|member| member.end()?.started_at).min();
        let is_recent = |at: Time| {
            leader_started <= Some(at) && met_at.timestamp() < at.plus_seconds(STABLE_SECONDS)
        };
        let member = self.replica_index.at(unfinished.rank);
        let crashed = member.filter(|it| {
            it.last_failure().and_then(|(_, end)| end.finished_at).is_some_and(is_recent)
        });
        let restarts = self.history.recent_restarts.as_ref();
        let replaced = restarts.filter(|it| {
            is_recent(it.at) && text::has_name(&it.cause, &self.layout.host(unfinished.rank))
        });
        crashed
            .map(|it| it.cause_of_failure())
            .or(replaced.map(|it| format!("it was replaced too late. {}", it.cause)))
    }

    pub(super) fn worst<'l>(
        &self,
        unfinished_ranks: impl IntoIterator<Item = &'l UnfinishedRank<'a>>,
    ) -> Option<Unfinished>
    where
        'a: 'l,
    {
        let unfinished_ranks: Vec<_> = unfinished_ranks.into_iter().collect();
        let worst = unfinished_ranks.iter().min_by_key(|unfinished| &unfinished.fate)?;
        Some(Unfinished {
            pod: self.layout.host(worst.rank),
            fate: worst.fate.clone(),
            others: unfinished_ranks.len() - 1,
        })
    }

    fn fail_of(&mut self, failed: &[&UnfinishedRank<'a>], worst: &Unfinished) {
        let members: Vec<_> =
            failed.iter().filter_map(|unfinished| self.replica_index.at(unfinished.rank)).collect();
        let failed_at =
            members.iter().filter_map(|member| member.last_failure()?.1.finished_at).min();
        if !self.should_wait_for_evidence(failed_at) {
            let cause = self
                .blame(members.iter().map(|it| it.pod))
                .unwrap_or_else(|| format!("Pod {worst}."));
            self.record().enter(
                Stage::Failed,
                &format!("has failed, although its leading rank succeeded. {cause}"),
            );
        }
    }
}

fn waits_for_master(pod: &Pod) -> bool {
    pod.init_containers
        .iter()
        .any(|container| container.name == WAIT_CONTAINER && container.state.running.is_some())
}
