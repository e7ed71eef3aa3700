//! Finds refusals that left no trace, by dry runs of the children that are missing.

use client::Api;
use workloads::render::{self, Planned};
use workloads::{Objects, Snapshot};
use diagnose::installation::{Operator, Product};
use futures::StreamExt;
use model::kind::{Key, Kind};
use serde_json::{Value, json};

use super::bundle::{Bundle, Trial};
use crate::inquirer::AT_ONCE;
use crate::installed::OperatorSettings;
use crate::trial::{self, Outcome};

pub async fn run(api: &Api, world: &Snapshot, patients: &[Key], settings: &OperatorSettings, bundle: &mut Bundle) {
    let own_name = api.own_name().await.map_or("you".to_owned(), |name| format!("you ({name})"));
    let trials = patients.iter().filter_map(|key| {
        let mut missing = render::missing(world.family(key), settings.of(key));
        // A child that was not looked for is not known to be missing, and a workload that exists has its own trial.
        missing.retain(|it| {
            let was_listed = it.child.kind != Kind::SECRET && !bundle.unlisted.contains(&it.child.kind);
            let holder = world.find(&Key::new(it.child.kind, &key.namespace, &it.child.name));
            let is_provided = trial::is_found_by_name(it.child.kind) && matches!(holder, Ok(Some(_)));
            was_listed && !is_provided && (it.parent == *key || world.workload(&it.parent).is_none())
        });
        let serves = |it: &&Operator| it.serves(key.kind) && it.watches(&key.namespace);
        (!missing.is_empty()).then(|| try_children(api, key, missing, bundle.operators.iter().find(serves), &own_name))
    });
    let results: Vec<_> = futures::stream::iter(trials).buffered(AT_ONCE).collect().await;
    for (trial, gaps) in results {
        bundle.trials.push(trial);
        bundle.gaps.extend(gaps);
    }
}

/// As the operator if the caller may impersonate it, since policies can differ by user.
async fn try_children(
    api: &Api,
    workload: &Key,
    missing: Vec<Planned>,
    operator: Option<&Operator>,
    own_name: &str,
) -> (Trial, Vec<String>) {
    let mut user = operator.map(|operator| &*operator.account);
    let (mut accepted, mut refusals, mut gaps) = (Vec::new(), Vec::new(), Vec::new());
    for planned in &missing {
        for (kind, mut manifest) in trial::manifests(planned) {
            if kind == Kind::POD {
                trial::without_future_account(&mut manifest, &missing);
            } else if kind == Kind::SERVICE && operator.is_some_and(|it| it.product == Product::KubeRay) {
                as_kuberay_makes_it(&mut manifest);
            }
            let mut outcome = trial::attempt(api, planned, kind, &manifest, user).await;
            if matches!(&outcome, Outcome::Untried(why) if why.contains("cannot impersonate")) {
                user = None;
                outcome = trial::attempt(api, planned, kind, &manifest, None).await;
            }
            match outcome {
                Outcome::Accepted(_) => accepted.push(format!("{kind} {}", planned.child.name)),
                Outcome::Refused(refusal) => refusals.push(refusal),
                Outcome::Untried(why) => {
                    gaps.push(format!("whether the {kind} that {workload} lacks is accepted: {why}"))
                }
            }
        }
    }
    let identity = user.map_or(own_name.to_owned(), |user| format!("the operator ({user})"));
    (Trial { workload: workload.clone(), identity, accepted, refusals }, gaps)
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
