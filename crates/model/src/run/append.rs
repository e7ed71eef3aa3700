//! Adds attempts to a run, so that they cover its whole life and the record stays small.

use super::{Activity, Attempt, Period, Run, RunResult, size_of_json};
use crate::diagnosis::Diagnosis;

impl Run {
    pub const MAX_BYTES: usize = 32 << 10;
    const MAX_ATTEMPTS: usize = 20;

    /// Returns the attempt as it was added. A repeat of the latest attempt changes nothing, so a
    /// write whose reply was lost can be tried again.
    pub fn append(&mut self, mut attempt: Attempt) -> Option<Attempt> {
        let (start, last) = (self.updated_at(), self.status.attempts.last());
        let is_repeat = last.is_some_and(|last| {
            let has_content = attempt.pods > 0 || attempt.ended_at > start;
            // An id is the second of the start, which the next attempt may share with a short one.
            let is_next = attempt.started_at == last.ended_at && last.exits != attempt.exits;
            let is_same = last.id == attempt.id && last.result == attempt.result && !is_next;
            !has_content || (is_same && attempt.ended_at <= start)
        });
        if is_repeat || self.has_ended() {
            return None;
        }
        let follows_failure =
            last.is_some_and(|it| matches!(it.result, RunResult::Failed | RunResult::Disrupted));
        match attempt.started_at.seconds_since(start) {
            gap @ 0.. => {
                let activity = if follows_failure { Activity::Lost } else { Activity::Queued };
                attempt.timeline.insert(0, Period { activity, seconds: gap });
            }
            overlap => attempt.drop_first(-overlap),
        }
        attempt.relabel(|it| if follows_failure && it.is_start_up() { Activity::Lost } else { it });
        (attempt.started_at, attempt.ended_at) = (start, attempt.ended_at.max(start));

        let status = &mut self.status;
        status.attempt_count = status.attempt_count.saturating_add(1);
        attempt.number = status.attempt_count;
        status.seconds.extend(attempt.seconds().iter());
        status.accelerator_seconds.extend(attempt.accelerator_seconds.iter());
        status.attempts.push(attempt.clone());
        self.shrink();
        Some(attempt)
    }

    /// Returns false if the run had ended before.
    pub fn end(&mut self, result: RunResult, message: &str, diagnosis: Option<Diagnosis>) -> bool {
        if self.has_ended() {
            return false;
        }
        self.status.ended_at = Some(self.updated_at());
        (self.status.result, self.status.diagnosis) = (result, diagnosis);
        message.clone_into(&mut self.status.message);
        self.shrink();
        true
    }

    /// The first attempt often shows the cause, and the latest ones show the end.
    fn shrink(&mut self) {
        while self.status.attempts.len() > Run::MAX_ATTEMPTS || size_of_json(self) > Run::MAX_BYTES
        {
            match &mut self.status.attempts[..] {
                [_, _, _, ..] => drop(self.status.attempts.remove(1)),
                kept => {
                    if !kept.iter_mut().any(Attempt::drop_a_detail) {
                        return;
                    }
                }
            }
        }
    }
}

impl Attempt {
    /// An operator that starts in the middle of an attempt counts from the oldest pod's creation,
    /// which may belong to an attempt that is already recorded.
    fn drop_first(&mut self, seconds: i64) {
        let (before, mut excess) = (self.seconds(), seconds);
        for period in &mut self.timeline {
            let dropped = period.seconds.min(excess);
            (period.seconds, excess) = (period.seconds - dropped, excess - dropped);
        }
        let after = self.seconds();
        let scaled = |(activity, amount): (Activity, i64)| {
            (activity, amount.saturating_mul(after.get(activity)) / before.get(activity).max(1))
        };
        self.accelerator_seconds = self.accelerator_seconds.iter().map(scaled).collect();
        let start = self.started_at.plus_seconds(seconds);
        self.exits.retain(|exit| exit.at.timestamp() >= start);
    }

    /// Also drops empty periods, and joins neighbours that have the same activity.
    fn relabel(&mut self, label: impl Fn(Activity) -> Activity) {
        let amounts = self.accelerator_seconds.iter();
        self.accelerator_seconds = amounts.map(|(it, amount)| (label(it), amount)).collect();
        self.timeline.retain(|period| period.seconds > 0);
        self.timeline.iter_mut().for_each(|period| period.activity = label(period.activity));
        self.timeline.dedup_by(|next, kept| {
            let is_same = next.activity == kept.activity;
            kept.seconds += if is_same { next.seconds } else { 0 };
            is_same
        });
    }

    /// Returns false if nothing is left to drop.
    fn drop_a_detail(&mut self) -> bool {
        let oldest_diagnosis = (!self.diagnoses.is_empty()).then_some(0);
        self.nodes.pop().is_some()
            || oldest_diagnosis.map(|index| self.diagnoses.remove(index)).is_some()
            || self.exits.pop().is_some()
    }
}
