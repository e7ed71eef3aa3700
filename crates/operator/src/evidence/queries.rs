//! Runs the queries that the rules ask for, and caches their results.
//!
//! Results are shared, so a thousand workloads that fit no node cost one list of nodes. A query
//! that gets no permit in time is answered with an error, so no workload waits long for evidence.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError, RayClient};
use diagnose::QueryResults;
use diagnose::query::{Query, QueryError, QueryResult};
use futures::future::BoxFuture;
use model::kind::Key;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, sleep_until};

use super::gate::{Gate, LEAST_HOLD, Lane};
use super::repeats::Repeats;
use crate::queue::Queue;

/// As many queries as one namespace can run within the gate's longest wait.
const LONGEST_QUEUE: usize = 160;
/// How long a stale result stays cached if no workload asks for it again.
const LINGER: Duration = Duration::from_secs(10);

type RunQuery = Box<dyn Fn(Query) -> BoxFuture<'static, QueryResult> + Send + Sync>;

pub struct Queries {
    run_query: RunQuery,
    queue: Arc<Queue>,
    gate: Arc<Gate>,
    api_repeats: Repeats,
    ray_repeats: Repeats,
    entries: Mutex<BTreeMap<Query, Entry>>,
}

#[derive(Default)]
struct Entry {
    answer: Option<Answer>,
    /// The workloads to requeue with the result. Non-empty while a fetch is in flight.
    waiting: BTreeSet<Key>,
}

#[derive(Clone)]
struct Answer {
    result: Arc<QueryResult>,
    fresh_until: Instant,
    /// False if the query got no permit, in which case `result` is a placeholder error.
    was_fetched: bool,
}

impl Queries {
    pub fn new(api: Api, ray: RayClient, queue: Arc<Queue>, gate: Arc<Gate>) -> Arc<Queries> {
        let run_query: RunQuery = Box::new(move |query| {
            let (api, ray) = (api.clone(), ray.clone());
            Box::pin(async move { api.run_query(&ray, &query).await })
        });
        Queries::with_runner(run_query, queue, gate)
    }

    fn with_runner(run_query: RunQuery, queue: Arc<Queue>, gate: Arc<Gate>) -> Arc<Queries> {
        let (api_repeats, ray_repeats, entries) = Default::default();
        Arc::new(Queries { run_query, queue, gate, api_repeats, ray_repeats, entries })
    }

    pub fn results(&self, queries: &BTreeSet<Query>) -> QueryResults {
        let entries = self.entries.lock();
        let answer = |query: &Query| {
            Some((query.clone(), entries.get(query)?.answer.as_ref()?.result.clone()))
        };
        queries.iter().filter_map(answer).collect()
    }

    /// Starts each query that has no fresh result, and requeues `workload` as the results arrive.
    /// Returns when to reconcile next: now if a fresh result is not in `seen`, or else when the
    /// first result goes stale.
    pub fn fetch_stale(
        self: &Arc<Self>,
        workload: &Key,
        queries: &BTreeSet<Query>,
        seen: &QueryResults,
    ) -> Option<Instant> {
        let now = Instant::now();
        let mut entries = self.entries.lock();
        let next_runs = queries.iter().filter_map(|query| {
            let entry = entries.entry(query.clone()).or_default();
            if let Some(answer) = entry.answer.as_ref().filter(|answer| now < answer.fresh_until) {
                let is_seen = seen.get(query).is_some_and(|seen| Arc::ptr_eq(seen, &answer.result));
                return Some(if is_seen { answer.fresh_until } else { now });
            }
            if entry.waiting.is_empty() {
                let earlier = entry
                    .answer
                    .clone()
                    .filter(|answer| answer.was_fetched)
                    .map(|answer| answer.result);
                tokio::spawn(self.clone().refresh(
                    query.clone(),
                    tenant_of(query, workload),
                    earlier,
                ));
            }
            entry.waiting.insert(workload.clone());
            None
        });
        next_runs.min()
    }

