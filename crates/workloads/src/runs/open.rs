//! What is known of the attempt that is under way.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use model::diagnosis::{Code, Diagnosis, Severity};
use model::disruption::{Disruption, Outcome};
use model::run::{Activity, Attempt, Breakdown, Exit, RunResult};
use model::time::Time;
use model::view::Pod;

use super::describe::Description;
use super::timeline::{Timeline, charges};
use super::{Work, exits};

/// A pod that ran before a restart, and crashes this soon after it, is a victim of the same failure.
pub const AFTERMATH_SECONDS: i64 = 30;
/// An exit that the attempt has survived for this long is not the cause of its end.
const HARMLESS_AFTER_SECONDS: i64 = 600;
const MAX_EXIT_CODES: usize = 8;

#[derive(Default)]
pub struct OpenAttempt {
    /// The kind's id for the attempt.
    pub generation: String,
    pub timeline: Timeline,
    /// The UIDs of pods that are left from earlier attempts.
    pub former: HashSet<String>,
    /// The exit that stopped the attempt from running.
    pub trouble: Option<Exit>,
    /// Whether the attempt began with a restart of some pods, while the others ran on.
    pub is_partial_restart: bool,
    /// The exits whose logs have been requested.
    pub saved: Vec<Exit>,
    /// Since when a job that stalls has printed nothing.
    pub silent_since: Option<Time>,
    exits: Vec<Exit>,
    exit_codes: BTreeMap<String, i32>,
    diagnoses: Vec<Diagnosis>,
    /// The count, nodes and accelerator time of the pods that are gone.
    pods: i32,
    nodes: BTreeSet<String>,
    accelerator_seconds: Breakdown,
}

impl OpenAttempt {
    pub fn new(generation: String, since: Time) -> OpenAttempt {
        OpenAttempt { generation, timeline: Timeline::starting_at(since), ..OpenAttempt::default() }
    }

    pub fn id(&self) -> String {
        self.timeline.since.to_string().replace([':', '-'], "")
    }

    pub fn has(&self, pod: &Pod) -> bool {
        !self.former.contains(&pod.meta.uid)
    }

    pub fn follow_start_up(&mut self, pods: &[Arc<Pod>], work: Work) {
        if self.timeline.running_since.is_some() {
            return;
        }
        let (mut own, former): (Vec<&Pod>, Vec<_>) =
            pods.iter().map(|it| &**it).partition(|it| self.has(it));
        let running_since = match work {
            // Between two attempts, the status still has the start of the earlier one.
            Work::Since(time) => {
                time.filter(|it| !self.generation.is_empty() || *it >= self.timeline.since)
            }
            Work::WithAllPods => {
                let starts: Option<Vec<_>> = own.iter().map(|it| self.start_of(it)).collect();
                starts.and_then(|starts| starts.into_iter().max())
            }
        };
        // A submitter is created only once its cluster has started.
        if own.iter().any(|it| it.ray().node_type.is_some()) {
            own.retain(|it| it.ray().node_type.is_some());
        }
        self.timeline.follow_start_up(&own, running_since);
        if running_since.is_some() && work != Work::WithAllPods {
            // Ray's workers may outlive their head.
            former.iter().filter(|it| !exits::is_down(it)).for_each(|it| {
                self.former.remove(&it.meta.uid);
            });
        }
    }

    /// `None` if the pod has not started, or is still down from an earlier attempt.
    fn start_of(&self, pod: &Pod) -> Option<Time> {
        let since = self.timeline.since;
        let is_new = |start: &Time| *start > since || pod.meta.creation_timestamp >= since;
        // A pod may end before the kubelet has reported its start.
        let start =
            exits::started_at(pod).or(pod.has_run().then(|| exits::ended_at(pod)).flatten());
        start.filter(|start| is_new(start) || !exits::is_down(pod))
    }

    pub fn note_exit(&mut self, pod: &Pod, work: Work, now: Time) {
        let mut exit = exits::latest(pod, now);
        exit.at = exit.at.max(self.timeline.since).min(now.max(self.timeline.since));
        if work != Work::WithAllPods && exit.message == exits::DELETED {
            // Autoscalers delete pods all day.
            return;
        }
        let since = self.timeline.since;
        let is_victim = self.is_partial_restart
            && exit.at.timestamp() < since.plus_seconds(AFTERMATH_SECONDS)
            && pod.containers.first().and_then(|it| it.last_exit()?.started_at) < Some(since)
            && pod.meta.creation_timestamp < since;
        if is_victim && self.trouble.is_none() {
            self.timeline.running_since = None;
        } else if self.timeline.running_since.is_some() && work == Work::WithAllPods {
            self.trouble = self.trouble.take().filter(|it| it.at <= exit.at).or(Some(exit.clone()));
        }
        exit.exit_code.into_iter().for_each(|code| self.count_exit_code(code));
        self.add_exit(exit);
    }

