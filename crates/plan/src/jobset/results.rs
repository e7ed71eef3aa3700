//! Checks a Job's account against its pods. The Job controller takes a disruption for a failure, and
//! an exit with 0 on SIGTERM for a success. Its status can also arrive before that of the pods.

use std::collections::BTreeSet;
use std::sync::Arc;

use model::disruption::{Disruption, Outcome, WATCH_LAG_SECONDS};
use model::index_set::IndexSet;
use model::jobset::keys::FINISHED;
use model::kind::Kind;
use model::time::Time;
use model::training::keys::REVISION;
use model::view::{Phase, Pod};
use serde_json::json;

use super::attempt::Member;
use super::{JOB, Planner};
use crate::Target;
use crate::plan::entry_pointer;

fn index(pod: &Pod) -> Option<i32> {
    pod.job_set_index()?.completion
}

fn ended_at(pod: &Pod) -> Time {
    let ends = pod.containers.iter().filter_map(|it| it.state.terminated.as_ref()?.finished_at);
    ends.fold(pod.meta.creation_timestamp, Time::max)
}

impl<'a> Member<'a> {
    /// Whether the operator has watched the Job from its start, and all its pods run at once.
    pub(super) fn is_checked(&self) -> bool {
        self.job.meta.annotation(REVISION).is_some() && !self.job.is_a_queue()
    }

    fn recorded(&self) -> IndexSet {
        let stored = self.job.meta.annotation(FINISHED);
        stored.and_then(|it| serde_json::from_value(it.into()).ok()).unwrap_or_default()
    }

    fn seen_to_finish(&self) -> impl Iterator<Item = i32> {
        let finished = self.recent_pods().filter(|pod| pod.outcome() == Outcome::Finished);
        finished.filter_map(|pod| index(pod))
    }

    /// The indexes that the Job counts as complete, and whose pods were not seen to finish.
    fn unconfirmed(&self) -> Vec<i32> {
        if self.job.status.succeeded == 0 || !self.is_checked() {
            return Vec::new();
        }
        let (recorded, seen) = (self.recorded(), BTreeSet::from_iter(self.seen_to_finish()));
        let counted = &self.job.status.completed_indexes;
        let is_unconfirmed =
            |it: &i32| counted.contains(*it) && !recorded.contains(*it) && !seen.contains(it);
        (0..self.job.pods_at_once()).filter(is_unconfirmed).collect()
    }

    pub(super) fn has_finished_pod(&self) -> bool {
        i64::from(self.job.status.succeeded) > self.unconfirmed().len() as i64
            || self.seen_to_finish().next().is_some()
    }

    pub(super) fn has_completed(&self) -> bool {
        self.job.is_complete() && self.unconfirmed().is_empty()
    }

    /// A pod that exited with 0 on SIGTERM, and whose index its Job counts as complete.
    pub(super) fn false_success(&self) -> Option<&'a Pod> {
        let was_stopped = |pod: &Pod| match pod.outcome() {
            Outcome::Disrupted(_) => true,
            Outcome::Deleted => pod.was_deleted_while_running(),
            _ => false,
        };
        let is_redone = |pod: &Pod| {
            let mut same = self.recent_pods().filter(|it| index(it) == index(pod));
            same.any(|it| matches!(it.outcome(), Outcome::Active | Outcome::Finished))
                || index(pod).is_some_and(|it| self.recorded().contains(it))
        };
        let is_counted =
            |pod: &Pod| index(pod).is_some_and(|it| self.job.status.completed_indexes.contains(it));
        let mut succeeded = self.recent_pods().filter(|it| it.phase == Phase::Succeeded);
        succeeded.find(|pod| was_stopped(pod) && is_counted(pod) && !is_redone(pod)).map(|it| &**it)
    }

    /// Whether a pod shows that it failed by itself, or was deleted, by this time.
    fn has_own_failure(&self, at: Time) -> bool {
        // A failing Job deletes its other pods in the same second.
        let finished = self.job.status.succeeded.max(0) as usize;
        let unfinished = self.recent_pods().filter(|pod| pod.outcome() != Outcome::Finished);
        let knows_all = (unfinished.count() + finished) as i64 >= self.job.pods_at_once().into();
        // A suspension has deleted the pods from before the Job's start.
        let is_current = |pod: &&Arc<Pod>| {
            Some(pod.meta.creation_timestamp) >= self.job.status.start_time
                || pod.outcome() == Outcome::Failed
        };
        self.recent_pods().filter(is_current).any(|pod| {
            let mut containers = pod.init_containers.iter().chain(&pod.containers);
            let has_crashed = containers.any(|it| {
                let end = it.last_state.terminated.as_deref();
                end.is_some_and(|end| !end.is_node_restart())
            });
            let is_early =
                || pod.interrupted_at().is_some_and(|it| it < at || (it == at && knows_all));
            has_crashed
                || pod.outcome() == Outcome::Failed
                || (pod.outcome() == Outcome::Deleted && is_early())
        })
    }
}

