//! Chooses which log to read next, and draws conclusions from the timestamps in it.
//!
//! One rank is polled while it prints. Only when that rank has been silent for too long are the
//! others swept.

use std::sync::Arc;

use super::rhythm::Rhythm;
use super::{LEAST_SILENCE_SECONDS, Output, PAUSE_FACTOR, Silence, Watch};
use crate::time::Time;
use crate::view::Pod;

const POLL_SECONDS: i64 = 10;
/// While a job prints and is not steady yet. The last lines of a chatty job span only a moment.
const LEARNING_POLL_SECONDS: i64 = 3;
const LEARNING_LINES: i64 = 40;
const LEARNING_BYTES: i64 = 8 << 10;
const TIMESTAMP_BYTES: i64 = 40;
/// A larger job is reported once this many ranks are found silent, while the sweep goes on.
const ENOUGH_RANKS: usize = 64;
/// A stalled job is swept again after this time, or after half its silence if that is more.
const RESWEEP_SECONDS: i64 = 60;

pub struct Detector {
    watch: Watch,
    rhythm: Rhythm,
    /// The newest line's timestamp, which is by its node's clock.
    newest: Time,
    /// The same moment by the operator's clock.
    quiet_since: Time,
    /// The index of the pod that printed that line, and when that pod was last read.
    speaker: (usize, Option<Time>),
    read_at: Option<Time>,
    /// How many reads in a row found nothing, or failed.
    empty_reads: usize,
    /// When the latest read found nothing. `None` if it found a line, or failed.
    quiet_at: Option<Time>,
    has_failed: bool,
    sweep: Option<Sweep>,
    /// The latest sweep that ended without finding a line.
    swept: Option<Sweep>,
}

#[derive(Clone, Copy)]
struct Sweep {
    started_at: Time,
    ranks_done: usize,
    /// Whether every log so far could be read.
    is_whole: bool,
}

/// A read of the last lines of one pod's log.
#[derive(Clone, Debug)]
pub struct LogRead {
    pub due_at: Time,
    pub pod: Arc<Pod>,
    pub lines: i64,
    pub bytes: i64,
    /// Earlier lines are not wanted.
    pub since: Time,
    pub is_sweep: bool,
}

impl Detector {
    pub fn new(mut watch: Watch) -> Detector {
        watch.pods.sort_by_cached_key(|pod| pod.display_order());
        let before_start = plus(watch.started_at, -1);
        Detector {
            rhythm: Rhythm::new(watch.longest_pause),
            newest: before_start,
            quiet_since: before_start,
            speaker: (0, None),
            read_at: None,
            empty_reads: 0,
            quiet_at: None,
            has_failed: false,
            sweep: None,
            swept: None,
            watch,
        }
    }

    pub fn started_at(&self) -> Time {
        self.watch.started_at
    }

    pub fn pods(&self) -> &[Arc<Pod>] {
        &self.watch.pods
    }

    /// Takes a later request, from which pods may have gone.
    pub fn update(&mut self, mut watch: Watch) {
        self.watch.timeout = watch.timeout;
        if watch.pods.len() != self.watch.pods.len() {
            watch.pods.sort_by_cached_key(|pod| pod.display_order());
            self.watch.pods = watch.pods;
            (self.speaker, self.sweep) = ((0, None), None);
        }
    }

    /// For a caller that has read nothing for a while. No timeout passes until the sweep has ended.
    pub fn sweep_again(&mut self, now: Time) {
        self.sweep = Some(Sweep::new(now));
        self.swept.iter_mut().for_each(|swept| swept.is_whole = false);
    }

    /// `None` if there is no pod.
    pub fn next_read(&self) -> Option<LogRead> {
        let count = self.watch.pods.len();
        let is_learning = !self.rhythm.is_steady && self.empty_reads == 0;
        let interval = if is_learning { LEARNING_POLL_SECONDS } else { POLL_SECONDS };
        let poll_at = plus(self.read_at.unwrap_or(self.watch.started_at), interval);
        let (index, due_at, is_sweep) = match self.sweep_due_at().filter(|it| *it <= poll_at) {
            Some(due_at) => {
                let done = self.sweep.map_or(0, |sweep| sweep.ranks_done);
                let index = (self.speaker.0 + count - done).checked_rem(count)?;
                (index, if self.has_failed && done == 0 { poll_at } else { due_at }, true)
            }
            None => (self.polled_index()?, poll_at, false),
        };
        let (lines, bytes) = match self.rhythm.is_steady {
            true => (1, TIMESTAMP_BYTES),
            false => (LEARNING_LINES, LEARNING_BYTES),
        };
        let (pod, since) = (self.watch.pods.get(index)?.clone(), plus(self.newest, 1));
        Some(LogRead { due_at, pod, lines, bytes, since, is_sweep })
    }

    /// The speaker, while it is expected to print again. Otherwise also the first and the last
    /// rank, which print in most programs, and each of the others in turn.
    fn polled_index(&self) -> Option<usize> {
        let (count, speaker) = (self.watch.pods.len(), self.speaker.0);
        if self.rhythm.is_steady && self.swept.is_none() {
            return Some(speaker);
        }
        let other = (self.empty_reads / 4 + 1).checked_rem(count)?;
        Some([speaker, count - 1, 0, other][self.empty_reads % 4])
    }

