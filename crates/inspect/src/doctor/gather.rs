//! Reads the cluster into a bundle. Anything that cannot be read is noted as a gap and skipped.

use std::sync::Arc;

use anyhow::Context;
use client::Api;
use diagnose::QueryResults;
use futures::future::OptionFuture;
use jiff::Timestamp;
use model::view::Pod;
use workloads::Situation;

use super::bundle::Bundle;
use super::dry_runs;
use super::examine::Examiner;
use super::listing::{self, Listed};
use super::redact::redact;
use super::workload::needs_secrets;
use crate::installed::{FlagParser, Installed};
use crate::{WorkloadRef, queries};

pub async fn gather(
    api: &Api,
    parser: &dyn FlagParser,
    namespace: Option<String>,
    workload: Option<WorkloadRef>,
    probed: bool,
) -> anyhow::Result<Bundle> {
    api.ping().await.context("cannot reach the API server")?;
    let workload = OptionFuture::from(workload.as_ref().map(|it| it.resolve(api))).await;
    let mut bundle = Bundle { namespace, workload, probed, ..Bundle::default() };
    let installed = Installed::find(api, parser, bundle.namespace.as_deref()).await;
    let settings = installed.settings(api, parser).await?;
    bundle.gaps.clone_from(&settings.gaps);
    bundle.note_operators(installed);
    let Listed { whole, incomplete } = listing::list(api, &settings, &mut bundle).await;
    bundle.taken_at = Timestamp::now();

    let in_scope = bundle.in_scope(&whole);
    list_nodes(api, in_scope.iter().flat_map(|key| whole.pods(key)), &mut bundle).await;
    let incomplete = Vec::from_iter(in_scope.iter().filter(|it| incomplete.contains(it)).cloned());
    dry_runs::run(api, &whole, &incomplete, &settings, &mut bundle).await;
    let no_results = QueryResults::new();
    let decisions = in_scope.iter().filter_map(|key| {
        whole.decide(key, Situation::fresh(bundle.taken_at, settings.of(key), &no_results))
    });
    bundle.recorded =
        decisions.flat_map(|decision| decision.report.findings).filter(needs_secrets).collect();
    if probed {
        super::probe::take_stacks(api, &whole, &in_scope, &settings, &mut bundle).await;
    }
    bundle.mask_messages();

    // The same settings that a later examination of the bundle will have.
    let (mut query_results, settings) = (QueryResults::new(), bundle.settings(parser));
    let examiner = Examiner::new(&bundle, &settings);
    for stage in Examiner::STAGES {
        queries::settle(api, &mut query_results, |known| stage(&examiner, known).queries()).await;
    }
    for (query, result) in query_results {
        let mut result = (*result).clone();
        result.iter_mut().for_each(redact);
        bundle.answers.insert(query.subject(), result);
    }
    Ok(bundle)
}

/// A pod on a lost node is not ready, so healthy workloads need no nodes.
async fn list_nodes(api: &Api, pods: impl Iterator<Item = Arc<Pod>>, bundle: &mut Bundle) {
    let unready: Vec<_> = pods.filter(|pod| !pod.is_ready() && !pod.phase.is_terminal()).collect();
    if unready.is_empty() {
        return;
    }
    let is_explained_by_nodes = |pod: &Arc<Pod>| {
        pod.marked_unready_at.is_some()
            || pod.unplaced.as_ref().is_some_and(|it| it.verdict.is_some())
    };
    match crate::nodes::list(api).await {
        Ok(nodes) => bundle.nodes = Some(nodes),
        Err(error) if unready.iter().any(is_explained_by_nodes) => bundle.gaps.push(error.message),
        Err(_) => {}
    }
}
