//! Indexes a job's pods by role and replica index.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use model::disruption::{Cause, Outcome};
use model::names;
use model::training::history::History;
use model::training::spec::RestartPolicy;
use model::training::{Layout, Rank, Role};
use model::view::{ContainerStatus, Phase, Pod, Termination};

use super::Observed;

type RankKey<'a> = (&'a str, i32);

#[derive(Default)]
pub struct ReplicaIndex<'a> {
    pub attempt: u32,
    /// The pods of this attempt that are in the layout, by role and index.
    pub members: BTreeMap<RankKey<'a>, Member<'a>>,
    /// The last state of placed pods that were deleted since the last reconcile.
    departed: BTreeMap<RankKey<'a>, Member<'a>>,
    /// The ranks that have finished, whether or not they still have a pod.
    finished: BTreeSet<RankKey<'a>>,
    /// The pods of this attempt that are not in the layout.
    pub surplus: Vec<&'a Pod>,
    /// The pods of earlier attempts.
    pub outdated: Vec<&'a Pod>,
}

#[derive(Clone, Copy)]
pub struct Member<'a> {
    pub rank: Rank<'a>,
    pub pod: &'a Pod,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Started {
    No,
    /// The pod seems pending, but its kubelet may be cut off. Only the pod's last state tells.
    NotSoFar,
    /// The pod ran, or its node cannot say that it did not.
    Possibly,
}

