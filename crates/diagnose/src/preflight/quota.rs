//! Whether all of a workload's children fit the namespace's quotas together. A dry run tells only
//! of one.

use std::collections::BTreeMap;

use crate::query::Query;
use model::diagnosis::Severity;
use model::kind::Kind;
use model::quantity::Quantity;
use serde_json::{Value, json};

use super::{Draft, entries};
use crate::Finding;
use crate::read::fit::quantity;
use crate::read::objects::{items, text};
use crate::rules::quota_exceeded::PAGE;

/// Objects that are alike.
pub struct Demand {
    pub kind: Kind,
    /// With the defaults of LimitRanges, where a dry run gave them.
    pub manifest: Value,
    pub count: i64,
    /// What evidence calls them.
    pub label: String,
}

pub fn query(namespace: &str) -> Query {
    let keep = ["items/*/metadata/name", "items/*/spec", "items/*/status/used"];
    Query::api(format!("/api/v1/namespaces/{namespace}/resourcequotas"), &keep)
}

/// A workload that `exists` is already among what is used, so it is held only against the whole of
/// each quota.
pub fn check(draft: &Draft, demands: &[Demand], quotas: &Value, exists: bool) -> Vec<Finding> {
    items(&quotas["items"])
        .iter()
        .filter_map(|quota| against(quota, draft, demands, exists))
        .collect()
}

fn against(quota: &Value, draft: &Draft, demands: &[Demand], exists: bool) -> Option<Finding> {
    let counted = demands.iter().filter(|demand| is_in_scope(&quota["spec"], demand));
    let usages: Vec<_> = counted.map(|demand| (demand, usage(demand))).collect();
    let (mut excesses, mut evidence, mut can_ever_fit) = (Vec::new(), Vec::new(), true);
    for (resource, allowed) in entries(&quota["spec"]["hard"]) {
        let shares =
            usages.iter().filter_map(|(demand, usage)| Some((*demand, *usage.get(resource)?)));
        let asked: Quantity = shares.clone().map(|(demand, each)| each.times(demand.count)).sum();
        let (used, allowed) = (quantity(&quota["status"]["used"][resource]), quantity(allowed));
        if !asked.is_zero()
            && [asked, used.times(i64::from(!exists))].into_iter().sum::<Quantity>() > allowed
        {
            can_ever_fit &= asked <= allowed;
            excesses.push(format!("{resource}: asked {asked}, used {used}, allowed {allowed}"));
            let shares: Vec<_> = shares
                .map(|(demand, each)| format!("{} x {each} for {}", demand.count, demand.label))
                .collect();
            evidence.push(format!("{resource}: {}", shares.join(", ")));
        }
    }
    let (name, namespace) = (text(&quota["metadata"]["name"]), &draft.subject.namespace);
    let summary =
        format!("ResourceQuota {name} has no room for the whole workload; {}", excesses.join("; "));
    let advice =
        if can_ever_fit { "Wait for others to end, ask for less," } else { "Ask for less," };
    let fix = format!(
        "{advice} or have the quota raised:\nkubectl -n {namespace} describe resourcequota {name}"
    );
    let finding = Finding::new(PAGE.code, Severity::Error, draft.subject.clone(), summary, fix);
    (!excesses.is_empty()).then(|| finding.with_evidence(evidence).at("spec"))
}

/// What one object counts for, under each name that a quota may use.
fn usage(demand: &Demand) -> BTreeMap<String, Quantity> {
    let (one, spec) = (Quantity::millis(1000), &demand.manifest["spec"]);
    let mut usage = BTreeMap::from([
        (format!("count/{}", demand.kind.resource()), one),
        (demand.kind.resource(), one),
    ]);
    if demand.kind == Kind::POD {
        for (name, amount) in pod_total(spec, &["limits", "requests"]) {
            usage.extend([(format!("requests.{name}"), amount), (name.to_owned(), amount)]);
        }
        usage.extend(
            pod_total(spec, &["limits"])
                .into_iter()
                .map(|(name, amount)| (format!("limits.{name}"), amount)),
        );
    }
    if demand.kind == Kind::SERVICE && matches!(text(&spec["type"]), "NodePort" | "LoadBalancer") {
        let has_node_ports = spec["allocateLoadBalancerNodePorts"] != false;
        usage.extend(
            has_node_ports.then(|| {
                ("services.nodeports".into(), one.times(items(&spec["ports"]).len() as i64))
            }),
        );
        usage.extend(
            (spec["type"] == "LoadBalancer").then(|| ("services.loadbalancers".into(), one)),
        );
    }
    usage
}

/// The most that a pod holds at any time. Of `lists`, the last that names a resource counts.
fn pod_total<'a>(spec: &'a Value, lists: &[&str]) -> BTreeMap<&'a str, Quantity> {
    type Amounts<'a> = BTreeMap<&'a str, Quantity>;
    let read = |list: &'a Value| entries(list).map(|(name, amount)| (&**name, quantity(amount)));
    let of = |holder: &'a Value| -> Amounts<'a> {
        lists.iter().flat_map(|list| read(&holder["resources"][list])).collect()
    };
    let plus = |mut total: Amounts<'a>, more: Amounts<'a>| {
        for (name, amount) in more {
            total
                .entry(name)
                .and_modify(|sum| *sum = [*sum, amount].into_iter().sum())
                .or_insert(amount);
        }
        total
    };
    let (mut sidecars, mut peaks) = (Amounts::new(), Vec::new());
    for init in items(&spec["initContainers"]) {
        let running = plus(sidecars.clone(), of(init));
        if init["restartPolicy"] == "Always" { sidecars = running } else { peaks.extend(running) }
    }
    let mut total = items(&spec["containers"]).iter().map(of).fold(sidecars, plus);
    for (name, peak) in peaks {
        total
            .entry(name)
            .and_modify(|most| *most = if peak > *most { peak } else { *most })
            .or_insert(peak);
    }
    total.extend(of(spec));
    plus(total, read(&spec["overhead"]).collect())
}

/// A scope that is not known here counts nothing, and leaves the matter to the dry runs.
fn is_in_scope(quota: &Value, demand: &Demand) -> bool {
    let named = items(&quota["scopes"])
        .iter()
        .map(|scope| json!({"scopeName": scope, "operator": "Exists"}));
    let spec = &demand.manifest["spec"];
    let is_best_effort = || {
        !pod_total(spec, &["limits", "requests"])
            .keys()
            .any(|name| matches!(*name, "cpu" | "memory"))
    };
    let class = &spec["priorityClassName"];
    named.chain(items(&quota["scopeSelector"]["matchExpressions"]).iter().cloned()).all(|scope| {
        demand.kind == Kind::POD
            && match (text(&scope["scopeName"]), text(&scope["operator"])) {
                ("Terminating", _) => !spec["activeDeadlineSeconds"].is_null(),
                ("NotTerminating", _) => spec["activeDeadlineSeconds"].is_null(),
                ("BestEffort", _) => is_best_effort(),
                ("NotBestEffort", _) => !is_best_effort(),
                ("PriorityClass", "In") => items(&scope["values"]).contains(class),
                ("PriorityClass", "NotIn") => !items(&scope["values"]).contains(class),
                ("PriorityClass", operator) => {
                    text(class).is_empty() == (operator == "DoesNotExist")
                }
                _ => false,
            }
    })
}
