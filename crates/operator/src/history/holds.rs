//! Keeps a workload's reconciles from deleting what the history has yet to save, up to a deadline.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Weak};
use std::time::Duration;

use model::kind::Key;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::queue::Queue;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Awaited {
    /// Holds every deletion.
    Logs,
    /// Holds only the deletion of the workload itself, as by its TTL.
    Record,
}

impl Awaited {
    fn patience(self) -> Duration {
        Duration::from_secs(if self == Awaited::Logs { 3 } else { 10 })
    }
}

/// Until when deletions wait. The end of a hold also requeues the workload.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub children: Option<Instant>,
    pub workload: Option<Instant>,
    /// When to reconcile even if no deletion waits.
    pub retry_at: Option<Instant>,
}

impl Held {
    pub(super) fn until(time: Instant) -> Held {
        Held { children: Some(time), workload: Some(time), retry_at: Some(time) }
    }
}

pub struct Holds {
    queue: Arc<Queue>,
    active: Mutex<HashMap<(Key, Awaited), Weak<Hold>>>,
}

/// Lasts until its last clone is dropped. Further work joins a hold and does not extend it.
pub struct Hold {
    holds: Arc<Holds>,
    key: (Key, Awaited),
    deadline: Instant,
    waiting: Mutex<BTreeSet<Key>>,
}

impl Holds {
    pub fn new(queue: Arc<Queue>) -> Holds {
        Holds { queue, active: Mutex::default() }
    }

    pub fn begin(self: &Arc<Self>, root: &Key, awaited: Awaited) -> Arc<Hold> {
        self.find(root, awaited).unwrap_or_else(|| {
            let (key, deadline) = ((root.clone(), awaited), Instant::now() + awaited.patience());
            let hold =
                Hold { holds: self.clone(), key: key.clone(), deadline, waiting: Mutex::default() };
            let hold = Arc::new(hold);
            self.active.lock().insert(key, Arc::downgrade(&hold));
            hold
        })
    }

    pub fn on(&self, root: &Key, reconciled: &Key) -> Held {
        let [logs, record] = [Awaited::Logs, Awaited::Record].map(|awaited| {
            let hold = self.find(root, awaited)?;
            hold.waiting.lock().insert(reconciled.clone());
            Some(hold.deadline)
        });
        Held { children: logs, workload: logs.max(record), retry_at: None }
    }

    fn find(&self, root: &Key, awaited: Awaited) -> Option<Arc<Hold>> {
        let hold = self.active.lock().get(&(root.clone(), awaited)).and_then(Weak::upgrade);
        hold.filter(|hold| Instant::now() < hold.deadline)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut active = self.holds.active.lock();
        if active.get(&self.key).is_some_and(|current| current.strong_count() == 0) {
            active.remove(&self.key);
        }
        self.waiting.lock().iter().for_each(|workload| self.holds.queue.wake(workload));
    }
}
