//! What the death of a rank leads to: nothing, a new pod, a new attempt, or the end of the job.

use model::kind::Kind;
use model::names;
use model::time::Time;
use model::training::spec::{RestartPolicy, RestartScope};
use model::training::status::Stage;
use model::training::{Framework, Rank};
use model::view::{Phase, Pod};

use super::Pass;
use super::census::Member;

/// Exit codes from here up mean a signal, which is not the program's own doing.
const FIRST_SIGNAL: i32 = 128;
const LONGEST_INQUIRY_SECONDS: i64 = 20;
const LONGEST_BACKOFF_SECONDS: u32 = 60;

pub struct Death<'a> {
    pub rank: Rank<'a>,
    /// Absent if it has vanished.
    member: Option<Member<'a>>,
}

impl<'a> Death<'a> {
    fn pod(&self) -> Option<&'a Pod> {
        self.member.map(|member| member.pod)
    }

    fn is_deletion(&self) -> bool {
        self.pod().is_none_or(|pod| pod.meta.is_terminating())
    }

    pub fn time(&self) -> Option<Time> {
        self.member?.end()?.finished_at
    }

    /// Whether the program gave up by itself.
    fn is_exit(&self) -> bool {
        !self.is_deletion() && self.member.and_then(|it| it.end()).is_some_and(|end| end.exit_code < FIRST_SIGNAL)
    }

    fn digest(&self) -> Option<String> {
        self.pod().map(|pod| names::digest(&[&pod.meta.uid]))
    }
}

