//! Decides what the loss of a rank's pod leads to, when the program is not at fault.

use std::collections::HashSet;

use model::disruption::{
    AFTERMATH_SECONDS, Cause, Disruption, LostPod, NODE_NOTICE_SECONDS, Outcome,
};
use model::kind::Kind;
use model::time::Time;
use model::training::history::History;
use model::training::spec::{RestartPolicy, RestartScope};
use model::training::status::Stage;
use model::training::{Duty, Framework, LAUNCHER, Layout, Rank, Role, TrainingJob, keys};
use model::view::Pod;

use super::edits::Edit;
use super::failures::PodFailure;
use super::replica_index::{Member, Started};
use super::{Observed, Planner, Settings, history};
use crate::nodes::BLOCKED_GRACE_SECONDS;

/// Ordered from the mildest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Response {
    ReplacePod,
    RestartAll,
    /// The job may run at most once.
    Fail,
}

/// A job's rules for disruptions.
pub struct Policy<'a, F> {
    spec: &'a F,
    layout: &'a Layout<'a>,
    pub scope: RestartScope,
    /// The job's own annotation says `Pod`, so its ranks are taken to be independent.
    is_independent: bool,
}

struct Loss<'a> {
    rank: Rank<'a>,
    /// `None` if the pod no longer exists.
    member: Option<Member<'a>>,
    disruption: Disruption,
    response: Response,
}

impl<'a, F: Framework> Policy<'a, F> {
    pub fn of(job: &'a TrainingJob<F>, layout: &'a Layout<'a>, settings: &Settings) -> Self {
        let written = job.meta.annotation(keys::RESTART_SCOPE).and_then(|it| it.parse().ok());
        Policy {
            spec: &job.spec.0,
            layout,
            scope: written.unwrap_or(settings.restart_scope),
            is_independent: written == Some(RestartScope::Pod),
        }
    }

    fn response(&self, role: &Role) -> Response {
        let is_spare = self.spec.rejoins(self.layout, role)
            && (self.spec.can_lose(role) || self.spec.launch().is_some());
        if !self.may_rerun(role) {
            if is_spare { Response::ReplacePod } else { Response::Fail }
        } else if self.may_rerun_all()
            && (self.scope == RestartScope::Job || self.is_collective(role))
        {
            Response::RestartAll
        } else {
            Response::ReplacePod
        }
    }

    pub fn replaces(&self, role: &Role) -> bool {
        self.response(role) == Response::ReplacePod
    }

    /// Whether any loss of a started pod fails the job. An MPI worker runs nothing of its own.
    pub fn must_run_once(&self, role: &Role) -> bool {
        self.response(role) == Response::Fail
            && (self.spec.launch().is_none() || self.layout.is_launcher(role))
    }

    pub fn may_rerun_all(&self) -> bool {
        self.layout.roles.iter().all(|role| self.may_rerun(role))
    }

    /// An MPI worker runs nothing of its own, so the launcher's policy decides for it.
    fn may_rerun(&self, role: &Role) -> bool {
        let role = self.spec.launch().and(self.layout.role(LAUNCHER)).unwrap_or(role);
        match self.spec.parts().1.backoff_limit {
            Some(limit) => limit > 0,
            None => role.restart_policy != RestartPolicy::Never || role.replicas == 0,
        }
    }

    fn is_collective(&self, role: &Role) -> bool {
        !self.is_independent && !self.spec.rejoins(self.layout, role)
    }

    /// Whether the others cannot advance without a pod of this role. MPI ranks outlive a launcher
    /// that they cannot reach.
    fn is_needed(&self, role: &Role) -> bool {
        self.is_collective(role) && !self.layout.is_launcher(role)
    }

    /// How many pods need each other to advance. Once a rank has finished, the others may be
    /// writing their results alone.
    pub fn collective_size(&self, history: &History) -> usize {
        let roles = self.layout.roles.iter().filter(|role| self.is_needed(role));
        if history.finished.is_empty() { roles.map(|role| role.ranks().count()).sum() } else { 0 }
    }

    pub fn is_needed_pod(&self, pod: &Pod) -> bool {
        self.role_of(pod).is_some_and(|role| self.is_needed(role))
    }

