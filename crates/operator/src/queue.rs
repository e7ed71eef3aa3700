//! The work queue. A workload is queued at most once, and never reconciled twice at the same time.
//! Namespaces are served round-robin, so that a backlog in one does not delay the others.

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ops::Bound;
use std::sync::Arc;

use model::kind::Key;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::metrics::Metrics;

/// Concurrent reconciles in one namespace, so that its hanging requests cannot take every slot.
const RUNNING_PER_NAMESPACE: usize = 16;
/// Concurrent reconciles of large specs, which need much memory. A namespace runs one at a time.
const LARGE_AT_ONCE: usize = 3;

pub struct Queue {
    inner: Mutex<Inner>,
    changed: Notify,
    metrics: Arc<Metrics>,
}

/// When to reconcile a workload again, unless a change requeues it sooner.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requeue {
    OnChange,
    At(Instant),
    /// Now, at the front of its namespace's queue, to finish work that it has started.
    First,
    /// Once one of the few slots for large specs is free.
    AsLarge,
}

#[derive(Default)]
struct Inner {
    states: HashMap<Key, State>,
    /// The queue of each namespace that has a ready or running workload.
    lanes: BTreeMap<String, Lane>,
    last_served: String,
    timers: BTreeSet<(Instant, Key)>,
    /// Oldest first.
    waiting_large: VecDeque<Waiting>,
    running_large: Vec<Key>,
}

#[derive(Default)]
struct Lane {
    ready: VecDeque<Waiting>,
    running: usize,
}

/// A queued key, and when it was queued.
type Waiting = (Key, Instant);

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
        self.make_ready(&mut self.inner.lock(), key, VecDeque::push_back);
    }

    /// Waits for the next key. There must be only one caller, which calls [`Queue::done`] with each
    /// key.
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

    /// Whether the workload holds a slot for large specs, after a [`Requeue::AsLarge`].
    pub fn runs_as_large(&self, key: &Key) -> bool {
        self.inner.lock().running_large.contains(key)
    }

    pub fn done(&self, key: Key, next: Requeue) {
        let mut inner = self.inner.lock();
        inner.running_large.retain(|running| *running != key);
        if let Some(lane) = inner.lanes.get_mut(&*key.namespace) {
            lane.running = lane.running.saturating_sub(1);
            if lane.running == 0 && lane.ready.is_empty() {
                inner.lanes.remove(&*key.namespace);
            }
        }
        match (inner.states.remove(&key), next) {
            (_, Requeue::First) => self.make_ready(&mut inner, &key, VecDeque::push_front),
            (_, Requeue::AsLarge) => {
                self.metrics.queued(key.kind);
                inner.states.insert(key.clone(), State::Ready);
                inner.waiting_large.push_back((key, Instant::now()));
            }
            (Some(State::Running { woken: true }), _) => {
                self.make_ready(&mut inner, &key, VecDeque::push_back)
            }
            (_, Requeue::At(due)) => {
                inner.timers.insert((due, key.clone()));
                inner.states.insert(key, State::Sleeping(due));
            }
            (_, Requeue::OnChange) => {}
        }
        inner.admit_large();
        self.changed.notify_one();
    }

    /// A ready key, or else when the next timer is due.
    fn pop(&self) -> Result<Key, Option<Instant>> {
        let mut inner = self.inner.lock();
        while let Some((_, key)) =
            inner.timers.first().filter(|(due, _)| *due <= Instant::now()).cloned()
        {
            self.make_ready(&mut inner, &key, VecDeque::push_back);
        }
        let Some((key, since)) = inner.take_turn() else {
            return Err(inner.timers.first().map(|(due, _)| *due));
        };
        inner.states.insert(key.clone(), State::Running { woken: false });
        self.metrics.dequeued(key.kind, since.elapsed());
        Ok(key)
    }

    fn make_ready(&self, inner: &mut Inner, key: &Key, push: fn(&mut VecDeque<Waiting>, Waiting)) {
        match inner.states.get_mut(key) {
            Some(State::Ready) => return,
            Some(State::Running { woken }) => return *woken = true,
            Some(&mut State::Sleeping(due)) => drop(inner.timers.remove(&(due, key.clone()))),
            None => {}
        }
        self.metrics.queued(key.kind);
        inner.states.insert(key.clone(), State::Ready);
        push(
            &mut inner.lanes.entry(key.namespace.to_string()).or_default().ready,
            (key.clone(), Instant::now()),
        );
        self.changed.notify_one();
    }
}