    async fn refresh(
        self: Arc<Self>,
        query: Query,
        tenant: String,
        earlier: Option<Arc<QueryResult>>,
    ) {
        let (lane, repeats) = match query {
            Query::Ray { .. } => (Lane::RayQueries, &self.ray_repeats),
            _ => (Lane::ApiQueries, &self.api_repeats),
        };
        // A refresh may fill only half the queue, which leaves room for queries with no result yet.
        let longest_queue = if earlier.is_some() { LONGEST_QUEUE / 2 } else { LONGEST_QUEUE };
        let permit = self.gate.enter(lane, &tenant, longest_queue).await;
        let rest = sleep(LEAST_HOLD);
        let is_repeat = earlier.is_some();
        let (result, was_fetched) = match (&permit, earlier) {
            (Some(_), _) => (Arc::new((self.run_query)(query.clone()).await), true),
            (None, Some(earlier)) => (earlier, true),
            (None, None) => (
                Arc::new(Err(QueryError {
                    code: 0,
                    message: "too many other queries are waiting".to_owned(),
                })),
                false,
            ),
        };
        // A passing error is retried in time, since it may be what holds a lost pod back.
        let is_passing = matches!(*result, Err(QueryError { code: 0 | 408 | 429 | 500.., .. }));
        let repeat = (is_repeat && !is_passing).then(|| repeats.add(&tenant));
        let interval = repeat.as_ref().map(|repeat| repeat.interval).unwrap_or_default();
        let fresh_until = Instant::now() + freshness(&query, &result).max(interval);
        let answered = Entry {
            answer: Some(Answer { result, fresh_until, was_fetched }),
            waiting: BTreeSet::new(),
        };
        let asked = self.entries.lock().insert(query.clone(), answered);
        asked
            .into_iter()
            .flat_map(|entry| entry.waiting)
            .for_each(|workload| self.queue.wake(&workload));
        rest.await;
        drop(permit);

        sleep_until(fresh_until).await;
        drop(repeat);
        sleep(LINGER).await;
        let mut entries = self.entries.lock();
        let is_forgotten = |entry: &Entry| {
            entry.waiting.is_empty()
                && entry.answer.as_ref().is_some_and(|it| it.fresh_until == fresh_until)
        };
        if entries.get(&query).is_some_and(is_forgotten) {
            entries.remove(&query);
        }
    }
}

/// The gate queue that a query waits in. Cluster-wide queries, such as the list of nodes, have
/// their own, so that they do not wait behind the namespace that happened to ask first.
fn tenant_of(query: &Query, workload: &Key) -> String {
    match query {
        Query::Api { path, .. } if !path.contains("/namespaces/") => String::new(),
        _ => workload.namespace.to_string(),
    }
}

