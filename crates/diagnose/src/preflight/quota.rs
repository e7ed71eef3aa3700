//! Checks that a workload's children together fit the namespace's quotas. A dry run checks only one
//! object at a time.

use std::collections::BTreeMap;

use model::diagnosis::Severity;
use model::kind::Kind;
use model::quantity::Quantity;
use serde::Deserialize;
use serde_json::Value;

use super::Draft;
use crate::Finding;
use crate::query::Query;
use crate::read::api::{
    Amounts, List, Object, PodDetails, Resources, ServiceSpec, amounts, pod_total,
};
use crate::read::json::decode;
use crate::rules::quota_exceeded::PAGE;

/// `count` identical objects that the workload would create.
pub struct Demand {
    pub kind: Kind,
    /// Includes LimitRange defaults, if a dry run returned them.
    pub manifest: Value,
    pub count: i64,
    /// The name for these objects in a finding's evidence.
    pub label: String,
}

type Quota<'a> = Object<'a, QuotaSpec<'a>, QuotaStatus<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaSpec<'a> {
    #[serde(borrow, deserialize_with = "amounts")]
    hard: Amounts<'a>,
    scopes: Vec<&'a str>,
    scope_selector: ScopeSelector<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct QuotaStatus<'a> {
    #[serde(borrow, deserialize_with = "amounts")]
    used: Amounts<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector<'a> {
    #[serde(borrow)]
    match_expressions: Vec<Scope<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Scope<'a> {
    scope_name: &'a str,
    operator: &'a str,
    values: Vec<&'a str>,
}

pub fn query(namespace: &str) -> Query {
    let keep = ["items/*/metadata/name", "items/*/spec", "items/*/status/used"];
    Query::api(format!("/api/v1/namespaces/{namespace}/resourcequotas"), &keep)
}

/// A workload that already `exists` is included in `status.used`, so it is compared only with each
/// quota's hard limits.
pub fn check(draft: &Draft, demands: &[Demand], quotas: &Value, exists: bool) -> Vec<Finding> {
    decode::<List<Quota>>(quotas)
        .items
        .iter()
        .filter_map(|quota| check_quota(quota, draft, demands, exists))
        .collect()
}

fn check_quota(quota: &Quota, draft: &Draft, demands: &[Demand], exists: bool) -> Option<Finding> {
    let counted = demands.iter().filter(|demand| is_in_scope(&quota.spec, demand));
    let usages: Vec<_> = counted.map(|demand| (demand, usage(demand))).collect();
    let (mut excesses, mut evidence, mut can_ever_fit) = (Vec::new(), Vec::new(), true);
    for (&resource, &allowed) in &quota.spec.hard {
        let shares =
            usages.iter().filter_map(|(demand, usage)| Some((*demand, *usage.get(resource)?)));
        let asked: Quantity = shares.clone().map(|(demand, each)| each.times(demand.count)).sum();
        let used = quota.status.used.get(resource).copied().unwrap_or_default();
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
    let (name, namespace) = (quota.metadata.name, &draft.subject.namespace);
    let summary =
        format!("ResourceQuota {name} has no room for the whole workload; {}", excesses.join("; "));
    let advice = if can_ever_fit {
        "Wait for other workloads to finish, request less,"
    } else {
        "Request less,"
    };
    let fix = format!(
        "{advice} or have the quota raised:\nkubectl -n {namespace} describe resourcequota {name}"
    );
    let finding = Finding::new(PAGE.code, Severity::Error, draft.subject.clone(), summary, fix);
    (!excesses.is_empty()).then(|| finding.with_evidence(evidence).at("spec"))
}

/// The quota usage of one object, under every resource name that a quota may use for it.
fn usage(demand: &Demand) -> BTreeMap<String, Quantity> {
    let one = Quantity::millis(1000);
    let mut usage = BTreeMap::from([
        (format!("count/{}", demand.kind.resource()), one),
        (demand.kind.resource(), one),
    ]);
    if demand.kind == Kind::POD {
        let spec = decode::<PodDetails>(&demand.manifest).spec;
        for (name, amount) in pod_total(&spec, Resources::effective_requests) {
            usage.extend([(format!("requests.{name}"), amount), (name.to_owned(), amount)]);
        }
        for (name, amount) in pod_total(&spec, Resources::parsed_limits) {
            usage.insert(format!("limits.{name}"), amount);
        }
    } else if demand.kind == Kind::SERVICE {
        let spec = decode::<Object<ServiceSpec>>(&demand.manifest).spec;
        let has_node_ports = matches!(spec.r#type, "NodePort" | "LoadBalancer")
            && spec.allocate_load_balancer_node_ports != Some(false);
        if has_node_ports {
            usage.insert("services.nodeports".into(), one.times(spec.ports.len() as i64));
        }
        if spec.r#type == "LoadBalancer" {
            usage.insert("services.loadbalancers".into(), one);
        }
    }
    usage
}

/// An unknown scope matches nothing, so only the dry runs check such a quota.
fn is_in_scope(quota: &QuotaSpec, demand: &Demand) -> bool {
    let named = quota.scopes.iter().map(|name| (*name, "Exists", &[][..]));
    let expressions = quota.scope_selector.match_expressions.iter();
    let selected = expressions.map(|scope| (scope.scope_name, scope.operator, &scope.values[..]));
    let spec = decode::<PodDetails>(&demand.manifest).spec;
    let is_best_effort = || {
        let requests = pod_total(&spec, Resources::effective_requests);
        !requests.contains_key("cpu") && !requests.contains_key("memory")
    };
    let class = spec.priority_class_name;
    named.chain(selected).all(|(scope, operator, values)| {
        let is_listed = class.is_some_and(|class| values.contains(&class));
        demand.kind == Kind::POD
            && match (scope, operator) {
                ("Terminating", _) => spec.active_deadline_seconds.is_some(),
                ("NotTerminating", _) => spec.active_deadline_seconds.is_none(),
                ("BestEffort", _) => is_best_effort(),
                ("NotBestEffort", _) => !is_best_effort(),
                ("PriorityClass", "In") => is_listed,
                ("PriorityClass", "NotIn") => !is_listed,
                ("PriorityClass", _) => {
                    class.is_none_or(str::is_empty) == (operator == "DoesNotExist")
                }
                _ => false,
            }
    })
}