    fn expects_output(&self) -> bool {
        self.rhythm.is_steady || self.watch.was_steady
    }

    fn sweep_due_at(&self) -> Option<Time> {
        match (self.sweep, self.swept) {
            (Some(sweep), _) => Some(sweep.started_at),
            (None, None) => self.expects_output().then(|| self.stalls_at()),
            (None, Some(Sweep { started_at: last, .. })) => {
                let again =
                    plus(last, RESWEEP_SECONDS.max(last.seconds_since(self.quiet_since) / 2));
                Some(self.times_out_at().filter(|it| *it > last).map_or(again, |it| it.min(again)))
            }
        }
    }

    fn stalls_at(&self) -> Time {
        let seconds = self.rhythm.longest_pause.saturating_mul(PAUSE_FACTOR);
        plus(self.quiet_since, seconds.max(LEAST_SILENCE_SECONDS))
    }

    fn times_out_at(&self) -> Option<Time> {
        Some(plus(self.quiet_since, self.watch.timeout?).max(self.stalls_at()))
    }

    /// Takes the timestamps that a read found, or `None` if the read failed. A failed read is no
    /// sign of silence.
    pub fn record(&mut self, read: &LogRead, times: Option<&[Time]>, now: Time) {
        let index = self.watch.pods.iter().position(|pod| pod.meta.uid == read.pod.meta.uid);
        self.read_at = Some(now);
        match index.zip(times) {
            Some((index, times)) if times.iter().any(|time| *time > self.newest) => {
                self.note_output(index, times, now)
            }
            _ => self.note_no_output(index == Some(self.speaker.0), read, times.is_some(), now),
        }
        self.has_failed = times.is_none();
    }

    fn note_output(&mut self, index: usize, times: &[Time], now: Time) {
        let before = self.newest;
        let speaker_read_at = self.speaker.1.filter(|_| index == self.speaker.0);
        // Any other gap is between two polls, and says nothing of the lines in between.
        let mut is_pause = self.quiet_at.is_some()
            && (self.swept.is_some() || (self.rhythm.is_steady && speaker_read_at.is_some()));
        self.rhythm.carry_on();
        for &time in times.iter().filter(|time| **time > before) {
            if is_pause {
                self.rhythm.add_pause(time.seconds_since(self.newest));
            }
            if !self.rhythm.is_steady {
                self.rhythm.hear(time);
            }
            is_pause = self.rhythm.is_steady;
            self.newest = self.newest.max(time);
        }
        // The node's clock may be wrong, but a line is newer than the read that did not find it.
        let estimate = plus(self.quiet_since, self.newest.seconds_since(before));
        self.quiet_since = estimate.max(speaker_read_at.unwrap_or_default()).min(now);
        self.speaker = (index, Some(now));
        (self.empty_reads, self.quiet_at, self.sweep, self.swept) = (0, None, None, None);
    }

    fn note_no_output(&mut self, is_speaker: bool, read: &LogRead, was_read: bool, now: Time) {
        self.empty_reads += 1;
        self.quiet_at = was_read.then_some(now);
        if is_speaker && was_read && self.speaker.1.is_some() {
            self.speaker.1 = Some(now);
        }
        // A sweep passes over any log that cannot be read, except the one that would have the lines.
        if read.is_sweep && (was_read || !is_speaker) {
            let sweep = self.sweep.get_or_insert(Sweep::new(now));
            sweep.ranks_done += 1;
            sweep.is_whole &= was_read;
            if sweep.ranks_done >= self.watch.pods.len() {
                self.swept = self.sweep.take();
            }
        }
    }

    /// `None` while a sweep has yet to confirm or rule out a stall.
    pub fn output(&self) -> Option<Output> {
        let is_stall = self.expects_output();
        let is_silent = if is_stall {
            self.swept.is_some() || self.sweep.is_some_and(|it| it.ranks_done >= ENOUGH_RANKS)
        } else {
            self.quiet_at >= Some(plus(self.quiet_since, LEAST_SILENCE_SECONDS))
        };
        let is_overdue = is_stall && self.read_at >= Some(self.stalls_at());
        if is_overdue && !is_silent && (self.sweep.is_some() || !self.has_failed) {
            return None;
        }
        let swept_at = self.swept.filter(|swept| swept.is_whole).map(|swept| swept.started_at);
        let silence =
            self.watch.pods.get(self.speaker.0).filter(|_| is_silent).map(|pod| Silence {
                since: self.quiet_since,
                pod: pod.meta.name.clone(),
                is_stall,
                has_timed_out: self.times_out_at().is_some_and(|time| swept_at >= Some(time)),
                stacks: None,
            });
        let pause = self.rhythm.longest_survived;
        Some(Output {
            started_at: self.watch.started_at,
            is_steady: self.rhythm.is_steady,
            longest_pause: if pause > LEAST_SILENCE_SECONDS / PAUSE_FACTOR { pause } else { 0 },
            silence,
        })
    }
}

impl Sweep {
    fn new(started_at: Time) -> Sweep {
        Sweep { started_at, ranks_done: 0, is_whole: true }
    }
}

fn plus(time: Time, seconds: i64) -> Time {
    time.plus_seconds(seconds).into()
}
