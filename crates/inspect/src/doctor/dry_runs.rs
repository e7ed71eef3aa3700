//! Dry-runs the creation of missing children, to find refusals that no status or Event records.

use client::Api;
use diagnose::installation::{Operator, Product};
use futures::StreamExt;
use model::kind::{Key, Kind};
use serde_json::{Value, json};
use workloads::render::{self, Planned};
use workloads::{Objects, Snapshot};

use super::bundle::{Bundle, DryRun};
use crate::dry_run::{self, Outcome};
use crate::installed::OperatorSettings;
use crate::queries::AT_ONCE;

pub async fn run(
    api: &Api,
    snapshot: &Snapshot,
    workloads: &[Key],
    settings: &OperatorSettings,
    bundle: &mut Bundle,
) {
    let own_name = api.own_name().await.map_or("you".to_owned(), |name| format!("you ({name})"));
    let dry_runs = workloads.iter().filter_map(|key| {
        let mut missing = render::missing(snapshot.subtree(key), settings.of(key));
        // Skip kinds that were not listed, since those children may exist. Also skip the children
        // of an existing child workload, which gets its own dry run.
        missing.retain(|it| {
            let was_listed =
                it.child.kind != Kind::SECRET && !bundle.unlisted.contains(&it.child.kind);
            let holder = snapshot.find(&Key::new(it.child.kind, &key.namespace, &it.child.name));
            let is_provided =
                dry_run::is_found_by_name(it.child.kind) && matches!(holder, Ok(Some(_)));
            was_listed
                && !is_provided
                && (it.parent == *key || snapshot.workload(&it.parent).is_none())
        });
        let serves = |it: &&Operator| it.serves(key.kind) && it.watches(&key.namespace);
        (!missing.is_empty()).then(|| {
            try_children(api, key, missing, bundle.operators.iter().find(serves), &own_name)
        })
    });
    let results: Vec<_> = futures::stream::iter(dry_runs).buffered(AT_ONCE).collect().await;
    for (dry_run, gaps) in results {
        bundle.dry_runs.push(dry_run);
        bundle.gaps.extend(gaps);
    }
}

/// Dry-runs as the operator if the caller may impersonate it, since policies can differ by user.
async fn try_children(
    api: &Api,
    workload: &Key,
    missing: Vec<Planned>,
    operator: Option<&Operator>,
    own_name: &str,
) -> (DryRun, Vec<String>) {
    let mut user = operator.map(|operator| &*operator.account);
    let (mut accepted, mut refusals, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for planned in &missing {
        for (kind, mut manifest) in dry_run::manifests(planned) {
            if kind == Kind::POD {
                dry_run::without_future_account(&mut manifest, &missing);
            } else if kind == Kind::SERVICE
                && operator.is_some_and(|it| it.product == Product::KubeRay)
            {
                as_kuberay_makes_it(&mut manifest);
            }
            let mut outcome = dry_run::attempt(api, planned, kind, &manifest, user).await;
            if matches!(&outcome, Outcome::Untried(why) if why.is_impersonation_denied()) {
                user = None;
                outcome = dry_run::attempt(api, planned, kind, &manifest, None).await;
            }
            match outcome {
                Outcome::Accepted(_) => accepted.push(format!("{kind} {}", planned.child.name)),
                Outcome::Refused(refusal) => refusals.push(refusal),
                Outcome::Untried(why) => gaps
                    .push(format!("whether the {kind} that {workload} lacks is accepted: {why}")),
            }
        }
    }
    let identity = user.map_or(own_name.to_owned(), |user| format!("the operator ({user})"));
    (DryRun { workload: workload.clone(), identity, accepted, refusals }, gaps)
}

/// KubeRay adds a metrics port to a head's Service even where another port has its number.
fn as_kuberay_makes_it(service: &mut Value) {
    let is_heads = service["metadata"]["labels"][model::ray::keys::NODE_TYPE] == "head";
    if let Some(ports) = service["spec"]["ports"].as_array_mut().filter(|_| is_heads)
        && !ports.iter().any(|port| port["name"] == "metrics")
    {
        ports.push(json!({"name": "metrics", "port": 8080}));
    }
}
