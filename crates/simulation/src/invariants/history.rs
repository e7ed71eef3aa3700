//! Reads the history that the operator stores on a training job.

use serde_json::Value;

use crate::api::{Object, text};

pub struct History(Value);

impl History {
    pub fn of(job: &Object) -> History {
        History(serde_json::from_str(job.annotation("heliostat.dev/history")).unwrap_or_default())
    }

    pub fn attempt(&self) -> u64 {
        self.0["attempt"].as_u64().unwrap_or(0)
    }

    pub fn restarts(&self) -> usize {
        self.0["restarts"].as_u64().unwrap_or(0) as usize
    }

    pub fn finished(&self) -> Vec<(&str, u64)> {
        self.ranks("finished")
    }

    pub fn placed(&self) -> Vec<(&str, u64)> {
        self.ranks("placed")
    }

    /// Expands ranges such as `0-3,7`.
    fn ranks(&self, field: &str) -> Vec<(&str, u64)> {
        let mut ranks = Vec::new();
        for (role, ranges) in self.0[field].as_object().into_iter().flatten() {
            for range in text(ranges).split(',') {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                if let (Ok(first), Ok(last)) = (first.parse::<u64>(), last.parse()) {
                    ranks.extend((first..=last).map(|index| (&**role, index)));
                }
            }
        }
        ranks
    }
}
