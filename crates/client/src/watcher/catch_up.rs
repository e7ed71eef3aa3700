//! Decides when a new watch has delivered its backlog. The API server does not mark that point.

use std::time::Duration;

use tokio::time::{Instant, timeout_at};

/// Without proof, a watch gets this long to deliver its backlog, and to show that it stays open.
const LONGEST: Duration = Duration::from_secs(1);

pub struct CatchUp {
    ends_at: Instant,
    /// The server's resource version just before the watch opened. The backlog has no later one.
    current: u64,
}

impl CatchUp {
    pub fn begin(current: u64) -> CatchUp {
        CatchUp { ends_at: Instant::now() + LONGEST, current }
    }

    /// Waits for the next line of a watch that is at `version`. `None` once it has caught up.
    pub async fn next<T>(&self, version: u64, line: impl Future<Output = T>) -> Option<T> {
        if version > self.current || Instant::now() >= self.ends_at {
            return None;
        }
        timeout_at(self.ends_at, line).await.ok()
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The milliseconds that a watch from version 0 needs, if each pause brings the next version.
    async fn time_to_reach(current: u64, pauses: &[u64]) -> u128 {
        let (began, catch_up) = (Instant::now(), CatchUp::begin(current));
        for (version, &pause) in (0..).zip(pauses.iter().chain(&[60_000])) {
            if catch_up.next(version, sleep(Duration::from_millis(pause))).await.is_none() {
                break;
            }
        }
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_ends_with_the_first_newer_event_or_after_a_second() {
        assert_eq!(time_to_reach(2, &[10; 500]).await, 30);
        assert_eq!(time_to_reach(2, &[10, 600, 10]).await, 620);
        assert_eq!(time_to_reach(2, &[10, 10]).await, 1000);
        assert_eq!(time_to_reach(400, &[10; 500]).await, 1000);
    }
}
