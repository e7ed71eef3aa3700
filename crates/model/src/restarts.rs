//! Records why a workload's pods were replaced, since a deleted pod's status is lost.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::meta::Meta;
use crate::time::Time;

/// On a RayCluster, a RayJob or a JobSet: its [`Restarts`], as JSON.
pub const RESTARTS: &str = "heliostat.dev/restarts";

/// A workload that runs this long without a restart has recovered. The kubelet uses the same time
/// for containers.
pub const STABLE_SECONDS: i64 = 600;
const LONGEST_BACKOFF_SECONDS: u32 = 60;
const CAUSE_LIMIT: usize = 512;

/// A series of restarts, each less than [`STABLE_SECONDS`] after the previous one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Restarts {
    pub count: u32,
    /// When the latest restart was decided.
    pub at: Time,
    /// The cause of the latest restart. Never quotes a pod's log.
    pub cause: String,
}

impl Restarts {
    pub fn of(workload: &Meta) -> Option<Restarts> {
        serde_json::from_str(workload.annotation(RESTARTS)?).ok()
    }

    /// The record after one more restart.
    pub fn after(earlier: Option<&Restarts>, cause: &str, now: Time) -> Restarts {
        let count = earlier.filter(|it| now.timestamp() < it.stable_at()).map_or(0, |it| it.count);
        Restarts { count: count.saturating_add(1), at: now, cause: text::line(cause, CAUSE_LIMIT) }
    }

    /// When the workload counts as recovered, unless it restarts again.
    pub fn stable_at(&self) -> Timestamp {
        self.at.plus_seconds(STABLE_SECONDS)
    }

    /// When the replacement may be created: at once after the first restart, then with exponential
    /// back-off.
    pub fn backoff_until(&self) -> Timestamp {
        let seconds = if self.count > 1 { 2u32.saturating_pow(self.count - 1) } else { 0 };
        self.at.plus_seconds(seconds.min(LONGEST_BACKOFF_SECONDS))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(second: i64) -> Time {
        Timestamp::from_second(second).unwrap().into()
    }

    #[test]
    fn restarts_back_off_until_the_workload_has_been_stable() {
        let mut restarts = None;
        let waits = [0, 10, 20, 30, 40, 50, 60, 70, 70 + STABLE_SECONDS].map(|second| {
            let next = Restarts::after(restarts.as_ref(), "it crashed", at(second));
            restarts.insert(next).backoff_until().as_second() - second
        });
        assert_eq!(waits, [0, 2, 4, 8, 16, 32, 60, 60, 0]);
    }
}
