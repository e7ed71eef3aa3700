//! Reads the cluster into a bundle. What may not be read is noted, and the rest goes on.

use std::collections::BTreeSet;

use anyhow::Context;
use client::{Api, ApiError, ListQuery};
use workloads::Situation;
use workloads::render::{self, Planned};
use diagnose::QueryResults;
use jiff::Timestamp;
use model::kind::Kind;
use text::projection::project;
use model::redact::redact;
use serde_json::Value;

use super::bundle::Bundle;
use super::{examine, trials};
use crate::cluster::Named;
use crate::inquirer;
use crate::installed::{Installed, OperatorSettings};
use crate::trial::is_among;

const ALWAYS_LISTED: [Kind; 3] = [Kind::POD, Kind::SERVICE, Kind::JOB];
/// Pods of workloads and of their Jobs, whichever operator made them.
const POD_SELECTORS: [&str; 3] = [model::ray::keys::NODE_TYPE, model::training::keys::REPLICA_TYPE, "job-name"];
/// What the slim views read. Pods are most of a bundle, and their specs hold most secrets.
const KEPT_OF_PODS: [&str; 10] = [
    "metadata",
    "status",
    "spec/containers/*/name",
    "spec/containers/*/env/*/name",
    "spec/initContainers/*/name",
    "spec/initContainers/*/restartPolicy",
    "spec/nodeName",
    "spec/restartPolicy",
    "spec/schedulerName",
    "spec/schedulingGates",
];
const KEPT_OF_OTHERS: [&str; 5] = ["metadata", "status", "spec/clusterIP", "spec/ports", "spec/selector"];

pub async fn from(
    api: &Api,
    namespace: Option<String>,
    workload: Option<Named>,
    probed: bool,
) -> anyhow::Result<Bundle> {
    api.ping().await.context("cannot reach the API server")?;
    let mut bundle = Bundle { namespace, workload, probed, ..Bundle::default() };
    let installed = Installed::find(api, bundle.namespace.as_deref()).await;
    let settings = installed.settings(api).await?;
    bundle.gaps.clone_from(&settings.gaps);
    bundle.note_operators(installed);
    list_objects(api, &settings, &mut bundle).await;
    bundle.taken_at = Timestamp::now();

    let whole = examine::snapshot(&bundle);
    let patients = examine::patients(&bundle, &whole);
    trials::run(api, &whole, &patients, &settings, &mut bundle).await;
    let no_results = QueryResults::new();
    let verdicts = patients
        .iter()
        .filter_map(|key| whole.decide(key, Situation::fresh(bundle.taken_at, settings.of(key), &no_results)));
    bundle.recorded = verdicts.flat_map(|verdict| verdict.report.findings).filter(examine::needs_secrets).collect();
    bundle.redact();

    let mut query_results = QueryResults::new();
    inquirer::settle(api, &mut query_results, |query_results| examine::all(&bundle, query_results).queries()).await;
    for (query, result) in query_results {
        let mut result = (*result).clone();
        result.iter_mut().for_each(redact);
        bundle.answers.insert(query.subject(), result);
    }
    Ok(bundle)
}

async fn list_objects(api: &Api, settings: &OperatorSettings, bundle: &mut Bundle) {
    for kind in workloads::served_kinds() {
        list(api, ListQuery { kind, namespace: bundle.namespace.clone(), selector: "" }, &[], bundle).await;
    }
    let namespaces = bundle.objects.values().flatten().filter_map(|it| it["metadata"]["namespace"].as_str());
    let namespaces: BTreeSet<String> = namespaces.map(str::to_owned).collect();
    // One list of everything is cheaper than many small ones.
    let scopes: Vec<_> = if namespaces.len() > 3 { vec![None] } else { namespaces.into_iter().map(Some).collect() };
    list_children(api, &ALWAYS_LISTED, &scopes, &[], bundle).await;
    // Rarer kinds are listed only if a workload has such a child, so that few need the right to.
    let world = examine::snapshot(bundle);
    let wanted: Vec<_> =
        world.workloads().flat_map(|key| render::missing(world.family(key), settings.of(key))).collect();
    let is_rare = |kind: &Kind| !kind.is_workload() && !ALWAYS_LISTED.contains(kind) && *kind != Kind::SECRET;
    let rare = Vec::from_iter(wanted.iter().map(|it| it.child.kind).filter(is_rare).collect::<BTreeSet<_>>());
    list_children(api, &rare, &scopes, &wanted, bundle).await;

    let owners: BTreeSet<String> =
        bundle.objects.values().flatten().map(|it| it["metadata"]["uid"].to_string()).collect();
    let is_related = |pod: &Value| {
        let mut references = pod["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        references.any(|owner| owners.contains(&owner["uid"].to_string()))
    };
    bundle.objects.entry(Kind::POD).or_default().retain(is_related);
}

async fn list_children(api: &Api, kinds: &[Kind], scopes: &[Option<String>], wanted: &[Planned], bundle: &mut Bundle) {
    for namespace in scopes {
        for &kind in kinds {
            for &selector in if kind == Kind::POD { &POD_SELECTORS[..] } else { &[""] } {
                list(api, ListQuery { kind, namespace: namespace.clone(), selector }, wanted, bundle).await;
            }
        }
    }
}

/// Keeps what a workload owns, and what is `wanted` by name: an account or a claim may have no owner.
async fn list(api: &Api, query: ListQuery, wanted: &[Planned], bundle: &mut Bundle) {
    let kind = query.kind;
    let keep = if kind == Kind::POD { &KEPT_OF_PODS[..] } else { &KEPT_OF_OTHERS };
    let keep: Vec<String> = keep.iter().map(|&path| path.to_owned()).collect();
    let read = |json: &str| {
        let mut object = parse(json)?;
        if kind.is_workload() {
            return Ok(Some(object));
        }
        object["metadata"]["managedFields"].take();
        let mut owners = object["metadata"]["ownerReferences"].as_array().into_iter().flatten();
        let kind_of = |owner: &Value| Kind::of(owner["apiVersion"].as_str()?, owner["kind"].as_str()?);
        let is_wanted = is_among(wanted, kind.name(), object["metadata"]["name"].as_str().unwrap_or_default());
        Ok((is_wanted || owners.any(|owner| kind_of(owner).is_some())).then(|| project(object, &keep)))
    };
    match api.list_at(&query.path(), read).await {
        Ok((objects, _)) => bundle.objects.entry(kind).or_default().extend(objects),
        Err(error) if error.is_not_found() => bundle.unserved.push(kind),
        Err(error) => {
            bundle.unlisted.push(kind);
            bundle.gaps.push(error.message);
        }
    }
}

fn parse(json: &str) -> Result<Value, ApiError> {
    serde_json::from_str(json).map_err(|error| ApiError::unanswered(error.to_string()))
}
