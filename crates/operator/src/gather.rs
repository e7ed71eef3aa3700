//! Fetches what the rules ask for, off the reconcile path and at a bounded rate.
//!
//! Answers are shared: a thousand workloads that fit no node cost one list of nodes. Each namespace has its own line,
//! and an inquiry that finds no turn in time is answered with an error, so nothing waits for evidence for long.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError, RayClient};
use diagnose::QueryResults;
use futures::future::BoxFuture;
use diagnose::query::{QueryResult, Query, QueryError};
use model::kind::Key;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use crate::metrics::Metrics;
use crate::pool::{Pool, Size};
use crate::queue::Queue;

/// Each turn lasts at least `TURN`: the API server and Ray each get at most 40 inquiries a second, 16 for a namespace.
const TURNS: Size = Size { in_all: 10, in_one_namespace: 4 };
const TURN: Duration = Duration::from_millis(250);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// As many as one namespace can be served within `LONGEST_WAIT`.
const LONGEST_LINE: usize = 160;
/// How long an answer that nobody asks for again outlives its freshness.
const LINGER: Duration = Duration::from_secs(10);

type Inquire = Box<dyn Fn(Query) -> BoxFuture<'static, QueryResult> + Send + Sync>;

pub struct Gatherer {
    run_query: Inquire,
    queue: Arc<Queue>,
    metrics: Arc<Metrics>,
    entries: Mutex<BTreeMap<Query, Entry>>,
    /// Apart, so that dead heads do not delay evidence from the API server.
    api_turns: Pool,
    ray_turns: Pool,
}

#[derive(Default)]
struct Entry {
    answer: Option<Answer>,
    /// Not empty while a fetch is under way.
    waiting: BTreeSet<Key>,
}

#[derive(Clone)]
struct Answer {
    result: Arc<QueryResult>,
    fresh_until: Instant,
    /// If not, `result` only says that there was no turn.
    was_fetched: bool,
}

impl Gatherer {
    pub fn new(api: Api, ray: RayClient, queue: Arc<Queue>, metrics: Arc<Metrics>) -> Arc<Gatherer> {
        let run_query: Inquire = Box::new(move |query| {
            let (api, ray) = (api.clone(), ray.clone());
            Box::pin(async move { api.run_query(&ray, &query).await })
        });
        Gatherer::over(run_query, queue, metrics)
    }

    fn over(run_query: Inquire, queue: Arc<Queue>, metrics: Arc<Metrics>) -> Arc<Gatherer> {
        let (api_turns, ray_turns) = (Pool::new(TURNS), Pool::new(TURNS));
        Arc::new(Gatherer { run_query, queue, metrics, entries: Mutex::default(), api_turns, ray_turns })
    }

    pub fn answers(&self, queries: &BTreeSet<Query>) -> QueryResults {
        let entries = self.entries.lock();
        let answer = |query: &Query| Some((query.clone(), entries.get(query)?.answer.as_ref()?.result.clone()));
        queries.iter().filter_map(answer).collect()
    }

    /// Fetches whatever has no fresh answer, and wakes `workload` with each. Returns when to run it next:
    /// at once if there is an answer that it has not `seen`, or else when one goes stale.
    pub fn pursue(self: &Arc<Self>, workload: &Key, queries: &BTreeSet<Query>, seen: &QueryResults) -> Option<Instant> {
        let now = Instant::now();
        let mut entries = self.entries.lock();
        let next_runs = queries.iter().filter_map(|query| {
            let entry = entries.entry(query.clone()).or_default();
            if let Some(answer) = entry.answer.as_ref().filter(|answer| now < answer.fresh_until) {
                let is_seen = seen.get(query).is_some_and(|seen| Arc::ptr_eq(seen, &answer.result));
                return Some(if is_seen { answer.fresh_until } else { now });
            }
            if entry.waiting.is_empty() {
                let earlier = entry.answer.clone().filter(|answer| answer.was_fetched).map(|answer| answer.result);
                tokio::spawn(self.clone().refresh(query.clone(), line_of(query, workload), earlier));
            }
            entry.waiting.insert(workload.clone());
            None
        });
        next_runs.min()
    }

