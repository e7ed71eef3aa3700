//! Decides when a new watch has delivered its backlog. The API server does not mark that point.

use std::time::Duration;

use tokio::time::{Instant, timeout};

/// A watch with no backlog needs this long to show that it stays open. A busy one never pauses.
const LONGEST: Duration = Duration::from_secs(1);
/// The server sends a backlog in one piece, so this pause ends it.
const PAUSE: Duration = Duration::from_millis(200);

pub struct CatchUp {
    ends_at: Instant,
    has_delivered: bool,
}

impl CatchUp {
    pub fn begin() -> CatchUp {
        CatchUp { ends_at: Instant::now() + LONGEST, has_delivered: false }
    }

    /// Waits for the watch's next line. `None` once the watch has caught up.
    pub async fn next<T>(&mut self, line: impl Future<Output = T>) -> Option<T> {
        let left = Some(self.ends_at - Instant::now()).filter(|left| !left.is_zero())?;
        let patience = if self.has_delivered { left.min(PAUSE) } else { left };
        let line = timeout(patience, line).await.ok()?;
        self.has_delivered = true;
        Some(line)
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::sleep;

    use super::*;

    /// The milliseconds that a watch needs, if its lines come after these pauses.
    async fn time_with(pauses: &[u64]) -> u128 {
        let (began, mut catch_up) = (Instant::now(), CatchUp::begin());
        for &pause in pauses.iter().chain(&[60_000]) {
            if catch_up.next(sleep(Duration::from_millis(pause))).await.is_none() {
                break;
            }
        }
        began.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn a_backlog_ends_at_its_first_pause_or_after_a_second() {
        assert_eq!(time_with(&[10, 10, 10]).await, 230);
        assert_eq!(time_with(&[600, 10]).await, 810);
        assert_eq!(time_with(&[]).await, 1000);
        assert_eq!(time_with(&[10; 500]).await, 1000);
    }
}
