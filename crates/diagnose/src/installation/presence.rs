//! Each kind needs exactly one operator.

use jiff::Timestamp;
use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::time::Time;
use serde::Deserialize;

use super::{Installation, Operator, Product};
use crate::context::Context;
use crate::read::api::{List, Object};
use crate::read::queries::Fetched;
use crate::{Finding, Page, Subject};

pub const ABSENT: Page = Page {
    code: Code::OPERATOR_ABSENT,
    title: "No operator serves the workloads",
    text: "\
No running Deployment of Heliostat, KubeRay or the Training Operator watches this kind in the
namespace, and no other process holds such an operator's leader election Lease. The API
server stores workloads, but they never get pods or a status. This happens if you install only the
CRDs, or only Kubeflow Pipelines.

This is an error if workloads exist, and a warning otherwise.",
};

pub const DUPLICATED: Page = Page {
    code: Code::OPERATOR_DUPLICATED,
    title: "Two operators serve the same workloads",
    text: "\
Two operator Deployments watch the same kind in the same namespace, and do not share a leader
election Lease. Both create pods, so a Ray cluster can get two heads. Stop one operator, or
separate them by namespace with `--watch-namespace` or by kind with `--disable`.

This is only a warning if Heliostat can detect the other operator, which is KubeRay or the
Training Operator. Heliostat then leaves the workloads to that operator, and takes over when it
stops.",
};

/// A Lease that was last renewed longer ago than this is not held. All three operators renew
/// sooner.
const LEASE_SECONDS: i64 = 20;

type Lease<'a> = Object<'a, LeaseSpec<'a>>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LeaseSpec<'a> {
    holder_identity: &'a str,
    renew_time: &'a str,
}

pub fn check(installation: &Installation, ctx: &Context) -> Vec<Finding> {
    let mut findings = Vec::new();
    for kind in installation.catalog.workloads() {
        let operators: Vec<&Operator> = installation.operators_of(kind).collect();
        let finding = duplicated(&operators).or_else(|| absent(kind, installation, ctx));
        findings.extend(finding.filter(|finding| !findings.contains(finding)));
    }
    findings.extend(upstream_lease_holders(installation, ctx));
    findings
}

fn duplicated(operators: &[&Operator]) -> Option<Finding> {
    let overlap = |a: &Operator, b: &Operator| {
        let covers =
            |a: &Operator, b: &Operator| b.replicas > 0 && b.watched.iter().any(|it| a.watches(it));
        let shares_a_lease = (a.product, &a.namespace) == (b.product, &b.namespace);
        !shares_a_lease && (covers(a, b) || covers(b, a) || (a.watches("") && b.watches("")))
    };
    let mut pairs = operators
        .iter()
        .enumerate()
        .flat_map(|(index, a)| operators[..index].iter().map(move |b| (a, b)));
    let (a, b) = pairs.find(|(a, b)| overlap(a, b))?;
    let (extra, kept) = if a.product == Product::Heliostat { (b, a) } else { (a, b) };
    let name = |it: &Operator| format!("{} ({}/{})", it.product, it.namespace, it.name);
    let (severity, effect, advice) = if kept.will_defer_to(extra) {
        (
            Severity::Warning,
            ", so Heliostat waits",
            format!("Stop {}, and Heliostat takes over", extra.product),
        )
    } else {
        (Severity::Error, "", "Stop one of them".to_owned())
    };
    let summary = format!("{} and {} serve the same workloads{effect}", name(kept), name(extra));
    let fix = format!("{advice}. Running pods are not affected:")
        + &extra.kubectl(format!("scale deployment {} --replicas=0", extra.name));
    Some(Finding::new(DUPLICATED.code, severity, extra.subject(), summary, fix))
}

/// Reports upstream operators that hold a Lease but have no Deployment, such as one that a cloud
/// provider manages.
fn upstream_lease_holders(installation: &Installation, ctx: &Context) -> Vec<Finding> {
    let yields =
        |it: &Operator| it.product == Product::Heliostat && it.replicas > 0 && !it.ignores_upstream;
    if !installation.saw_all_operators || !installation.operators_in_scope().any(yields) {
        return Vec::new();
    }
    let of_product = |product: Product| {
        let holders = holders_without_deployment(product, installation, ctx)
            .and_then(Result::ok)
            .into_iter()
            .flatten();
        holders.map(move |namespace| {
            let summary =
                format!("{product} holds its Lease, so Heliostat may be leaving workloads to it");
            let fix = "Stop that operator, and Heliostat takes over. Heliostat's log names the \
                       affected namespaces.";
            let lease = Subject::new("Lease", namespace, product.lease());
            Finding::new(DUPLICATED.code, Severity::Warning, lease, summary, fix)
        })
    };
    Product::UPSTREAM.into_iter().flat_map(of_product).collect()
}

