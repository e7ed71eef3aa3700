//! Notices a burst of new workloads. While it lasts, writes that tell nobody anything new give way to
//! the creation of pods.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use model::kind::Key;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use crate::queue::Queue;

/// A leaky bucket: each step adds this much time, and the clock drains it. A step creates the
/// children of one role, such as a cluster's workers, so ten steps a second are no burst.
const STEP: Duration = Duration::from_millis(100);
const THRESHOLD: Duration = Duration::from_secs(5);
/// A burst ends at most this long after its last step.
const LINGER: Duration = Duration::from_secs(1);

pub struct Burst {
    queue: Arc<Queue>,
    empty_at: Mutex<Instant>,
    waiting: Mutex<BTreeSet<Key>>,
}

impl Burst {
    pub fn new(queue: Arc<Queue>) -> Arc<Burst> {
        Arc::new(Burst { queue, empty_at: Mutex::new(Instant::now()), waiting: Mutex::default() })
    }

    pub fn note_step(&self) {
        let (now, mut empty_at) = (Instant::now(), self.empty_at.lock());
        *empty_at = (now.max(*empty_at) + STEP).min(now + THRESHOLD + LINGER);
    }

    pub fn is_on(&self) -> bool {
        self.end().is_some()
    }

    /// When the burst will end if no step follows.
    fn end(&self) -> Option<Instant> {
        self.empty_at.lock().checked_sub(THRESHOLD).filter(|end| Instant::now() < *end)
    }

    /// Requeues the workload once the burst has ended.
    pub fn wake_after(self: &Arc<Self>, workload: &Key) {
        let mut waiting = self.waiting.lock();
        if waiting.is_empty() {
            tokio::spawn(self.clone().wake_all());
        }
        waiting.insert(workload.clone());
    }

    async fn wake_all(self: Arc<Self>) {
        while let Some(end) = self.end() {
            sleep_until(end).await;
        }
        let waiting = std::mem::take(&mut *self.waiting.lock());
        waiting.iter().for_each(|workload| self.queue.wake(workload));
    }
}

#[cfg(test)]
mod tests {
    use model::kind::Kind;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_steady_trickle_is_no_burst_and_a_burst_ends_soon_after_its_last_step() {
        let queue = Arc::new(Queue::new(Arc::default()));
        let (burst, key) = (Burst::new(queue.clone()), Key::new(Kind::RAY_CLUSTER, "ns", "a"));
        for _ in 0..100 {
            (0..10).for_each(|_| burst.note_step());
            assert!(!burst.is_on());
            sleep(Duration::from_secs(1)).await;
        }
        (0..1000).for_each(|_| burst.note_step());
        assert!(burst.is_on());
        let began = Instant::now();
        burst.wake_after(&key);
        assert_eq!((queue.next().await, began.elapsed(), burst.is_on()), (key, LINGER, false));
    }
}
