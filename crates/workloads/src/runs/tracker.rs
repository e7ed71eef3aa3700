//! Finds the ends of a workload's attempts.

use std::collections::HashMap;
use std::sync::Arc;

use model::diagnosis::Code;
use model::disruption::Disruptions;
use model::kind::{Key, Kind};
use model::run::{Activity, Exit, Period, RunResult, name_of};
use model::time::Time;
use model::view::Pod;

use super::describe::Description;
use super::open::{AFTERMATH_SECONDS, OpenAttempt};
use super::{AttemptState, Ending, Members, Update, Work, exits, logs};
use crate::{Phase, Summary};

/// The first pod to be seen failing may be a victim, and a diagnosis may then blame another.
const MAX_SAVED_FAILURES: usize = 3;
/// A deleted pod that is not replaced within this time was scaled away.
const REPLACEMENT_SECONDS: i64 = 120;

/// The workload after a reconcile has stored its decision, and before the reconcile acts on it.
pub struct Observation<'a> {
    pub members: Members,
    pub now: Time,
    /// Since when the job has printed nothing, if it has stalled.
    pub silent_since: Option<Time>,
    /// The last state of a pod that is gone.
    pub last_state: &'a dyn Fn(&Pod) -> Option<Arc<Pod>>,
}

/// Safe to lose: a new tracker reads the attempt's times from its pods.
#[derive(Default)]
pub struct Tracker {
    seen: Option<Members>,
    open: Option<OpenAttempt>,
}

impl Tracker {
    /// The tracker has no more to say after an update with an ending.
    pub fn observe(&mut self, observation: Observation) -> Vec<Update> {
        let Observation { members, now, silent_since, last_state } = observation;
        let (kind, root) = (members.kind, &members.root);
        let Some(state) = crate::of(kind).map(|it| it.attempt(&members)) else { return Vec::new() };
        let (summary, earlier) = (Summary::of(kind, root), self.seen.take());
        let is_first_sight = earlier.is_none();
        let earlier = earlier.map(|it| it.pods).unwrap_or_default();
        let ending = ending(&members, &summary);
        let is_active = summary.phase != Phase::Suspended && ending.is_none();
        let mut step = Step { members: &members, state: &state, now, updates: Vec::new() };

        let mut open = self.open.take();
        if open.is_none() && (is_active || (is_first_sight && ending.is_some())) {
            open = Some(step.open(&earlier, is_first_sight));
        }
        if let Some(mut attempt) = open.take() {
            attempt.silent_since = silent_since.or(attempt.silent_since);
            let has_restarted = step.follow(&mut attempt, &earlier, last_state, is_first_sight);
            open = match &ending {
                Some(ending) => {
                    let end = state.ended_at.filter(|_| is_first_sight).unwrap_or(now);
                    step.close(attempt, ending.result, end, true);
                    None
                }
                None if !is_active => {
                    step.close(attempt, RunResult::Suspended, now, true);
                    None
                }
                None => Some(step.go_on(attempt, &earlier, has_restarted, summary.phase)),
            };
        }
        if let Some(ending) = ending {
            step.end(ending, is_first_sight);
        }
        let updates = step.updates;
        (self.seen, self.open) = (Some(members), open);
        updates
    }

    /// The attempt that is under way, as far as its pods tell. `None` for a workload that has none.
    pub fn preview(members: Members, now: Time) -> Option<Update> {
        let (mut tracker, last_state) = (Tracker::default(), &|_: &Pod| None);
        tracker.observe(Observation { members, now, silent_since: None, last_state });
        let (members, state) = (tracker.seen.as_ref()?, &AttemptState::default());
        let mut step = Step { members, state, now, updates: Vec::new() };
        step.close(tracker.open?, RunResult::Running, now, false);
        step.updates.pop()
    }

    /// For a workload that is gone. Its pods usually outlive it by their grace period.
    pub fn observe_deletion(self, now: Time) -> Vec<Update> {
        let Some(members) = &self.seen else { return Vec::new() };
        let mut step = Step { members, state: &AttemptState::default(), now, updates: Vec::new() };
        self.open.into_iter().for_each(|open| step.close(open, RunResult::Deleted, now, true));
        step.end(deletion(members), false);
        step.updates
    }
}

