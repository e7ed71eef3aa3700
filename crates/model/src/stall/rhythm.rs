//! How regularly a job prints.

use crate::time::Time;

/// Lines that follow each other more closely than this are one beat.
const BEAT_SECONDS: i64 = 3;
/// Two gaps are alike unless one is more than this many times the other.
const ALIKE_FACTOR: i64 = 3;
/// The output is steady once this many gaps between beats are all alike.
const ALIKE_GAPS: usize = 4;
/// Or once the three longest of this many gaps are alike, as with bursts of lines.
const RECENT_GAPS: usize = 12;
/// A job has survived a pause once this many later reads have found lines. The watchdog that ends a
/// real hang prints too.
const READS_TO_SURVIVE: u8 = 4;

#[derive(Clone, Debug, Default)]
pub struct Rhythm {
    pub is_steady: bool,
    /// In seconds. The pauses of start-up, before the output became steady, are left out.
    pub longest_pause: i64,
    /// The longest pause after which the job went on.
    pub longest_survived: i64,
    reads_since_longest: u8,
    beat: Option<Time>,
    gaps: Vec<i64>,
}

impl Rhythm {
    pub fn new(longest_pause: i64) -> Rhythm {
        Rhythm { longest_pause, longest_survived: longest_pause, ..Rhythm::default() }
    }

    /// Adds a line of a job that is not steady yet.
    pub fn hear(&mut self, time: Time) {
        let gap = self.beat.map(|beat| time.seconds_since(beat));
        if gap.is_some_and(|gap| gap < BEAT_SECONDS) {
            return;
        }
        self.beat = Some(time);
        self.gaps.extend(gap);
        self.gaps.drain(..self.gaps.len().saturating_sub(RECENT_GAPS));
        let usual = self.longest_if_alike::<ALIKE_GAPS>(ALIKE_GAPS);
        if let Some(pause) = usual.or_else(|| self.longest_if_alike::<RECENT_GAPS>(3)) {
            self.add_pause(pause);
            self.is_steady = true;
        }
    }

    /// The longest of the last `N` gaps, if the `count` longest of them are alike.
    fn longest_if_alike<const N: usize>(&self, count: usize) -> Option<i64> {
        let mut gaps = *self.gaps.last_chunk::<N>()?;
        gaps.sort_unstable();
        Some(gaps[N - 1]).filter(|longest| *longest <= ALIKE_FACTOR * gaps[N - count])
    }

    pub fn add_pause(&mut self, seconds: i64) {
        if seconds > self.longest_pause {
            (self.longest_pause, self.reads_since_longest) = (seconds, 0);
        }
    }

    /// Notes that a read has found new lines.
    pub fn carry_on(&mut self) {
        self.reads_since_longest = self.reads_since_longest.saturating_add(1);
        if self.reads_since_longest >= READS_TO_SURVIVE {
            self.longest_survived = self.longest_pause;
        }
    }
}
