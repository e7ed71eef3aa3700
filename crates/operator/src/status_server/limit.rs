//! Counts requests by key, in windows of one second.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

pub struct RateLimit<K> {
    most: u32,
    /// When the window began, and its counts.
    window: Mutex<(Instant, HashMap<K, u32>)>,
}

impl<K: Eq + Hash> RateLimit<K> {
    pub fn per_second(most: u32) -> RateLimit<K> {
        RateLimit { most, window: Mutex::new((Instant::now(), HashMap::new())) }
    }

    pub fn allows(&self, key: K) -> bool {
        let mut window = self.window.lock();
        if window.0.elapsed() >= Duration::from_secs(1) {
            *window = (Instant::now(), HashMap::new());
        }
        let count = window.1.entry(key).or_default();
        *count = count.saturating_add(1);
        *count <= self.most
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_key_does_not_use_up_anothers_share_or_the_next_second() {
        let limit = RateLimit::per_second(2);
        assert_eq!(["a", "a", "a", "b"].map(|key| limit.allows(key)), [true, true, false, true]);
        tokio::time::advance(Duration::from_secs(1)).await;
        assert!(limit.allows("a"));
    }
}