fn ending(members: &Members, summary: &Summary) -> Option<Ending> {
    let result = match summary.phase {
        Phase::Succeeded => RunResult::Succeeded,
        Phase::Failed | Phase::Rejected => RunResult::Failed,
        Phase::Cancelled => RunResult::Cancelled,
        _ => return members.root.meta.is_terminating().then(|| deletion(members)),
    };
    let diagnosis = members.root.diagnosis().filter(|_| result != RunResult::Cancelled);
    Some(Ending { result, message: summary.message.clone(), diagnosis })
}

fn deletion(members: &Members) -> Ending {
    let diagnosis = members.root.diagnosis();
    Ending { result: RunResult::Deleted, message: String::new(), diagnosis }
}

/// The work on one observation.
struct Step<'a> {
    members: &'a Members,
    state: &'a AttemptState,
    now: Time,
    updates: Vec<Update>,
}

impl Step<'_> {
    fn open(&self, earlier: &[Arc<Pod>], is_first_sight: bool) -> OpenAttempt {
        let pods = &self.members.pods;
        // These are left from before a suspension, or from an attempt that another process saw end.
        let leaving = pods.iter().filter(|it| is_first_sight && it.meta.is_terminating());
        let mut open = OpenAttempt::new(self.state.id.clone(), self.now);
        open.former = earlier.iter().chain(leaving).map(|it| it.meta.uid.clone()).collect();
        let created = pods.iter().filter(|it| open.has(it)).map(|it| it.meta.creation_timestamp);
        let work = if let Work::Since(time) = self.state.work { time } else { None };
        open.timeline.since =
            created.chain(work).chain(self.state.ended_at).fold(self.now, Time::min);
        open
    }

    /// Takes in what has changed. Returns whether a pod or a container has started anew.
    fn follow(
        &self,
        open: &mut OpenAttempt,
        earlier: &[Arc<Pod>],
        last_state: &dyn Fn(&Pod) -> Option<Arc<Pod>>,
        is_first_sight: bool,
    ) -> bool {
        let (work, now, pods) = (self.state.work, self.now, &self.members.pods);
        let was_running = open.timeline.running_since.is_some();
        open.follow_start_up(pods, work);
        let mut gone: HashMap<&str, &Arc<Pod>> =
            earlier.iter().map(|it| (&*it.meta.uid, it)).collect();
        let mut has_restarted = false;
        for pod in pods {
            let before = gone.remove(&*pod.meta.uid);
            if before.is_some_and(|it| Arc::ptr_eq(it, pod)) || !open.has(pod) {
                continue;
            }
            let known = if is_first_sight { exits::restarts(pod) } else { 0 };
            let is_stopped = pod.rank().is_some_and(|rank| rank.is_stopped);
            if exits::count(pod) > before.map_or(known, |it| exits::count(it)) && !is_stopped {
                open.note_exit(pod, work, now);
            }
            // A pod that fails at once may be seen for the first time when it has failed.
            has_restarted |= !is_first_sight
                && before
                    .map_or(was_running, |before| exits::restarts(pod) > exits::restarts(before));
        }
        for before in earlier.iter().filter(|it| gone.contains_key(&*it.meta.uid)) {
            let pod = last_state(before).unwrap_or_else(|| Arc::clone(before));
            if open.has(&pod) && exits::count(&pod) > exits::count(before) {
                open.note_exit(&pod, work, now);
            }
            open.settle([&pod], open.trouble.as_ref().map_or(now, |trouble| trouble.at));
            open.former.remove(&pod.meta.uid);
        }
        for workload in self.members.workloads() {
            Disruptions::of(&workload.meta).latest.iter().for_each(|it| open.note_disruption(it));
        }
        open.note_diagnosis(self.members.root.diagnosis(), work, now);
        has_restarted
    }

    /// Returns the attempt that is under way afterwards.
    fn go_on(
        &mut self,
        mut open: OpenAttempt,
        earlier: &[Arc<Pod>],
        has_restarted: bool,
        phase: Phase,
    ) -> OpenAttempt {
        let (id, now) = (&self.state.id, self.now);
        let is_stale = |it: &Exit| {
            it.message == exits::DELETED
                && it.at.plus_seconds(REPLACEMENT_SECONDS) < now.timestamp()
        };
        open.trouble = open.trouble.take().filter(|it| !is_stale(it));
        let end = open.trouble.as_ref().map_or(now, |trouble| trouble.at);
        let replaces_all = *id != open.generation && !open.generation.is_empty();
        // The kubelet restarted a container just before the operator restarted all pods.
        let is_same_restart = open.is_partial_restart
            && open.trouble.is_none()
            && now.timestamp() < open.timeline.since.plus_seconds(AFTERMATH_SECONDS);

        let mut next = OpenAttempt::new(id.clone(), end);
        if replaces_all {
            next.former = earlier.iter().map(|it| it.meta.uid.clone()).collect();
            if is_same_restart {
                next.timeline.since = open.timeline.since;
            } else {
                let diagnosis = self.members.root.diagnosis();
                let has_failed = phase == Phase::Restarting && self.state.work != Work::WithAllPods
                    || diagnosis.is_some_and(|it| it.code == Code::TRAINING_STALLED);
                let result = open.result_of_restart(has_failed, end);
                self.close(open, result, end, true);
            }
        } else if has_restarted && open.trouble.is_some() {
            let is_left = |pod: &&Arc<Pod>| {
                !open.has(pod)
                    || (exits::is_down(pod) && (pod.is_dead() || pod.meta.is_terminating()))
            };
            next.former =
                self.members.pods.iter().filter(is_left).map(|it| it.meta.uid.clone()).collect();
            next.is_partial_restart = true;
            self.save_failure(&mut open);
            let result = open.result_of_restart(true, end);
            self.close(open, result, end, false);
        } else {
            id.clone_into(&mut open.generation);
            self.save_failure(&mut open);
            return open;
        }
        next.follow_start_up(&self.members.pods, self.state.work);
        next
    }

    /// Others may delete a failed pod before the attempt ends.
    fn save_failure(&mut self, open: &mut OpenAttempt) {
        let is_same = |a: &Exit, b: &Exit| (&a.pod, a.at) == (&b.pod, b.at);
        let is_new = |exit: &&Exit| {
            !open.saved.iter().any(|it| is_same(it, exit)) && open.saved.len() < MAX_SAVED_FAILURES
        };
        let Some(exit) = open.first_cause().filter(is_new).cloned() else { return };
        let needs_all = self.state.work == Work::WithAllPods && open.saved.is_empty();
        let leaders = if needs_all { logs::of_leader(self.members, open) } else { Vec::new() };
        let logs =
            logs::without_repeats(logs::of_failure(self.members, open).into_iter().chain(leaders));
        open.saved.push(exit);
        if !logs.is_empty() {
            let update = self.update(Description::of(self.members));
            self.updates.push(Update { attempt_id: open.id(), logs, ..update });
        }
    }

    fn close(&mut self, open: OpenAttempt, result: RunResult, end: Time, saves_logs: bool) {
        let logs = if saves_logs { logs::of_attempt(self.members, &open) } else { Vec::new() };
        let description = Description::of(self.members);
        let took_part = |pod: &&Arc<Pod>| {
            saves_logs || pod.meta.creation_timestamp < end || exits::count(pod) > 0
        };
        let pods: Vec<_> = self.members.pods.iter().filter(took_part).cloned().collect();
        let attempt = open.close(&pods, result, end, &description);
        let (attempt_id, attempt) = (attempt.id.clone(), Some(attempt));
        self.updates.push(Update { attempt_id, logs, attempt, ..self.update(description) });
    }

    fn end(&mut self, ending: Ending, is_first_sight: bool) {
        // A job that ends while it is suspended has waited since its last attempt.
        if self.updates.is_empty() {
            self.close(OpenAttempt::new(String::new(), self.now), ending.result, self.now, false);
        }
        let description = Description::of(self.members);
        let Some(update) = self.updates.last_mut() else { return };
        update.ending = Some(Ending {
            message: description.line(&ending.message),
            diagnosis: ending.diagnosis.map(|it| description.diagnosis(it)),
            ..ending
        });
        let unseen = update.attempt.as_mut().filter(|it| is_first_sight && it.pods == 0);
        if let Some(attempt) = unseen.filter(|it| it.seconds().get(Activity::Running) == 0) {
            attempt.started_at = update.spec.created_at.min(attempt.ended_at);
            let seconds = attempt.ended_at.seconds_since(attempt.started_at);
            attempt.timeline = vec![Period { activity: Activity::Unobserved, seconds }];
        }
    }

    fn update(&self, description: Description) -> Update {
        let meta = &self.members.root.meta;
        Update {
            key: Key::new(Kind::RUN, &meta.namespace, &name_of(meta)),
            spec: description.spec,
            attempt_id: String::new(),
            logs: Vec::new(),
            attempt: None,
            ending: None,
        }
    }
}
