//! What the death of a rank leads to: nothing, a new pod, a new attempt, or the end of the job.

use model::kind::Kind;
use model::names;
use model::restarts::Restarts;
use model::time::Time;
use model::training::spec::{RestartPolicy, RestartScope};
use model::training::status::{Stage, is_cause};
use model::training::{Framework, Rank};
use model::view::Pod;

use super::Pass;
use super::census::Member;

/// Exit codes from here up mean a signal, which is not the program's own doing.
const FIRST_SIGNAL: i32 = 128;
const LONGEST_INQUIRY_SECONDS: i64 = 20;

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
        // The operator deletes such a pod for an edit to take effect.
        let is_edited = death.is_deletion() && death.pod().is_some_and(|pod| self.edit.is_stale(pod));
        !is_left_to_launcher && !is_edited && death.member.is_some_and(|member| member.has_failed())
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
            self.count_restarts(restarts, &cause);
            self.record().forget(Stage::Restarting);
        }
        if self.scope == RestartScope::Job {
            self.record().enter(Stage::Restarting, &format!("restarts all its pods. {cause}"));
            self.restart_all("the whole job restarts");
        } else {
            self.record().enter(Stage::Restarting, &format!("replaces a pod. {cause}"));
            self.history.counted = deaths.iter().filter_map(Death::digest).collect();
            self.plan.delete(Kind::Pod, "Pod", deaths.iter().filter_map(Death::pod).map(|pod| &pod.meta), "it failed");
            // A pod on a lost node may stay for long, and must not hold up the others.
            if restarts == 0 && !self.apply_edit() && self.is_admitted() {
                self.create_missing();
            }
        }
    }

    pub(super) fn restart_all(&mut self, why: &str) {
        self.next_attempt();
        self.plan.status.replica_statuses.values_mut().for_each(|role| role.succeeded = 0);
        self.plan.delete(Kind::Pod, "Pod", self.seen.pods.iter().map(|pod| &pod.meta), why);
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
        let Some(worst) = self.census.members.values().max_by_key(|member| member.restarts()) else { return false };
        if self.is_inquiry_worth_waiting_for(worst.last_failure().and_then(|(_, end)| end.finished_at)) {
            return false;
        }
        let plainly = || format!("Pod {}: {}.", worst.pod.meta.name, worst.cause_of_failure());
        let cause = self.blame(self.census.members.values().map(|member| member.pod)).unwrap_or_else(plainly);
        self.record().enter(Stage::Failed, &format!("has reached its backoffLimit of {limit}. {cause}"));
        true
    }

    fn kubelet_restarts(&self) -> i64 {
        self.census.members.values().map(Member::restarts).sum()
    }

    fn count_restarts(&mut self, count: u32, cause: &str) {
        self.history.restarts = self.history.restarts.saturating_add(count);
        self.history.recent_restarts =
            Some(Restarts::after(self.history.recent_restarts.as_ref(), cause, self.cx.time()));
        self.history.revision.clone_from(&self.edit.started);
    }

    /// A deleted pod would be gone before the answer, and needs none.
    fn waits_for_inquiry(&mut self, deaths: &[Death]) -> bool {
        !deaths.iter().any(Death::is_deletion)
            && self.is_inquiry_worth_waiting_for(deaths.iter().filter_map(Death::time).min())
    }

    pub(super) fn is_inquiry_worth_waiting_for(&mut self, death: Option<Time>) -> bool {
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
        self.blame(deaths.iter().filter_map(Death::pod)).unwrap_or_else(|| match member.end() {
            Some(end) if member.pod.message.is_empty() => {
                format!("Pod {name} failed first, with exit code {} ({}).", end.exit_code, end.reason)
            }
            _ => format!("Pod {name} failed first: {}", member.pod.cause_of_death()),
        })
    }

    /// The diagnosis, if it lays the fault at one of these pods. A launcher fails of faults anywhere in its job.
    pub(super) fn blame(&self, mut pods: impl Iterator<Item = &'a Pod>) -> Option<String> {
        let headline = self.cx.diagnosis.as_ref().filter(|diagnosis| is_cause(diagnosis))?.headline()?;
        (self.spec.launch().is_some() || pods.any(|pod| names_pod(&headline, &pod.meta.name))).then_some(headline)
    }
}

pub fn names_pod(text: &str, pod: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-').any(|word| word == pod)
}