impl<'a, F: Framework> Pass<'a, F> {
    /// Those that the job cannot ignore, with the likeliest cause of the others first.
    pub(super) fn deaths(&self) -> Vec<Death<'a>> {
        let ranks = self.layout.roles.iter().flat_map(|role| role.ranks());
        let mut deaths: Vec<_> = ranks.map(|rank| Death { rank, member: self.census.at(rank) }).collect();
        deaths.retain(|death| self.is_real(death) && !self.is_bearable(death));
        deaths.sort_by_key(|death| (!death.is_deletion(), death.time(), death.is_exit()));
        deaths
    }

    fn is_real(&self, death: &Death) -> bool {
        if death.is_deletion() && self.scope == RestartScope::Job {
            return self.history.complete.get(&death.rank.role.label).is_some_and(|count| death.rank.index < *count);
        }
        // An elastic MPI job carries on while a worker is replaced, and any other fails by its launcher.
        let is_left_to_launcher = death.is_deletion() && self.spec.launch().is_some();
        !is_left_to_launcher && death.member.is_some_and(|member| member.has_failed())
    }

    /// Not once nothing is left that could succeed.
    fn is_bearable(&self, death: &Death) -> bool {
        let may_yet_succeed = |rank| {
            self.census
                .at(rank)
                .is_none_or(|it| it.pod.meta.is_terminating() || !(it.has_failed() || it.has_succeeded()))
        };
        self.spec.can_lose(death.rank.role)
            && death.rank.role.restart_policy == RestartPolicy::Never
            && self.layout.leader().is_some_and(|leader| leader.ranks().any(may_yet_succeed))
    }

    /// The death that ends the job, if one does.
    pub(super) fn fatal<'d>(&self, deaths: &'d [Death<'a>]) -> Option<&'d Death<'a>> {
        let is_whole = self.scope == RestartScope::Job;
        // The peers of a rank that was killed exit by themselves, so only the first death counts.
        deaths.iter().take(if is_whole { 1 } else { usize::MAX }).find(|death| match death.rank.role.restart_policy {
            RestartPolicy::Never => !(is_whole && self.policy.backoff_limit.is_some()),
            RestartPolicy::ExitCode => death.is_exit(),
            _ => false,
        })
    }

    pub(super) fn handle(&mut self, deaths: &[Death<'a>]) {
        let is_new = |death: &&Death| death.digest().is_none_or(|digest| !self.history.counted.contains(&digest));
        let new = deaths.iter().filter(is_new).count();
        if new > 0 && self.waits_for_inquiry(deaths) {
            return;
        }
        let cause = self.cause(deaths);
        if self.fatal(deaths).is_some() {
            return self.record().enter(Stage::Failed, &format!("has failed. {cause}"));
        }
        let restarts = if self.scope == RestartScope::Job { 1 } else { new as u32 };
        let total = i64::from(self.history.restarts) + i64::from(restarts) + self.kubelet_restarts();
        if let Some(limit) = self.policy.backoff_limit.filter(|&limit| restarts > 0 && total > limit.into()) {
            return self.record().enter(Stage::Failed, &format!("has reached its backoffLimit of {limit}. {cause}"));
        }
        if restarts > 0 {
            self.count_restarts(restarts);
            self.record().forget(Stage::Restarting);
        }
        if self.scope == RestartScope::Job {
            self.record().enter(Stage::Restarting, &format!("restarts all its pods. {cause}"));
            self.next_attempt();
            self.plan.status.replica_statuses.values_mut().for_each(|role| role.succeeded = 0);
            self.plan.delete(Kind::Pod, "Pod", self.seen.pods.iter().map(|pod| &pod.meta), "the whole job restarts");
        } else {
            self.record().enter(Stage::Restarting, &format!("replaces a pod. {cause}"));
            self.history.counted = deaths.iter().filter_map(Death::digest).collect();
            self.plan.delete(Kind::Pod, "Pod", deaths.iter().filter_map(Death::pod).map(|pod| &pod.meta), "it failed");
            // A pod on a lost node may stay for long, and must not hold up the others.
            if restarts == 0 && self.is_admitted() {
                self.create_missing();
            }
        }
    }

    /// No pod of the next attempt is created while one of an earlier attempt is there.
    pub(super) fn clear_outdated(&mut self) {
        if self.plan.status.is(Stage::Running) {
            self.record().enter(Stage::Restarting, "restarts all its pods.");
        }
        let outdated = self.census.outdated.iter().map(|pod| &pod.meta);
        self.plan.delete(Kind::Pod, "Pod", outdated, "it belongs to an earlier attempt");
    }

    pub(super) fn fail_if_crash_looping(&mut self) -> bool {
        let by_kubelet = self.kubelet_restarts();
        let is_reached = |&limit: &i32| by_kubelet > 0 && by_kubelet + i64::from(self.history.restarts) >= limit.into();
        let Some(limit) = self.policy.backoff_limit.filter(is_reached) else { return false };
        let pods = self.census.members.values().map(|member| member.pod);
        let Some(worst) = pods.max_by_key(|pod| restart_count(pod)) else { return false };
        let ends = worst.containers.iter().filter_map(|container| container.last_state.terminated.as_ref());
        if self.is_inquiry_worth_waiting_for(ends.filter_map(|end| end.finished_at).max()) {
            return false;
        }
        let cause = self.headline().unwrap_or_else(|| format!("Pod {}: {}.", worst.meta.name, worst.cause_of_death()));
        self.record().enter(Stage::Failed, &format!("has reached its backoffLimit of {limit}. {cause}"));
        true
    }

    fn kubelet_restarts(&self) -> i64 {
        let running = self.census.members.values().map(|member| member.pod).filter(|pod| pod.phase == Phase::Running);
        running.filter(|pod| !pod.never_restarts).map(restart_count).sum()
    }

    /// The first restart is at once, and each later one waits twice as long.
    fn count_restarts(&mut self, count: u32) {
        let earlier = self.history.restarts;
        let seconds = 2u32.saturating_pow(earlier).min(LONGEST_BACKOFF_SECONDS);
        self.history.not_before = (earlier > 0).then(|| self.cx.time().plus_seconds(seconds).into());
        self.history.restarts = earlier.saturating_add(count);
    }

    /// A deleted pod would be gone before the answer, and needs none.
    fn waits_for_inquiry(&mut self, deaths: &[Death]) -> bool {
        !deaths.iter().any(Death::is_deletion)
            && self.is_inquiry_worth_waiting_for(deaths.iter().filter_map(Death::time).min())
    }

    fn is_inquiry_worth_waiting_for(&mut self, death: Option<Time>) -> bool {
        self.seen.is_inquiry_open
            && death.is_some_and(|time| !self.plan.is_due(time.plus_seconds(LONGEST_INQUIRY_SECONDS), self.cx.now))
    }

    /// The rules have read the logs, so if they name a dead pod, that is the one that failed first.
    fn cause(&self, deaths: &[Death]) -> String {
        let Some(first) = deaths.first() else { return String::new() };
        let name = self.layout.host(first.rank);
        let Some(member) = first.member.filter(|_| !first.is_deletion()) else {
            return format!("Pod {name} was deleted.");
        };
        let names_the_dead = |headline: &String| {
            let mut words = headline.split(|c: char| !c.is_ascii_alphanumeric() && c != '-');
            words.any(|word| deaths.iter().filter_map(Death::pod).any(|pod| pod.meta.name == word))
        };
        self.headline().filter(names_the_dead).unwrap_or_else(|| match member.end() {
            Some(end) if member.pod.message.is_empty() => {
                format!("Pod {name} failed first, with exit code {} ({}).", end.exit_code, end.reason)
            }
            _ => format!("Pod {name} failed first: {}", member.pod.cause_of_death()),
        })
    }

    pub(super) fn headline(&self) -> Option<String> {
        self.cx.diagnosis.as_ref()?.headline()
    }
}

fn restart_count(pod: &Pod) -> i64 {
    pod.containers.iter().chain(&pod.init_containers).map(|container| i64::from(container.restart_count)).sum()
}