    /// The planner knows of disruptions that no pod shows, such as the loss of a node.
    pub fn note_disruption(&mut self, disruption: &Disruption) {
        let is_known = |it: &Exit| it.pod == disruption.pod && it.disruption.is_some();
        // A disruption at the very start is the one that ended the previous attempt.
        if disruption.at > self.timeline.since && !self.exits.iter().any(is_known) {
            self.exits.retain(|it| it.pod != disruption.pod || it.message != exits::DELETED);
            self.add_exit(exits::of_disruption(disruption));
        }
    }

    fn add_exit(&mut self, exit: Exit) {
        let order = |it: &Exit| (it.at, it.disruption.is_none());
        let place = self.exits.partition_point(|it| order(it) <= order(&exit));
        self.exits.insert(place, exit);
        if self.exits.len() > Attempt::MAX_EXITS {
            self.exits.remove(if self.first_harmful() > 0 { 0 } else { Attempt::MAX_EXITS });
        }
    }

    fn count_exit_code(&mut self, code: i32) {
        let code = code.to_string();
        if self.exit_codes.len() < MAX_EXIT_CODES || self.exit_codes.contains_key(&code) {
            let count = self.exit_codes.entry(code).or_default();
            *count = count.saturating_add(1);
        }
    }

    pub fn note_diagnosis(&mut self, diagnosis: Option<Diagnosis>, work: Work, now: Time) {
        let interruption = diagnosis.as_ref().and_then(|it| match &it.code {
            code if *code == Code::QUEUED => Some((Activity::Queued, it.since)),
            code if *code == Code::TRAINING_STALLED => {
                Some((Activity::Stalled, self.silent_since.unwrap_or(it.since)))
            }
            code if *code == Code::NODE_LOST && work == Work::WithAllPods => {
                Some((Activity::Lost, it.since))
            }
            _ => None,
        });
        self.timeline.interrupt(interruption, now);
        if let Some(diagnosis) = diagnosis {
            self.diagnoses.retain(|known| known.code != diagnosis.code);
            self.diagnoses.push(diagnosis);
            self.diagnoses.drain(..self.diagnoses.len().saturating_sub(Attempt::MAX_DIAGNOSES));
        }
    }

    /// The exit that a diagnosis blames, or else the earliest that the attempt has not survived.
    pub fn first_cause(&self) -> Option<&Exit> {
        self.exits.get(self.cause())
    }

    fn cause(&self) -> usize {
        let first = self.first_harmful();
        let mut errors = self.diagnoses.iter().rev().filter(|it| it.severity != Severity::Note);
        let harmful = &self.exits[first..];
        let blamed =
            errors.find_map(|error| harmful.iter().position(|it| error.names_pod(&it.pod)));
        first + blamed.unwrap_or(0)
    }

    fn first_harmful(&self) -> usize {
        let latest = self.trouble.as_ref().or(self.exits.last());
        latest.map_or(0, |exit| self.survived_until(exit.at))
    }

    /// How many exits were long past at this time.
    fn survived_until(&self, time: Time) -> usize {
        self.exits.partition_point(|it| time.seconds_since(it.at) > HARMLESS_AFTER_SECONDS)
    }

    /// Accounts for pods whose part in the attempt is over at `end`.
    pub fn settle<'a>(&mut self, pods: impl IntoIterator<Item = &'a Arc<Pod>>, end: Time) {
        let periods = self.timeline.periods(end);
        for pod in pods {
            self.accelerator_seconds.extend(charges(pod, &periods));
            if !self.has(pod) {
                continue;
            }
            self.pods = self.pods.saturating_add(1);
            if self.nodes.len() < Attempt::MAX_NODES && !pod.node.is_empty() {
                self.nodes.insert(pod.node.to_string());
            }
            if pod.outcome() == Outcome::Finished {
                self.count_exit_code(0);
            }
        }
    }

    /// The result of an attempt after which the workload starts again.
    pub fn result_of_restart(&self, has_failed: bool, end: Time) -> RunResult {
        match &self.exits[self.survived_until(end)..] {
            exits if exits.iter().any(|it| it.disruption.is_some()) => RunResult::Disrupted,
            [first, ..] if first.message == exits::DELETED => RunResult::Disrupted,
            [] if !has_failed => RunResult::Restarted,
            _ => RunResult::Failed,
        }
    }

    pub fn close(
        mut self,
        pods: &[Arc<Pod>],
        result: RunResult,
        end: Time,
        description: &Description,
    ) -> Attempt {
        let end = end.max(self.timeline.since);
        self.settle(pods, end);
        let cause = self.cause();
        self.exits.get_mut(..=cause).into_iter().for_each(|exits| exits.rotate_right(1));
        self.exits
            .iter_mut()
            .for_each(|it| it.message = text::line(&description.line(&it.message), 400));
        Attempt {
            number: 0,
            id: self.id(),
            started_at: self.timeline.since,
            ended_at: end,
            result,
            timeline: self.timeline.periods(end).into_iter().map(|(_, period)| period).collect(),
            accelerator_seconds: self.accelerator_seconds,
            pods: self.pods,
            nodes: self.nodes.into_iter().collect(),
            exit_codes: self.exit_codes,
            exits: self.exits,
            diagnoses: self.diagnoses.into_iter().map(|it| description.diagnosis(it)).collect(),
        }
    }
}