fn absent(kind: Kind, installation: &Installation, ctx: &Context) -> Option<Finding> {
    let operators: Vec<&Operator> =
        installation.operators.iter().filter(|it| it.product.knows(kind)).collect();
    let is_unserved =
        |namespace: &&str| !operators.iter().any(|it| it.serves(kind) && it.watches(namespace));
    let mut in_use =
        installation.in_use.iter().filter(|(used, _)| *used == kind).map(|(_, it)| *it);
    let (severity, place) = match in_use.find(is_unserved) {
        Some(namespace) => (Severity::Error, Some(namespace)),
        // With no workloads and no operator, warn only once, on the catalog's first kind.
        None if installation.catalog.workloads().next() == Some(kind)
            && installation.in_use.is_empty()
            && !installation.operators.iter().any(|it| it.replicas > 0) =>
        {
            (Severity::Warning, None)
        }
        None => return None,
    };
    if !installation.saw_all_operators {
        return None;
    }
    let held_elsewhere = holds_a_lease_elsewhere(kind, installation, ctx)?;
    if held_elsewhere == Ok(true) {
        return None;
    }
    let disabled_in = operators
        .iter()
        .find(|it| !it.serves(kind) && place.is_some_and(|place| it.watches(place)));
    let subject = if disabled_in.is_some() {
        kind.to_string()
    } else {
        kind.family()?.description.to_owned()
    };
    let what = place.map(|place| format!("serves {subject} in namespace {place}"));
    let summary = format!("no operator {}", what.as_deref().unwrap_or("runs"));
    let (object, evidence, fix) = match disabled_in
        .or(operators.iter().min_by_key(|operator| operator.replicas > 0))
    {
        Some(it) if disabled_in.is_some() => (
            it.subject(),
            format!("{} has that kind switched off", it.product),
            "Remove the kind from the operator's --disable flag, or add it to --enable-scheme."
                .to_owned(),
        ),
        Some(it) if it.replicas == 0 => (
            it.subject(),
            format!("{} is scaled to zero", it.product),
            "Start it:".to_owned()
                + &it.kubectl(format!("scale deployment {} --replicas=1", it.name)),
        ),
        Some(it) => (
            it.subject(),
            format!("{} watches only {}", it.product, it.watched.join(", ")),
            "Add the namespace to the operator's watchNamespace, or move the workload.".to_owned(),
        ),
        // The Leases could not be read, so an operator may be running outside the cluster.
        None if held_elsewhere.is_err() => return None,
        None => (
            Subject::default(),
            "no Deployment runs an operator, and nothing holds an operator's Lease".to_owned(),
            "Install Heliostat as docs/install.md says.".to_owned(),
        ),
    };
    Some(Finding::new(ABSENT.code, severity, object, summary, fix).with_evidence([evidence]))
}

/// Whether an operator without a Deployment, such as a local process, holds the Lease of a
/// product that serves this kind.
fn holds_a_lease_elsewhere<'a>(
    kind: Kind,
    installation: &Installation,
    ctx: &Context<'a>,
) -> Fetched<'a, bool> {
    let products = [Product::Heliostat].into_iter().chain(Product::UPSTREAM);
    // Collected first, so that all queries are requested at once.
    let holders: Vec<_> = products
        .filter(|product| product.knows(kind))
        .map(|product| holders_without_deployment(product, installation, ctx))
        .collect();
    let holders: Result<Vec<_>, _> = holders.into_iter().collect::<Option<_>>()?;
    Some(holders.map(|all| all.iter().any(|namespaces| !namespaces.is_empty())))
}

/// The namespaces in which the product's Lease is held, but which have no Deployment of the
/// product.
fn holders_without_deployment<'a>(
    product: Product,
    installation: &Installation,
    ctx: &Context<'a>,
) -> Fetched<'a, Vec<&'a str>> {
    let path = format!(
        "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3D{}",
        product.lease()
    );
    let list = ctx.get::<List<Lease>>(
        path,
        &["items/*/metadata/namespace", "items/*/spec/holderIdentity", "items/*/spec/renewTime"],
    )?;
    let is_fresh =
        |renewed: Timestamp| Time::from(renewed).plus_seconds(LEASE_SECONDS) > installation.now;
    let is_held = |lease: &&Lease| {
        !lease.spec.holder_identity.is_empty() && lease.spec.renew_time.parse().is_ok_and(is_fresh)
    };
    let is_known = |namespace| {
        installation.operators.iter().any(|it| (it.product, &*it.namespace) == (product, namespace))
    };
    let holders = |list: List<Lease<'a>>| {
        let held = list.items.iter().filter(is_held);
        held.map(|lease| lease.metadata.namespace)
            .filter(|namespace| !is_known(*namespace))
            .collect()
    };
    Some(
        list.map(holders)
            .or_else(|error| if error.code == 404 { Ok(Vec::new()) } else { Err(error) }),
    )
}
