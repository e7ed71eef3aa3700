//! Fetches what the rules ask for, off the reconcile path and at a bounded rate.
//!
//! Answers are shared: a thousand workloads that fit no node cost one list of nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use diagnose::Clues;
use model::clue::{Clue, Inquiry};
use model::kind::Key;
use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until};

use crate::Operator;

/// Each turn lasts at least `TURN`, so the API server and Ray each get at most 20 inquiries a second.
const AT_ONCE: usize = 4;
const TURN: Duration = Duration::from_millis(200);
/// How long an answer that nobody asks for again outlives its freshness.
const LINGER: Duration = Duration::from_secs(10);

pub struct Gatherer {
    entries: Mutex<BTreeMap<Inquiry, Entry>>,
    /// Apart, so that dead heads do not delay evidence from the API server.
    api_turns: Semaphore,
    ray_turns: Semaphore,
}

#[derive(Default)]
struct Entry {
    /// With the time until which it is fresh.
    answer: Option<(Arc<Clue>, Instant)>,
    /// Not empty while a fetch is under way.
    waiting: BTreeSet<Key>,
}

impl Default for Gatherer {
    fn default() -> Gatherer {
        Gatherer { entries: Mutex::default(), api_turns: Semaphore::new(AT_ONCE), ray_turns: Semaphore::new(AT_ONCE) }
    }
}

impl Gatherer {
    pub fn answers(&self, inquiries: &BTreeSet<Inquiry>) -> Clues {
        let entries = self.entries.lock();
        let answer = |inquiry: &Inquiry| Some((inquiry.clone(), entries.get(inquiry)?.answer.as_ref()?.0.clone()));
        inquiries.iter().filter_map(answer).collect()
    }
}

/// Fetches whatever has no fresh answer, and wakes `workload` with each. Returns when to run it next:
/// at once if there is an answer that it has not `seen`, or else when one goes stale.
pub fn pursue(
    operator: &Arc<Operator>,
    workload: &Key,
    inquiries: &BTreeSet<Inquiry>,
    seen: &Clues,
) -> Option<Instant> {
    let now = Instant::now();
    let mut entries = operator.gatherer.entries.lock();
    let next_runs = inquiries.iter().filter_map(|inquiry| {
        let entry = entries.entry(inquiry.clone()).or_default();
        if let Some((clue, fresh_until)) = entry.answer.as_ref().filter(|(_, fresh_until)| now < *fresh_until) {
            let is_seen = seen.get(inquiry).is_some_and(|seen| Arc::ptr_eq(seen, clue));
            return Some(if is_seen { *fresh_until } else { now });
        }
        if entry.waiting.is_empty() {
            tokio::spawn(fetch(operator.clone(), inquiry.clone()));
        }
        entry.waiting.insert(workload.clone());
        None
    });
    next_runs.min()
}

async fn fetch(operator: Arc<Operator>, inquiry: Inquiry) {
    let Gatherer { entries, api_turns, ray_turns } = &operator.gatherer;
    let turn = if matches!(inquiry, Inquiry::Ray { .. }) { ray_turns } else { api_turns }.acquire().await;
    let rest = sleep(TURN);
    let clue = operator.api.inquire(&operator.ray, &inquiry).await;
    let fresh_until = Instant::now() + freshness(&inquiry, &clue);
    let answered = Entry { answer: Some((Arc::new(clue), fresh_until)), waiting: BTreeSet::new() };
    let asked = entries.lock().insert(inquiry.clone(), answered);
    asked.into_iter().flat_map(|entry| entry.waiting).for_each(|workload| operator.queue.wake(&workload));
    rest.await;
    drop(turn);

    sleep_until(fresh_until + LINGER).await;
    let mut entries = entries.lock();
    let is_forgotten =
        |entry: &Entry| entry.waiting.is_empty() && entry.answer.as_ref().is_some_and(|it| it.1 == fresh_until);
    if entries.get(&inquiry).is_some_and(is_forgotten) {
        entries.remove(&inquiry);
    }
}

fn freshness(inquiry: &Inquiry, clue: &Clue) -> Duration {
    Duration::from_secs(match (inquiry, clue) {
        // A permission that is withheld on purpose should not fill the audit log.
        (_, Err(unseen)) if unseen.code == 403 => 120,
        (Inquiry::Ray { .. }, _) => 30,
        _ => 10,
    })
}
