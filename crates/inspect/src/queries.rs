//! Runs the rules' queries for a command, which must wait for the results instead of requeueing.

use std::collections::BTreeSet;
use std::sync::Arc;

use client::{Api, RayClient};
use diagnose::QueryResults;
use diagnose::query::Query;
use futures::StreamExt;

pub const AT_ONCE: usize = 8;
/// A result can lead to another query. This is longer than any such chain.
const ROUNDS: usize = 6;

/// Runs `rules` until they ask for nothing that `query_results` lacks.
pub async fn settle(
    api: &Api,
    query_results: &mut QueryResults,
    rules: impl Fn(&QueryResults) -> BTreeSet<Query>,
) {
    let ray = &RayClient::via_api_proxy(api.clone());
    for _ in 0..ROUNDS {
        let open: Vec<Query> = rules(query_results)
            .into_iter()
            .filter(|query| !query_results.contains_key(query))
            .collect();
        if open.is_empty() {
            break;
        }
        let answer = |query: Query| async move {
            let result = api.run_query(ray, &query).await;
            (query, Arc::new(result))
        };
        query_results.extend(
            futures::stream::iter(open)
                .map(answer)
                .buffer_unordered(AT_ONCE)
                .collect::<Vec<_>>()
                .await,
        );
    }
}
