//! Which workload to plan next. Each is queued at most once, and is never in two passes at a time.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use model::kind::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::metrics::Metrics;

pub struct Queue {
    inner: Mutex<Inner>,
    changed: Notify,
    metrics: Arc<Metrics>,
}

#[derive(Default)]
struct Inner {
    states: HashMap<Key, State>,
    ready: VecDeque<(Key, Instant)>,
    timers: BTreeSet<(Instant, Key)>,
}

enum State {
    Sleeping(Instant),
    Ready,
    Running { woken: bool },
}

impl Queue {
    pub fn new(metrics: Arc<Metrics>) -> Queue {
        Queue { inner: Mutex::default(), changed: Notify::new(), metrics }
    }

    pub fn wake(&self, key: &Key) {
        self.make_ready(&mut self.inner.lock(), key.clone());
        self.changed.notify_one();
    }

    /// For one caller at a time, which must call [`Queue::done`] with each key.
    pub async fn next(&self) -> Key {
        loop {
            let timer = match self.pop() {
                Ok(key) => return key,
                Err(timer) => timer,
            };
            match timer {
                Some(due) => drop(tokio::time::timeout_at(due, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    pub fn done(&self, key: Key, wake_at: Option<Instant>) {
        let mut inner = self.inner.lock();
        if let Some(State::Running { woken: true }) = inner.states.remove(&key) {
            self.make_ready(&mut inner, key);
        } else if let Some(due) = wake_at {
            inner.timers.insert((due, key.clone()));
            inner.states.insert(key, State::Sleeping(due));
        }
        self.changed.notify_one();
    }

    /// A ready key, or else when the next timer is due.
    fn pop(&self) -> Result<Key, Option<Instant>> {
        let mut inner = self.inner.lock();
        while let Some((_, key)) = inner.timers.first().filter(|(due, _)| *due <= Instant::now()).cloned() {
            self.make_ready(&mut inner, key);
        }
        let Some((key, since)) = inner.ready.pop_front() else { return Err(inner.timers.first().map(|(due, _)| *due)) };
        inner.states.insert(key.clone(), State::Running { woken: false });
        self.metrics.dequeued(key.kind, since.elapsed());
        Ok(key)
    }

    fn make_ready(&self, inner: &mut Inner, key: Key) {
        match inner.states.get_mut(&key) {
            Some(State::Ready) => return,
            Some(State::Running { woken }) => return *woken = true,
            Some(&mut State::Sleeping(due)) => drop(inner.timers.remove(&(due, key.clone()))),
            None => {}
        }
        self.metrics.queued(key.kind);
        inner.states.insert(key.clone(), State::Ready);
        inner.ready.push_back((key, Instant::now()));
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use model::kind::Kind;

    use super::*;

    fn key(name: &str) -> Key {
        Key::new(Kind::RayCluster, "ns", name)
    }

    #[test]
    fn a_wake_during_a_pass_gives_one_more_pass_after_the_others() {
        let queue = Queue::new(Arc::default());
        ["a", "b", "a"].iter().for_each(|name| queue.wake(&key(name)));
        assert_eq!(queue.pop(), Ok(key("a")));
        ["a", "a"].iter().for_each(|name| queue.wake(&key(name)));
        queue.done(key("a"), None);
        assert_eq!([queue.pop(), queue.pop(), queue.pop()], [Ok(key("b")), Ok(key("a")), Err(None)]);
    }

    #[test]
    fn a_timer_fires_when_due_and_an_earlier_wake_cancels_it() {
        let queue = Queue::new(Arc::default());
        let later = Instant::now() + Duration::from_secs(3600);
        queue.done(key("late"), Some(later));
        queue.done(key("due"), Some(Instant::now()));
        assert_eq!([queue.pop(), queue.pop()], [Ok(key("due")), Err(Some(later))]);
        queue.wake(&key("late"));
        assert_eq!([queue.pop(), queue.pop()], [Ok(key("late")), Err(None)]);
    }
}