    fn role_of(&self, pod: &Pod) -> Option<&'a Role<'a>> {
        self.layout.roles.iter().find(|role| pod.rank().is_some_and(|it| it.role == role.label))
    }
}

/// Whether every rank of the job needs all the others.
pub fn is_collective<F: Framework>(
    job: &TrainingJob<F>,
    layout: &Layout,
    settings: &Settings,
) -> bool {
    let policy = Policy::of(job, layout, settings);
    layout.roles.iter().all(|role| policy.is_needed(role))
}

/// Shortens the wait of lost ranks that cannot advance: their collective has a rank on a healthy
/// node, which the operator stops first.
pub fn fence<F: Framework>(job: &TrainingJob<F>, seen: &mut Observed, settings: &Settings) {
    if seen.lost.is_empty() {
        return;
    }
    let history = history(&job.meta, &seen.pods);
    let layout = Edit::find(job, &seen.pods, &history).layout(job);
    let policy = Policy::of(job, &layout, settings);
    let own: HashSet<&str> = seen.pods.iter().map(|pod| &*pod.meta.uid).collect();
    let is_outdated = |pod: &Pod| pod.rank().is_some_and(|it| it.attempt < history.attempt);
    let may_peers_run = seen
        .pods
        .iter()
        .any(|pod| is_outdated(pod) && !pod.phase.is_terminal() && !seen.lost.contains(pod));
    let has_finished_rank = seen.pods.iter().any(|pod| pod.outcome() == Outcome::Finished);
    let lost_count = seen.lost.iter().filter(|lost| policy.is_needed_pod(&lost.pod)).count();
    let is_fenced = |lost: &LostPod| {
        let role = policy.role_of(&lost.pod).filter(|role| policy.is_collective(role));
        let Some(role) = role.filter(|_| own.contains(&*lost.pod.meta.uid)) else { return false };
        if is_outdated(&lost.pod) {
            return lost_count < history.previous_collective;
        }
        policy.response(role) == Response::RestartAll
            && !has_finished_rank
            && lost_count < policy.collective_size(&history)
    };
    let fenced: Vec<bool> = seen.lost.iter().map(is_fenced).collect();
    for (lost, _) in seen.lost.iter_mut().zip(fenced).filter(|(_, is_fenced)| *is_fenced) {
        lost.fence();
        if may_peers_run && is_outdated(&lost.pod) {
            lost.await_peers();
        }
    }
}

