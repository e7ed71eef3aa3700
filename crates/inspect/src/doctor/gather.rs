//! Reads the cluster into a bundle. Anything that cannot be read is noted as a gap and skipped.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Context;
use client::{Api, ListQuery};
use diagnose::QueryResults;
use futures::future::OptionFuture;
use jiff::Timestamp;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::view::Pod;
use serde::Deserialize;
use serde_json::Value;
use text::projection::project_text;
use workloads::Situation;
use workloads::render::{self, Planned};

use super::bundle::Bundle;
use super::dry_runs;
use super::examine::Examiner;
use super::redact::redact;
use super::workload::needs_secrets;
use crate::WorkloadRef;
use crate::dry_run::is_among;
use crate::installed::{FlagParser, Installed, OperatorSettings};
use crate::live::pod_selectors;
use crate::queries;

const ALWAYS_LISTED: [Kind; 3] = [Kind::SERVICE, Kind::JOB, Kind::POD];
/// Leaves out `managedFields`, which is most of a child's text.
const KEPT_METADATA: [&str; 12] = [
    "metadata/annotations",
    "metadata/creationTimestamp",
    "metadata/deletionGracePeriodSeconds",
    "metadata/deletionTimestamp",
    "metadata/finalizers",
    "metadata/generation",
    "metadata/labels",
    "metadata/name",
    "metadata/namespace",
    "metadata/ownerReferences",
    "metadata/resourceVersion",
    "metadata/uid",
];
/// The pod fields that the slim views read. The rest is dropped, because pods make up most of a
/// bundle and their specs hold most of the secrets.
const KEPT_OF_PODS: [&str; 11] = [
    "status",
    "spec/containers/*/name",
    "spec/containers/*/env/*/name",
    "spec/initContainers/*/name",
    "spec/initContainers/*/restartPolicy",
    "spec/nodeName",
    "spec/restartPolicy",
    "spec/schedulerName",
    "spec/schedulingGates",
    "spec/tolerations",
    "spec/volumes/*/persistentVolumeClaim",
];
const KEPT_OF_OTHERS: [&str; 8] = [
    "status",
    "data/runtime",
    "spec/clusterIP",
    "spec/completions",
    "spec/parallelism",
    "spec/ports",
    "spec/selector",
    "spec/suspend",
];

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
    let incomplete = list_objects(api, &settings, &mut bundle).await;
    bundle.taken_at = Timestamp::now();

    let whole = bundle.snapshot();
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
    bundle.redact();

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

/// Returns the workloads that may lack a child.
async fn list_objects(
    api: &Api,
    settings: &OperatorSettings,
    bundle: &mut Bundle,
) -> BTreeSet<Key> {
    let (templates, kinds): (Vec<_>, Vec<_>) = workloads::kinds().partition(|it| it.is_template());
    for kind in kinds {
        list(api, ListQuery::new(kind, bundle.namespace.as_deref(), ""), &[], bundle).await;
    }
    let namespaces: BTreeSet<String> =
        bundle.objects.values().flatten().map(|it| meta_of(it).namespace).collect();
    // One list of everything is cheaper than many small ones.
    let scopes: Vec<_> =
        if namespaces.len() > 3 { vec![None] } else { namespaces.into_iter().map(Some).collect() };
    let snapshot = bundle.snapshot();
    for kind in templates {
        let template = |key: &Key| workloads::of(key.kind)?.selected(&*snapshot.workload(key)?);
        if snapshot.workloads().iter().filter_map(template).any(|key| key.kind == kind) {
            list(api, ListQuery::new(kind, bundle.namespace.as_deref(), ""), &[], bundle).await;
        }
    }
    // The Jobs decide which pods are listed.
    for kind in ALWAYS_LISTED {
        list_children(api, &[kind], &scopes, &[], bundle).await;
    }
    // List other kinds only if a workload should have such a child, so that most users need no
    // permission for them.
    let snapshot = bundle.snapshot();
    let (mut incomplete, mut wanted) = (BTreeSet::new(), Vec::new());
    for key in snapshot.workloads() {
        let missing = render::missing(snapshot.subtree(&key), settings.of(&key));
        incomplete.extend((!missing.is_empty()).then_some(key));
        wanted.extend(missing);
    }
    let is_rare =
        |kind: &Kind| !kind.is_workload() && !ALWAYS_LISTED.contains(kind) && *kind != Kind::SECRET;
    let rare = Vec::from_iter(
        wanted.iter().map(|it| it.child.kind).filter(is_rare).collect::<BTreeSet<_>>(),
    );
    list_children(api, &rare, &scopes, &wanted, bundle).await;

    let owners: BTreeSet<String> =
        bundle.objects.values().flatten().map(|object| meta_of(object).uid).collect();
    let is_related =
        |pod: &Value| meta_of(pod).controller.is_some_and(|owner| owners.contains(&owner.uid));
    bundle.objects.entry(Kind::POD).or_default().retain(is_related);
    incomplete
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

async fn list_children(
    api: &Api,
    kinds: &[Kind],
    scopes: &[Option<String>],
    wanted: &[Planned],
    bundle: &mut Bundle,
) {
    // For each selector the server reads all pods.
    let present = bundle.objects.iter().filter(|(_, all)| !all.is_empty()).map(|(kind, _)| *kind);
    let of_pods = Vec::from_iter(pod_selectors(&Vec::from_iter(present)));
    for namespace in scopes {
        for &kind in kinds {
            for &selector in if kind == Kind::POD { &of_pods[..] } else { &[""] } {
                list(api, ListQuery::new(kind, namespace.as_deref(), selector), wanted, bundle)
                    .await;
            }
        }
    }
}

/// Keeps workloads, objects with a known controller, and objects that `wanted` names: a
/// ServiceAccount or a PersistentVolumeClaim may have no owner.
async fn list(api: &Api, query: ListQuery, wanted: &[Planned], bundle: &mut Bundle) {
    let kind = query.kind;
    let keep = if kind == Kind::POD { &KEPT_OF_PODS[..] } else { &KEPT_OF_OTHERS };
    let keep = [keep, &KEPT_METADATA].concat();
    let read = |json: &str| {
        if kind.is_workload() {
            return serde_json::from_str(json).map(Some);
        }
        let object = project_text(json.as_bytes(), &keep)?;
        let meta = meta_of(&object);
        let is_kept =
            is_among(wanted, kind.name(), &meta.name) || workloads::controller_of(&meta).is_some();
        Ok(is_kept.then_some(object))
    };
    match api.list(&query, read).await {
        Ok((objects, _)) => bundle.objects.entry(kind).or_default().extend(objects),
        Err(error) if error.is_not_found() => bundle.unserved.push(kind),
        Err(error) => {
            bundle.unlisted.push(kind);
            bundle.gaps.push(error.message);
        }
    }
}

fn meta_of(object: &Value) -> Meta {
    Meta::deserialize(&object["metadata"]).unwrap_or_default()
}