impl Inner {
    /// Moves waiting large workloads into their lanes as slots become free. They wait outside the
    /// lanes so that they do not block small workloads.
    fn admit_large(&mut self) {
        let is_free = |running: &[Key], key: &Key| {
            running.iter().all(|other| other.namespace != key.namespace)
        };
        while self.running_large.len() < LARGE_AT_ONCE
            && let Some(place) =
                self.waiting_large.iter().position(|(key, _)| is_free(&self.running_large, key))
            && let Some((key, since)) = self.waiting_large.remove(place)
        {
            self.running_large.push(key.clone());
            self.lanes.entry(key.namespace.to_string()).or_default().ready.push_front((key, since));
        }
    }

    fn take_turn(&mut self) -> Option<Waiting> {
        let later =
            self.lanes.range::<str, _>((Bound::Excluded(&*self.last_served), Bound::Unbounded));
        let is_open = |lane: &Lane| !lane.ready.is_empty() && lane.running < RUNNING_PER_NAMESPACE;
        self.last_served = later.chain(&self.lanes).find(|(_, lane)| is_open(lane))?.0.clone();
        let lane = self.lanes.get_mut(&self.last_served)?;
        lane.running += 1;
        lane.ready.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use model::kind::Kind;

    use super::*;

    fn key(name: &str) -> Key {
        Key::new(Kind::RAY_CLUSTER, "ns", name)
    }

    #[test]
    fn a_wake_during_a_reconcile_requeues_once_behind_the_others() {
        let queue = Queue::new(Arc::default());
        ["a", "b", "a"].iter().for_each(|name| queue.wake(&key(name)));
        assert_eq!(queue.pop(), Ok(key("a")));
        ["a", "a"].iter().for_each(|name| queue.wake(&key(name)));
        queue.done(key("a"), Requeue::OnChange);
        assert_eq!(
            [queue.pop(), queue.pop(), queue.pop()],
            [Ok(key("b")), Ok(key("a")), Err(None)]
        );

        queue.wake(&key("c"));
        queue.done(key("a"), Requeue::First);
        assert_eq!([queue.pop(), queue.pop()], [Ok(key("a")), Ok(key("c"))]);
    }

    #[test]
    fn a_timer_fires_when_due_and_an_earlier_wake_cancels_it() {
        let queue = Queue::new(Arc::default());
        let later = Instant::now() + Duration::from_secs(3600);
        queue.done(key("late"), Requeue::At(later));
        queue.done(key("due"), Requeue::At(Instant::now()));
        assert_eq!([queue.pop(), queue.pop()], [Ok(key("due")), Err(Some(later))]);
        queue.wake(&key("late"));
        assert_eq!([queue.pop(), queue.pop()], [Ok(key("late")), Err(None)]);
    }

    #[test]
    fn large_reconciles_take_turns_and_hold_up_neither_small_ones_nor_neighbours() {
        let queue = Queue::new(Arc::default());
        let neighbours =
            ["a", "b", "c"].map(|namespace| Key::new(Kind::RAY_CLUSTER, namespace, "large"));
        [key("first"), key("second")]
            .into_iter()
            .chain(neighbours.clone())
            .for_each(|it| queue.done(it, Requeue::AsLarge));
        ["second", "small"].iter().for_each(|name| queue.wake(&key(name)));
        let running: Vec<_> = std::iter::from_fn(|| queue.pop().ok()).collect();
        let [a, b, c] = neighbours;
        assert_eq!(running, [a.clone(), b, key("first"), key("small")]);
        assert!(queue.runs_as_large(&key("first")) && !queue.runs_as_large(&key("small")));

        queue.done(a, Requeue::OnChange);
        assert_eq!([queue.pop(), queue.pop()], [Ok(c), Err(None)]);
        queue.done(key("first"), Requeue::AsLarge);
        assert_eq!([queue.pop(), queue.pop()], [Ok(key("second")), Err(None)]);
    }

    #[test]
    fn a_namespace_with_a_backlog_gets_its_share_and_no_more() {
        let queue = Queue::new(Arc::default());
        (0..1000).for_each(|number| queue.wake(&key(&number.to_string())));
        let other = Key::new(Kind::RAY_CLUSTER, "other", "small");
        queue.wake(&other);
        let running: Vec<_> = std::iter::from_fn(|| queue.pop().ok()).collect();
        assert_eq!((&running[1], running.len()), (&other, RUNNING_PER_NAMESPACE + 1));

        queue.done(key("0"), Requeue::OnChange);
        assert_eq!(
            [queue.pop(), queue.pop()],
            [Ok(key(&RUNNING_PER_NAMESPACE.to_string())), Err(None)]
        );
    }
}