impl<'a, F: Framework> Planner<'a, F> {
    /// Handles disrupted ranks. Returns whether the reconcile has no more to do.
    pub(super) fn recover(&mut self, failures: &[PodFailure<'a>]) -> bool {
        let mut losses = self.losses();
        // A rank that failed before the disruption did so by itself, unless the disrupted pod's
        // node had already gone silent.
        losses.retain(|loss| {
            loss.response == Response::ReplacePod
                || loss.member.is_some_and(|it| self.seen.lost.contains(it.pod))
                || !failures.iter().any(|it| precedes(it, loss))
        });
        losses.sort_by_key(|loss| (std::cmp::Reverse(loss.response), loss.disruption.at));
        let Some(first) = losses.first() else { return self.waits_for_node(failures) };
        let cause = format!("Pod {}.", first.disruption);
        let created = first.member.map_or(first.disruption.at, |it| it.pod.meta.creation_timestamp);
        self.disruptions.add(first.disruption.clone(), created);
        match first.response {
            Response::Fail => self.fail_unrepeatable(&cause),
            Response::RestartAll => self.restart_for_disruption(&first.disruption, &cause),
            Response::ReplacePod => {
                // Only a running leader can make the job `Running` again.
                if self.goal_met_at(&[]).is_none() {
                    self.record().enter(Stage::Restarting, &format!("replaces a pod. {cause}"));
                }
                losses.iter().for_each(|loss| self.note_replacement(loss));
                let pods = losses.iter().filter_map(|loss| Some(&loss.member?.pod.meta));
                self.plan.delete(Kind::POD, "Pod", pods, "it was disrupted");
                return self.waits_for_node(failures);
            }
        }
        true
    }

    fn note_replacement(&mut self, loss: &Loss<'a>) {
        if self.recovery.is_independent && self.duty(loss.rank.role) == Duty::Peer {
            self.history.replaced.insert(loss.rank);
        }
        let started = loss.member.map(|it| self.replica_index.started(it, loss.disruption.cause));
        if started != Some(Started::NotSoFar) {
            self.history.placed.remove(loss.rank);
        }
    }

    /// Replaces the pods that crashed when a single peer was disrupted, and counts nothing. A new
    /// pod also leaves the kubelet's restarts behind.
    pub(super) fn excuse_crashes(&mut self) {
        let index = self.replica_index;
        let ranks = self.layout.roles.iter().flat_map(|role| role.ranks());
        let members = ranks.filter_map(|rank| index.last_seen(rank));
        // A refused pod had not joined the others.
        let latest = self.disruptions.latest.as_ref().filter(|it| it.cause != Cause::Refused);
        let disrupted_at = latest
            .map(|it| it.at)
            .filter(|_| !self.recovery.is_independent && self.history.goal_met_at.is_none());
        if disrupted_at.is_none() && self.history.excused.is_empty() {
            return;
        }
        let is_victim = |member: &Member| {
            let crashed_at = member.last_failure().and_then(|(_, end)| end.finished_at);
            crashed_at.zip(disrupted_at).is_some_and(|(crashed, at)| {
                member.pod.meta.creation_timestamp < at
                    && at <= crashed
                    && crashed.timestamp() < at.plus_seconds(AFTERMATH_SECONDS)
                    && matches!(member.outcome, Outcome::Active | Outcome::Failed)
                    && self.recovery.response(member.rank.role) == Response::ReplacePod
                    && self.recovery.may_rerun(member.rank.role)
            })
        };
        let excused: Vec<_> = members.filter(|it| self.is_excused(it) || is_victim(it)).collect();
        self.history.excused = excused.iter().map(Member::digest).collect();
        excused.iter().for_each(|member| self.history.placed.remove(member.rank));
        let present = excused.iter().filter(|member| index.at(member.rank).is_some());
        let pods = present.map(|member| &member.pod.meta);
        self.plan.delete(Kind::POD, "Pod", pods, "it crashed when a peer was disrupted");
    }

    pub(super) fn is_excused(&self, member: &Member) -> bool {
        !self.history.excused.is_empty() && self.history.excused.contains(&member.digest())
    }

    fn losses(&self) -> Vec<Loss<'a>> {
        let loss = |rank: Rank<'a>| {
            let member = self.replica_index.at(rank);
            let last_seen = self.replica_index.last_seen(rank);
            let disruption = self.disruption(rank, last_seen)?;
            let started = last_seen.map(|it| self.replica_index.started(it, disruption.cause));
            let may_have_run = started.is_none_or(|it| it == Started::Possibly);
            let response = if may_have_run && !self.is_idle_worker(rank) {
                self.recovery.response(rank.role)
            } else {
                Response::ReplacePod
            };
            Some(Loss { rank, member, disruption, response })
        };
        let ranks = self.layout.roles.iter().flat_map(|role| role.ranks());
        let mut losses: Vec<_> = ranks.filter_map(loss).collect();
        // After the leader has met its goal, only the loss of a peer that was still at work matters.
        if let Some(met_at) = self.history.goal_met_at.or_else(|| self.goal_met_at(&[])) {
            losses.retain(|loss| {
                let is_earlier = loss.disruption.at <= met_at;
                let is_peer = self.duty(loss.rank.role) == Duty::Peer;
                let is_needed = self.recovery.is_collective(loss.rank.role)
                    && loss.response != Response::ReplacePod;
                let can_return =
                    self.recovery.is_independent && loss.response == Response::ReplacePod;
                loss.disruption.cause != Cause::Vanished
                    && ((is_needed && (is_peer || is_earlier)) || (can_return && is_peer))
            });
        }
        losses
    }

    /// Until the launcher starts, an MPI worker has nothing to lose.
    fn is_idle_worker(&self, rank: Rank<'a>) -> bool {
        let launcher = self.spec.launch().and(self.layout.role(LAUNCHER)).map(|role| role.rank(0));
        launcher.filter(|_| !self.layout.is_launcher(rank.role)).is_some_and(|launcher| {
            let was_placed = self.history.placed.contains(launcher);
            self.replica_index.at(launcher).map_or(!was_placed, |it| !it.pod.has_run())
        })
    }

    fn disruption(&self, rank: Rank<'a>, member: Option<Member<'a>>) -> Option<Disruption> {
        let Some(Member { pod, outcome, .. }) = member else {
            let was_placed = self.history.placed.contains(rank);
            return was_placed
                .then(|| Disruption::vanished(self.layout.host(rank), self.cx.time()));
        };
        let lost = self.seen.lost.get(pod);
        match outcome {
            // The eviction only follows from the loss, which came before the peers' crashes.
            Outcome::Disrupted(Cause::Tainted) if lost.is_some() => {
                Some(Disruption { cause: Cause::NodeLost, ..pod.disruption()? })
            }
            Outcome::Disrupted(_) => {
                lost.and_then(|lost| lost.disruption(self.cx.now)).or_else(|| pod.disruption())
            }
            // Removed by force before its kubelet reported whether it had started.
            Outcome::Deleted if !pod.has_run() => {
                let started = self.replica_index.started(member?, Cause::Vanished);
                (started == Started::Possibly)
                    .then(|| Disruption::of(pod, Cause::Vanished, self.cx.time()))
            }
            // The kubelet has restarted this rank alone, and its peers wait for the old process.
            Outcome::Active if self.recovery.response(rank.role) >= Response::RestartAll => {
                let is_recent = |at: &Time| self.cx.now < at.plus_seconds(2 * NODE_NOTICE_SECONDS);
                let at = pod.node_restarted_at().filter(is_recent)?;
                Some(Disruption::of(pod, Cause::NodeRestarted, at))
            }
            _ => None,
        }
    }

    /// While a needed rank's node is silent, the failures of its peers are not their own. Returns
    /// whether they are left unhandled for that reason.
    fn waits_for_node(&mut self, failures: &[PodFailure<'a>]) -> bool {
        let is_crashing = |member: &Member| member.restarts(&self.history) > 0;
        if failures.is_empty() && !self.replica_index.members.values().any(is_crashing) {
            return false;
        }
        let is_silent = |member: &&Member| {
            member.outcome == Outcome::Active
                && self.recovery.is_collective(member.rank.role)
                && self.seen.lost.contains(member.pod)
        };
        let Some(silent) = self.replica_index.members.values().find(is_silent) else {
            return false;
        };
        if self.history.goal_met_at.is_some() {
            return false;
        }
        if self.recovery.response(silent.rank.role) == Response::Fail && !failures.is_empty() {
            let lost = Disruption::of(silent.pod, Cause::NodeLost, self.cx.time());
            self.fail_unrepeatable(&format!("Pod {lost}."));
        } else {
            self.fail_if_late();
        }
        true
    }

    pub(super) fn fail_unrepeatable(&mut self, cause: &str) {
        let advice =
            "It may run only once. To allow a restart, set runPolicy.backoffLimit above 0.";
        self.history.goal_met_at = None;
        self.record().enter(Stage::Failed, &format!("has failed. {cause} {advice}"));
    }

    fn restart_for_disruption(&mut self, disruption: &Disruption, cause: &str) {
        self.record().forget(Stage::Restarting);
        self.record().enter(Stage::Restarting, &format!("restarts all its pods. {cause}"));
        self.begin_attempt();
        let is_blocked = |pod: &Pod| {
            let spec = self.recovery.role_of(pod).map(|role| &role.template.spec.rest);
            disruption.cause == Cause::NodeLost
                && !pod.meta.is_terminating()
                && spec.is_some_and(|spec| !spec.contains_key("terminationGracePeriodSeconds"))
        };
        let (blocked, others): (Vec<_>, Vec<_>) =
            self.seen.pods.iter().partition(|pod| is_blocked(pod));
        let why = "the whole job restarts";
        let blocked = blocked.iter().map(|pod| &pod.meta);
        self.plan.delete_pods_within(BLOCKED_GRACE_SECONDS, "Pod", blocked, why);
        self.plan.delete(Kind::POD, "Pod", others.iter().map(|pod| &pod.meta), why);
    }
}

fn precedes(failure: &PodFailure, Loss { disruption, .. }: &Loss) -> bool {
    disruption.cause.is_announced() && failure.time().is_some_and(|time| time < disruption.at)
}