fn freshness(query: &Query, result: &QueryResult) -> Duration {
    match (query, result) {
        // Retry slowly, so that a deliberately withheld permission does not fill the audit log.
        (_, Err(error)) if error.code == 403 => Duration::from_secs(120),
        // Queries are optional, so wait the longest `Retry-After` when the API server throttles.
        (_, Err(error)) if error.code == 429 => ApiError::LONGEST_RETRY_AFTER,
        (Query::Ray { .. }, _) => Duration::from_secs(30),
        _ => Duration::from_secs(10),
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use model::kind::Kind;

    use super::*;
    use crate::evidence::gate::LONGEST_WAIT;

    /// The time after which a hanging query returns.
    const HANG: Duration = Duration::from_secs(5);

    /// Everything in the namespace `slow` hangs.
    fn fetcher() -> Arc<Queries> {
        let run_query: RunQuery = Box::new(|query| {
            let delay = if query.subject().contains("/slow/") { HANG } else { Duration::ZERO };
            Box::pin(sleep(delay).map(|()| Ok(true.into())))
        });
        Queries::with_runner(
            run_query,
            Arc::new(Queue::new(Arc::default())),
            Gate::new(Arc::default()),
        )
    }

    fn about_pods(namespace: &str, numbers: std::ops::Range<usize>) -> BTreeSet<Query> {
        numbers
            .map(|number| Query::api(format!("/api/v1/namespaces/{namespace}/pods/{number}"), &[]))
            .collect()
    }

    fn ask(fetcher: &Arc<Queries>, namespace: &str, queries: &BTreeSet<Query>) {
        fetcher.fetch_stale(
            &Key::new(Kind::RAY_CLUSTER, namespace, "a"),
            queries,
            &QueryResults::new(),
        );
    }

    fn fetched(fetcher: &Queries, queries: &BTreeSet<Query>) -> usize {
        fetcher.results(queries).values().filter(|result| result.is_ok()).count()
    }

    #[tokio::test(start_paused = true)]
    async fn a_namespace_that_fills_its_queue_delays_no_other_and_is_answered_in_time() {
        let fetcher = fetcher();
        let (flood, neighbours) = (about_pods("slow", 0..1000), about_pods("other", 0..1));
        let nodes = BTreeSet::from([Query::api("/api/v1/nodes", &[])]);
        ask(&fetcher, "slow", &flood);
        ask(&fetcher, "slow", &nodes);
        ask(&fetcher, "other", &neighbours);
        sleep(LEAST_HOLD).await;
        assert_eq!([&neighbours, &nodes, &flood].map(|it| fetched(&fetcher, it)), [1, 1, 0]);
        assert_eq!(fetcher.gate.backlog(Lane::ApiQueries, "slow"), LONGEST_QUEUE);

        sleep(LONGEST_WAIT + HANG).await;
        assert_eq!(
            (fetcher.results(&flood).len(), fetcher.gate.backlog(Lane::ApiQueries, "slow")),
            (flood.len(), 0)
        );
        assert_eq!(
            fetcher.gate.metrics.evidence_shed.get() as usize,
            flood.len() - fetched(&fetcher, &flood)
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_busy_namespace_keeps_the_answers_that_it_has_and_gets_the_rest() {
        let (fetcher, all) = (fetcher(), about_pods("busy", 0..500));
        let mut counts = Vec::new();
        for _ in 0..90 {
            ask(&fetcher, "busy", &all);
            sleep(Duration::from_secs(1)).await;
            counts.push(fetched(&fetcher, &all));
        }
        assert!(counts.is_sorted() && counts.ends_with(&[all.len()]), "{counts:?}");
    }

    #[tokio::test(start_paused = true)]
    async fn many_stuck_workloads_are_asked_about_less_often_but_not_a_neighbour_or_an_error() {
        let runs = Arc::new(Mutex::new(Vec::new()));
        let noted = runs.clone();
        let run_query: RunQuery = Box::new(move |query| {
            let is_lost = query.subject().ends_with("/pods/500");
            noted.lock().push(query);
            let error = QueryError { code: 503, message: String::new() };
            Box::pin(async move { if is_lost { Err(error) } else { Ok(true.into()) } })
        });
        let (queue, gate) = (Arc::new(Queue::new(Arc::default())), Gate::new(Arc::default()));
        let fetcher = Queries::with_runner(run_query, queue, gate);
        let (many, one) = (about_pods("busy", 0..500), about_pods("other", 0..1));
        let failing = about_pods("busy", 500..501);
        let keep_asking = async |seconds| {
            for _ in 0..seconds / 2 {
                ask(&fetcher, "busy", &many);
                ask(&fetcher, "other", &one);
                ask(&fetcher, "busy", &failing);
                sleep(Duration::from_secs(2)).await;
            }
        };
        keep_asking(200).await;
        runs.lock().clear();
        keep_asking(100).await;
        let count = |of: &BTreeSet<Query>| runs.lock().iter().filter(|it| of.contains(it)).count();
        let counts = [&many, &one, &failing].map(count);
        assert!(matches!(counts, [900..=1100, 8..=10, 8..=10]), "{counts:?}");
    }
}