impl<'a> ReplicaIndex<'a> {
    pub fn new(
        layout: &'a Layout,
        seen: &'a Observed,
        history: &History,
        must_run_once: impl Fn(&Role) -> bool,
        now: Timestamp,
    ) -> ReplicaIndex<'a> {
        let is_given_up = |pod| seen.lost.get(pod).is_some_and(|it| it.disruption(now).is_some());
        let member = |pod: &'a Pod| {
            let labels = pod.rank().filter(|labels| labels.attempt == history.attempt)?;
            let role = layout.roles.iter().find(|role| role.label == labels.role)?;
            let rank = role.rank(Some(labels.index).filter(|it| (0..role.replicas).contains(it))?);
            let outcome = match pod.outcome() {
                _ if history.finished.contains(rank) => Outcome::Finished,
                _ if is_given_up(pod) => Outcome::Disrupted(Cause::NodeLost),
                outcome => outcome,
            };
            Some((key(rank), Member { rank, pod, outcome }))
        };
        let mut index = ReplicaIndex { attempt: history.attempt, ..ReplicaIndex::default() };
        for (pod, labels) in seen.pods.iter().filter_map(|pod| Some((&**pod, pod.rank()?))) {
            match member(pod) {
                Some(entry) => index.members.extend([entry]),
                None if labels.attempt < history.attempt => index.outdated.push(pod),
                None => index.surplus.push(pod),
            }
        }
        let departed = seen.departed.iter().filter_map(|pod| member(pod));
        // A rank leaves `placed` once its loss is handled. A finish, a disrupted run, or a failure
        // that may not be retried, counts even if the pod was gone before the rank was recorded there.
        let is_unhandled = |it: &Member| {
            let is_final = it.rank.role.restart_policy == RestartPolicy::Never;
            history.placed.contains(it.rank)
                || it.has_succeeded()
                || (matches!(it.outcome, Outcome::Disrupted(_)) && it.pod.has_run())
                || (it.has_vanished() && !must_run_once(it.rank.role))
                || (it.has_failed() && must_run_once(it.rank.role))
                || (it.outcome == Outcome::Failed
                    && is_final
                    && !history.excused.contains(&it.digest()))
        };
        index.departed = departed
            .filter(|(key, it)| !index.members.contains_key(key) && is_unhandled(it))
            .collect();
        let is_finished = |rank: &Rank<'a>| {
            let member = index.last_seen(*rank);
            history.finished.contains(*rank) || member.is_some_and(|it| it.has_succeeded())
        };
        let ranks = layout.roles.iter().flat_map(Role::ranks);
        index.finished = ranks.filter(is_finished).map(key).collect();
        index
    }

    pub fn at(&self, rank: Rank<'a>) -> Option<Member<'a>> {
        self.members.get(&key(rank)).copied()
    }

    /// The rank's pod, or the last state of its deleted pod.
    pub fn last_seen(&self, rank: Rank<'a>) -> Option<Member<'a>> {
        self.at(rank).or_else(|| self.departed.get(&key(rank)).copied())
    }

    /// Whether a pod that `cause` disrupted had started its program.
    pub fn started(&self, member: Member<'a>, cause: Cause) -> Started {
        let Member { rank, pod, .. } = member;
        match self.at(rank) {
            _ if pod.has_run() || matches!(cause, Cause::Refused | Cause::NodeLost) => {
                Started::Possibly
            }
            _ if member.has_vanished() => Started::Possibly,
            _ if pod.phase.is_terminal() => Started::No,
            Some(_) => Started::NotSoFar,
            // The pod was removed before its kubelet had confirmed the end.
            None if !pod.node.is_empty() => Started::Possibly,
            None => Started::No,
        }
    }

    pub fn of(&self, role: &Role<'a>) -> impl Iterator<Item = Member<'a>> + use<'_, 'a> {
        self.members.range((role.name, 0)..=(role.name, i32::MAX)).map(|(_, member)| *member)
    }

    pub fn has_succeeded(&self, rank: Rank<'a>) -> bool {
        self.finished.contains(&key(rank))
    }

    pub fn succeeded(&self, role: &Role<'a>) -> usize {
        self.finished.range((role.name, 0)..=(role.name, i32::MAX)).count()
    }

    /// Whether the rank has no pod and has not finished.
    pub fn is_missing(&self, rank: Rank<'a>) -> bool {
        self.at(rank).is_none() && !self.has_succeeded(rank)
    }

    /// Whether every rank has finished or has a pod that is staying.
    pub fn is_complete(&self, layout: &Layout) -> bool {
        let staying = self.members.values().filter(|member| {
            !member.pod.meta.is_terminating()
                && matches!(member.outcome, Outcome::Active | Outcome::Failed)
        });
        (staying.count() + self.finished.len()) as i64 == layout.size()
    }
}

fn key(rank: Rank<'_>) -> RankKey<'_> {
    (rank.role.name, rank.index)
}

impl<'a> Member<'a> {
    /// Identifies the pod in the job's history.
    pub fn digest(&self) -> String {
        names::digest(&[&self.pod.meta.uid])
    }

    /// How the container that runs the framework ended, if it has.
    pub fn end(&self) -> Option<&'a Termination> {
        self.pod.container(&self.rank.role.container()?.name)?.state.terminated.as_deref()
    }

    pub fn has_succeeded(&self) -> bool {
        self.outcome == Outcome::Finished
    }

    fn has_vanished(&self) -> bool {
        self.outcome == Outcome::Disrupted(Cause::Vanished)
    }

    /// Deleting a pod that has not run loses nothing.
    pub fn has_failed(&self) -> bool {
        self.outcome == Outcome::Failed || (self.outcome == Outcome::Deleted && self.pod.has_run())
    }

    pub fn is_active(&self) -> bool {
        self.pod.phase == Phase::Running && self.outcome == Outcome::Active
    }

    /// Whether the framework has exited cleanly, although other containers may run on.
    pub fn has_finished(&self) -> bool {
        self.has_succeeded()
            || (self.outcome == Outcome::Active && self.end().is_some_and(|end| end.exit_code == 0))
    }

    /// Whether deleting the pod could lose work.
    pub fn is_at_work(&self) -> bool {
        self.has_succeeded() || (self.is_active() && !self.is_crash_looping())
    }

    /// The latest termination of the main container or of an init container, if it was a failure.
    pub fn last_failure(&self) -> Option<(&'a ContainerStatus, &'a Termination)> {
        let main = self.rank.role.container().and_then(|main| self.pod.container(&main.name));
        self.pod.init_containers.iter().filter(|init| !init.is_sidecar).chain(main).find_map(
            |container| {
                let end = container
                    .state
                    .terminated
                    .as_deref()
                    .or(container.last_state.terminated.as_deref())?;
                (end.exit_code != 0).then_some((container, end))
            },
        )
    }

    /// Whether a container has failed and the kubelet has not restarted it yet.
    pub fn is_crash_looping(&self) -> bool {
        self.last_failure().is_some_and(|(container, _)| container.state.running.is_none())
    }

    pub fn cause_of_failure(&self) -> String {
        match self.last_failure() {
            _ if self.outcome == Outcome::Deleted => "it was deleted".to_owned(),
            Some((container, end)) if self.pod.message.is_empty() => {
                format!(
                    "container {} exited with code {} ({})",
                    container.name, end.exit_code, end.reason
                )
            }
            _ => self.pod.termination_cause(),
        }
    }

    /// The restarts that count against `backoffLimit`. Sidecars and injected containers are
    /// excluded, since their restarts say nothing about the training, and so are the node's restarts.
    pub fn restarts(&self, history: &History) -> i64 {
        let spec = &self.rank.role.template.spec;
        let (written, statuses) = match self.pod.phase {
            Phase::Pending => (&spec.init_containers, &self.pod.init_containers),
            Phase::Running => (&spec.containers, &self.pod.containers),
            _ => return 0,
        };
        let own = statuses
            .iter()
            .filter(|it| !it.is_sidecar && written.iter().any(|own| it.name == own.name));
        let recorded = Some(&history.node_restarts).filter(|all| !all.is_empty());
        let by_node =
            recorded.and_then(|all| all.get(&self.digest())).map_or(0, |it| it.len() as i64);
        own.map(|container| (i64::from(container.restart_count) - by_node).max(0)).sum()
    }
}
