//! Diagnoses an installed operator that is not working, from its pods' status, Events and log.

use std::sync::Arc;

use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::meta::Meta;
use model::view::{ContainerStatus, Pod};
use serde::Deserialize;
use text::some_of;

use super::{Operator, crashes, rbac};
use crate::context::Context;
use crate::query::Query;
use crate::read::between;
use crate::read::json::items;
use crate::{Catalog, Evidence, Finding, Page};

pub const PAGE: Page = Page {
    code: Code::OPERATOR_FAILING,
    title: "The operator is crashing, cannot start, or cannot watch the cluster",
    text: "\
The operator's Deployment has no available pod, or an operator pod is not ready or has crashed in
the last ten minutes. While the operator is down, existing pods keep running, but no workload is
reconciled. The summary gives the cause if the pod's status, Events or log show one of these:

- The operator rejects a flag, an environment variable or its configuration file.
- Its lists or watches keep failing. It does not reconcile the workloads that depend on them.
- A CRD is missing. KubeRay and the Training Operator then exit after two minutes.
- The liveness probe kills it during start-up, usually while it discovers hundreds of CRDs.
- Its memory limit is too small for its caches.
- Its pod is rejected by admission, cannot be scheduled, or cannot pull its image.",
};

/// Heliostat logs this prefix, followed by the resource names, for as long as their watches fail.
pub const WATCHES_FAILING: &str = "the API server fails to list or watch ";

pub fn check(operator: &Operator, catalog: &Catalog, ctx: &Context) -> Vec<Finding> {
    if operator.replicas == 0 {
        return Vec::new();
    }
    let Some(pods) = live_pods(operator, ctx) else { return Vec::new() };

    // Find the container by name, because a service mesh may have injected its proxy first.
    let is_own = |container: &&ContainerStatus| container.name == operator.container.name;
    let started = pods.iter().filter_map(|pod| Some((&**pod, pod.containers.iter().find(is_own)?)));
    let crashed = started.clone().find(|(_, container)| crashes::has_crashed(container, ctx));
    let running = started.filter(|(_, container)| container.state.running.is_some());
    let log_source = crashed.or_else(|| running.min_by_key(|(_, container)| container.ready));
    let log =
        log_source.and_then(|(pod, container)| ctx.log(pod, container, crashed.is_some())?.ok());
    // With `FallbackToLogsOnError`, the termination message holds the end of the log.
    let termination_message = crashed
        .and_then(|(_, container)| container.last_state.terminated.as_ref())
        .map(|end| &*end.message);
    let log = log.filter(|log| !log.trim().is_empty()).or(termination_message).unwrap_or_default();
    let failure = match crashed {
        Some((pod, container)) => crashes::explain(operator, pod, container, log, ctx),
        None => log_source
            .filter(|(_, container)| !container.ready)
            .and_then(|(pod, _)| failing_watches(operator, catalog, pod, log))
            .or_else(|| (operator.available == 0).then(|| unavailable(operator, &pods, ctx))),
    };
    rbac::check(operator, catalog, log, ctx).into_iter().chain(failure).collect()
}

/// The operator's pods that are not terminating. Empty if the query failed.
fn live_pods(operator: &Operator, ctx: &Context) -> Option<Vec<Arc<Pod>>> {
    let Operator { namespace, selector, .. } = operator;
    let path = format!("/api/v1/namespaces/{namespace}/pods?labelSelector={selector}&limit=10");
    let keep = [
        "items/*/metadata/name",
        "items/*/metadata/namespace",
        "items/*/metadata/uid",
        "items/*/metadata/creationTimestamp",
        "items/*/metadata/deletionTimestamp",
        "items/*/spec/nodeName",
        "items/*/spec/containers/*/name",
        "items/*/status",
    ];
    let list = ctx.query(Query::api(path, &keep))?;
    let pods = list.iter().flat_map(|list| items(&list["items"]));
    let pods = pods.filter_map(|pod| Pod::deserialize(pod).ok());
    Some(pods.filter(|pod| !pod.meta.is_terminating()).map(Arc::new).collect())
}

/// Reports failing watches, from the log of a pod that is running but not ready.
fn failing_watches(
    operator: &Operator,
    catalog: &Catalog,
    pod: &Pod,
    log: &str,
) -> Option<Finding> {
    let line = log.lines().rev().find(|line| line.contains(WATCHES_FAILING))?;
    let named = between(line, WATCHES_FAILING, ";")?;
    let resources = catalog
        .all_kinds()
        .map(Kind::resource)
        .filter(|it| named.split(", ").any(|name| name == it));
    let resources = some_of(&resources.collect::<Vec<_>>());
    let summary = format!(
        "{} cannot watch {resources}, so it does not reconcile the workloads that need them",
        operator.product
    );
    let fix = "Check the API server, etcd, any conversion webhook of those kinds, and the network \
               from the operator's pod. The operator resumes by itself:\n\
               kubectl get --raw '/readyz?verbose'";
    let finding = Finding::new(PAGE.code, Severity::Error, operator.subject(), summary, fix);
    Some(
        finding
            .with_evidence([format!("pod {} is not ready", pod.meta.name), format!("log: {line}")]),
    )
}

/// Explains why the operator has no available pod, by running the workload rules on its pods.
fn unavailable(operator: &Operator, pods: &[Arc<Pod>], ctx: &Context) -> Finding {
    let meta = Meta { namespace: operator.namespace.as_str().into(), ..Meta::default() };
    let report = crate::diagnose(&Evidence {
        pods,
        ..Evidence::about(Kind::POD, &meta, ctx.now, ctx.query_results)
    });
    for query in report.queries {
        ctx.query(query);
    }
    let describe = "For details, run:".to_owned()
        + &operator.kubectl(format!("describe pods -l {}", operator.selector));
    let (severity, cause, fix, evidence) =
        match (&operator.refusal, report.findings.into_iter().next()) {
            (Some(refusal), _) => (
                Severity::Error,
                refusal.clone(),
                "Fix the cause of the quoted error.".to_owned(),
                Vec::new(),
            ),
            (None, Some(finding)) => {
                (Severity::Error, finding.summary, finding.fix, finding.evidence)
            }
            (None, None) => {
                (Severity::Warning, "it may still be starting".to_owned(), describe, Vec::new())
            }
        };
    let summary = format!("{} has no available pod: {cause}", operator.product);
    Finding::new(PAGE.code, severity, operator.subject(), summary, fix).with_evidence(evidence)
}