impl Planner<'_> {
    /// Notes the finished indexes on their Jobs, since a finished pod may be collected.
    pub(super) fn record_finished(&mut self) {
        for member in self.attempt.members().filter(|it| it.is_checked()) {
            let mut seen = member.seen_to_finish().peekable();
            let Some(recorded) = seen.peek().map(|_| member.recorded()) else { continue };
            let mut finished = recorded.clone();
            seen.for_each(|index| finished.insert(index));
            if finished != recorded {
                let patch = vec![(entry_pointer("annotations", FINISHED), json!(finished))];
                self.plan.patch(Target::new(Kind::JOB, JOB, &member.job.meta), patch);
            }
        }
    }

    /// A pod that its Job counts as complete, and that was removed before the operator saw its end.
    pub(super) fn unseen_success(&mut self, member: &Member) -> Option<Disruption> {
        let unconfirmed = member.unconfirmed();
        let first = *unconfirmed.first()?;
        let (failed, others): (Vec<_>, Vec<_>) =
            member.recent_pods().partition(|pod| pod.phase == Phase::Failed);
        let known: BTreeSet<_> = others.into_iter().filter_map(|pod| index(pod)).collect();
        let job = member.job;
        let (index, since) = match unconfirmed.iter().find(|it| !known.contains(it)) {
            // The missing pod was created when the Job started, or when its forerunner failed.
            Some(&missing) => {
                let start = job.status.start_time.unwrap_or(job.meta.creation_timestamp);
                let forerunners = failed.iter().filter(|pod| index(pod) == Some(missing));
                (missing, forerunners.map(|pod| ended_at(pod)).fold(start, Time::max))
            }
            None => (first, job.end()?.last_transition_time?),
        };
        let is_due = self.plan.is_due(since.plus_seconds(WATCH_LAG_SECONDS), self.cx.now);
        is_due.then(|| Disruption::vanished(format!("{}-{index}", job.meta.name), self.cx.time()))
    }

    /// For a Job that has failed at this time, and no known disruption explains that. `None` while
    /// its pods may yet tell why.
    pub(super) fn cause_of_failure(&mut self, member: &Member, at: Time) -> Option<JobFault> {
        if member.has_own_failure(at) || member.job.meta.annotation(REVISION).is_none() {
            return Some(JobFault::Own);
        }
        let is_due = self.plan.is_due(at.plus_seconds(WATCH_LAG_SECONDS), self.cx.now);
        is_due.then(|| JobFault::Disrupted(self.vanished_pod_of(member)))
    }

    pub(super) fn vanished_pod_of(&self, member: &Member) -> Disruption {
        Disruption::vanished(format!("of Job {}", member.job.meta.name), self.cx.time())
    }
}

pub enum JobFault {
    Own,
    Disrupted(Disruption),
}
