//! The updates that wait to be stored, with a queue and a writer for each namespace.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use model::kind::Key;
use model::run::{RunResult, SavedLog};
use tokio::task::JoinHandle;
use workloads::runs::Update;

use super::holds::{Awaited, Hold};
use super::{History, State};

const LONGEST_QUEUE: usize = 1000;
const MOST_UPDATES: usize = 4000;
/// Logs are most of an update's memory, so a longer queue takes updates without them.
const LONGEST_QUEUE_WITH_LOGS: usize = 128;
const IDLE_POLL: Duration = Duration::from_millis(20);

pub struct Pending {
    pub update: Update,
    pub logs: Option<JoinHandle<Vec<SavedLog>>>,
    _hold: Option<Arc<Hold>>,
}

/// A namespace has a queue for as long as its writer runs.
#[derive(Default)]
pub struct Backlog(HashMap<String, VecDeque<Pending>>);

fn is_success(update: &Update) -> bool {
    update.ending.as_ref().is_some_and(|ending| ending.result == RunResult::Succeeded)
}

impl Backlog {
    /// Drops an update if a limit is exceeded: from the longest queue, the oldest success first.
    fn shed(&mut self) -> Option<Pending> {
        let total: usize = self.0.values().map(VecDeque::len).sum();
        let longest = self.0.values_mut().max_by_key(|queue| queue.len())?;
        if longest.len() <= LONGEST_QUEUE && total <= MOST_UPDATES {
            return None;
        }
        let oldest_success = longest.iter().position(|pending| is_success(&pending.update));
        longest.remove(oldest_success.unwrap_or(0))
    }

    fn next(&mut self, namespace: &str) -> Option<Pending> {
        let next = self.0.get_mut(namespace)?.pop_front();
        if next.is_none() {
            self.0.remove(namespace);
        }
        next
    }
}

impl History {
    pub(super) fn submit(self: &Arc<Self>, root: &Key, mut update: Update) {
        let is_unavailable = *self.state.borrow() == State::Unavailable;
        if is_unavailable && self.options.bucket.is_none() {
            return;
        }
        let (namespace, mut backlog) = (update.key.namespace.to_string(), self.backlog.lock());
        let waiting = backlog.0.get(&namespace).map(VecDeque::len);
        let room = LONGEST_QUEUE_WITH_LOGS / if is_success(&update) { 4 } else { 1 };
        let requests = std::mem::take(&mut update.logs);
        let logs = match waiting.unwrap_or_default() < room {
            _ if requests.is_empty() || !self.options.saves_logs => None,
            true => Some(self.capture(&update, requests, self.holds.begin(root, Awaited::Logs))),
            false => {
                self.note_failure("logs", &namespace, &"too many records are waiting");
                None
            }
        };
        if logs.is_none() && update.attempt.is_none() && update.ending.is_none() {
            return;
        }
        let _hold = update.ending.as_ref().map(|_| self.holds.begin(root, Awaited::Record));
        backlog.0.entry(namespace.clone()).or_default().push_back(Pending { update, logs, _hold });
        if let Some(dropped) = backlog.shed() {
            self.note_failure(
                "backlog",
                &dropped.update.key.namespace,
                &"too many records are waiting",
            );
        }
        if waiting.is_none() {
            tokio::spawn(self.clone().write_all(namespace));
        }
    }

    async fn write_all(self: Arc<Self>, namespace: String) {
        let next = || self.backlog.lock().next(&namespace);
        while let Some(mut pending) = next() {
            let logs = match pending.logs.take() {
                Some(capture) => capture.await.unwrap_or_default(),
                None => Vec::new(),
            };
            self.store(&pending.update, &logs).await;
        }
    }

    pub async fn wait_until_idle(&self) {
        while !self.backlog.lock().0.is_empty() {
            tokio::time::sleep(IDLE_POLL).await;
        }
    }
}