    async fn refresh(self: Arc<Self>, query: Query, line: String, earlier: Option<Arc<QueryResult>>) {
        let turns = if matches!(query, Query::Ray { .. }) { &self.ray_turns } else { &self.api_turns };
        // Those that have an answer to go on with leave room for those that have none.
        let has_room = turns.backlog(&line) < if earlier.is_some() { LONGEST_LINE / 2 } else { LONGEST_LINE };
        let turn = if has_room { timeout(LONGEST_WAIT, turns.turn(&line)).await.ok() } else { None };
        let rest = sleep(TURN);
        let (result, was_fetched) = match (&turn, earlier) {
            (Some(_), _) => (Arc::new((self.run_query)(query.clone()).await), true),
            (None, Some(earlier)) => (earlier, true),
            (None, None) => {
                (Arc::new(Err(QueryError { code: 0, message: "too much else is asked for".to_owned() })), false)
            }
        };
        self.metrics.evidence_shed.inc_by(turn.is_none().into());
        let fresh_until = Instant::now() + freshness(&query, &result);
        let answered = Entry { answer: Some(Answer { result, fresh_until, was_fetched }), waiting: BTreeSet::new() };
        let asked = self.entries.lock().insert(query.clone(), answered);
        asked.into_iter().flat_map(|entry| entry.waiting).for_each(|workload| self.queue.wake(&workload));
        rest.await;
        drop(turn);

        sleep_until(fresh_until + LINGER).await;
        let mut entries = self.entries.lock();
        let is_forgotten = |entry: &Entry| {
            entry.waiting.is_empty() && entry.answer.as_ref().is_some_and(|it| it.fresh_until == fresh_until)
        };
        if entries.get(&query).is_some_and(is_forgotten) {
            entries.remove(&query);
        }
    }
}

/// What all namespaces share, such as the list of nodes, must not wait in the line of whichever asked first.
fn line_of(query: &Query, workload: &Key) -> String {
    match query {
        Query::Api { path, .. } if !path.contains("/namespaces/") => String::new(),
        _ => workload.namespace.clone(),
    }
}

fn freshness(query: &Query, result: &QueryResult) -> Duration {
    match (query, result) {
        // A permission that is withheld on purpose should not fill the audit log.
        (_, Err(unseen)) if unseen.code == 403 => Duration::from_secs(120),
        // Evidence is the first thing to yield to a busy server.
        (_, Err(unseen)) if unseen.code == 429 => ApiError::LONGEST_RETRY_AFTER,
        (Query::Ray { .. }, _) => Duration::from_secs(30),
        _ => Duration::from_secs(10),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use model::kind::Kind;

    use super::*;

    /// The time after which an unanswered inquiry fails.
    const HANG: Duration = Duration::from_secs(5);

    /// Everything in the namespace `slow` hangs.
    fn gatherer() -> Arc<Gatherer> {
        let run_query: Inquire = Box::new(|query| {
            let delay = if query.subject().contains("/slow/") { HANG } else { Duration::ZERO };
            Box::pin(sleep(delay).map(|()| Ok(true.into())))
        });
        Gatherer::over(run_query, Arc::new(Queue::new(Arc::default())), Arc::default())
    }

    fn about_pods(namespace: &str, numbers: std::ops::Range<usize>) -> BTreeSet<Query> {
        numbers.map(|number| Query::api(format!("/api/v1/namespaces/{namespace}/pods/{number}"), &[])).collect()
    }

    fn ask(gatherer: &Arc<Gatherer>, namespace: &str, queries: &BTreeSet<Query>) {
        gatherer.pursue(&Key::new(Kind::RAY_CLUSTER, namespace, "a"), queries, &QueryResults::new());
    }

    fn fetched(gatherer: &Gatherer, queries: &BTreeSet<Query>) -> usize {
        gatherer.answers(queries).values().filter(|result| result.is_ok()).count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_that_fills_its_line_delays_no_other_and_is_answered_in_time() {
        let gatherer = gatherer();
        let (flood, neighbours) = (about_pods("slow", 0..1000), about_pods("other", 0..1));
        let nodes = BTreeSet::from([Query::api("/api/v1/nodes", &[])]);
        ask(&gatherer, "slow", &flood);
        ask(&gatherer, "slow", &nodes);
        ask(&gatherer, "other", &neighbours);
        sleep(TURN).await;
        assert_eq!([&neighbours, &nodes, &flood].map(|it| fetched(&gatherer, it)), [1, 1, 0]);
        assert_eq!(gatherer.api_turns.backlog("slow"), LONGEST_LINE);

        sleep(LONGEST_WAIT + HANG).await;
        assert_eq!((gatherer.answers(&flood).len(), gatherer.api_turns.backlog("slow")), (flood.len(), 0));
        assert_eq!(gatherer.metrics.evidence_shed.get() as usize, flood.len() - fetched(&gatherer, &flood));
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_namespace_keeps_the_answers_that_it_has_and_gets_the_rest() {
        let (gatherer, all) = (gatherer(), about_pods("busy", 0..500));
        let mut counts = Vec::new();
        for _ in 0..90 {
            ask(&gatherer, "busy", &all);
            sleep(Duration::from_secs(1)).await;
            counts.push(fetched(&gatherer, &all));
        }
        assert!(counts.is_sorted() && counts.ends_with(&[all.len()]), "{counts:?}");
    }
}
