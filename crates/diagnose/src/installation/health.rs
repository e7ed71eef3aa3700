//! Diagnoses an installed operator that is not working, from its pods' status, Events and log.

use std::sync::Arc;

use crate::query::Query;
use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::meta::Meta;
use model::refusal::Denial;
use model::view::{ContainerStatus, Pod};
use serde::Deserialize;
use serde_json::json;
use text::some_of;

use super::Operator;
use crate::context::Context;
use crate::read::json::items;
use crate::read::{between, mentions};
use crate::rules::operator_forbidden;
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

/// How long a crash is still reported. An operator that is waiting for its caches to sync looks
/// healthy between crashes.
const RECENT_SECONDS: i64 = 600;
const MISSING_KIND: &[&str] = &["no matches for kind", "if kind is a CRD, it should be installed"];
const THROTTLED: &[&str] = &["client-side throttling", "Throttling request took"];
/// Heliostat logs this prefix, followed by the resource names, for as long as their watches fail.
pub const WATCHES_FAILING: &str = "the API server fails to list or watch ";

pub fn check(operator: &Operator, catalog: &Catalog, ctx: &Context) -> Vec<Finding> {
    if operator.replicas == 0 {
        return Vec::new();
    }
    let path = format!(
        "/api/v1/namespaces/{}/pods?labelSelector={}&limit=10",
        operator.namespace, operator.selector
    );
    let keep =
        ["metadata/name", "metadata/namespace", "metadata/uid", "metadata/creationTimestamp"];
    let keep = [
        &keep[..],
        &["metadata/deletionTimestamp", "spec/nodeName", "spec/containers/*/name", "status"],
    ];
    let keep: Vec<String> = keep.concat().iter().map(|field| format!("items/*/{field}")).collect();
    let Some(list) = ctx.query(Query::Api { path, keep }) else { return Vec::new() };
    let pods = list
        .iter()
        .flat_map(|list| items(&list["items"]))
        .filter_map(|pod| Pod::deserialize(pod).ok());
    let pods: Vec<Arc<Pod>> = pods.filter(|pod| !pod.meta.is_terminating()).map(Arc::new).collect();

    // Find the container by name, because a service mesh may have injected its proxy first.
    let is_own = |container: &&ContainerStatus| operator.container.name == container.name;
    let started = pods.iter().filter_map(|pod| Some((&**pod, pod.containers.iter().find(is_own)?)));
    let crashed = started.clone().find(|(_, container)| has_crashed(container, ctx));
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
        Some((pod, container)) => crash(operator, pod, container, log, ctx),
        None => log_source
            .filter(|(_, container)| !container.ready)
            .and_then(|(pod, _)| failing_watches(operator, catalog, pod, log))
            .or_else(|| (operator.available == 0).then(|| unavailable(operator, &pods, ctx))),
    };
    forbidden(operator, catalog, log, ctx).into_iter().chain(failure).collect()
}

fn has_crashed(container: &ContainerStatus, ctx: &Context) -> bool {
    let end = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref());
    end.is_some_and(|end| {
        !container.ready || end.finished_at.is_some_and(|at| !ctx.has_elapsed(at, RECENT_SECONDS))
    })
}

fn crash(
    operator: &Operator,
    pod: &Pod,
    container: &ContainerStatus,
    log: &str,
    ctx: &Context,
) -> Option<Finding> {
    let end = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref())?;
    let events = ctx.events(&pod.meta)?;
    let probe_kill = events
        .iter()
        .find(|(reason, it)| *reason == "Killing" && it.contains("failed liveness probe"));
    let line_with = |phrases| log.lines().rev().find(|line| mentions(line, phrases));
    let name = &operator.name;
    let (cause, quoted, fix) = if end.reason == "OOMKilled" {
        let limit = operator
            .container
            .resources
            .limits
            .get("memory")
            .map(ToString::to_string)
            .unwrap_or_default();
        let raise =
            format!("set resources deployment {name} -c {} --limits=memory=2Gi", container.name);
        (
            format!("it runs out of memory at its limit of {limit}"),
            None,
            "Raise the limit:".to_owned() + &operator.kubectl(raise),
        )
    } else if let Some(line) = line_with(MISSING_KIND) {
        let unescaped = line.replace("\\\"", "\"");
        let kind = between(&unescaped, "for kind \"", "\"").unwrap_or("a kind that it watches");
        let fix = "Install the CRDs of the operator's release, or Heliostat's:\nheliostat crds | kubectl apply -f -";
        (format!("the CRD of {kind} is not installed"), Some(line), fix.to_owned())
    } else if probe_kill.is_some() {
        let throttled = line_with(THROTTLED);
        let doing = if throttled.is_some() {
            "while it still lists the cluster's APIs"
        } else {
            "before it responds"
        };
        let delay =
            operator.container.liveness_probe.initial_delay_seconds.max(100).saturating_mul(3);
        let container =
            json!({"name": container.name, "livenessProbe": {"initialDelaySeconds": delay}});
        let patch = json!({"spec": {"template": {"spec": {"containers": [container]}}}});
        let fix = "Give the operator more time to start:".to_owned()
            + &operator.kubectl(format!("patch deployment {name} -p '{patch}'"));
        (format!("its liveness probe kills it {doing}"), throttled, fix)
    } else if let Some(line) = rejected_flag(log) {
        let fix = "Correct the quoted setting, in the chart's values or in the Deployment.";
        ("it refuses one of its settings".to_owned(), Some(line), fix.to_owned())
    } else {
        let previous = if container.state.terminated.is_none() { " --previous" } else { "" };
        let command =
            operator.kubectl(format!("logs {} -c {}{previous}", pod.meta.name, container.name));
        let last = || log.lines().rev().find(|line| !line.trim().is_empty());
        let error = log
            .lines()
            .rev()
            .find(|line| line.starts_with("error: ") || line.starts_with("panic: "));
        (
            format!("it exited with code {}", end.exit_code),
            error.or_else(last),
            format!("Read its log:{command}"),
        )
    };
    let is_looping = !container.ready || container.restart_count > 1;
    let (severity, verb) = if is_looping {
        (Severity::Error, "keeps failing")
    } else {
        (Severity::Warning, "has restarted")
    };
    let finding = Finding::new(
        PAGE.code,
        severity,
        operator.subject(),
        format!("{} {verb}: {cause}", operator.product),
        fix,
    );
    let restarts = format!(
        "pod {} has restarted {} times; last exit code {}",
        pod.meta.name, container.restart_count, end.exit_code
    );
    Some(
        finding
            .with_evidence([restarts])
            .with_evidence(probe_kill.map(|(_, message)| format!("Event: {message}")))
            .with_evidence(quoted.map(|line| format!("log: {line}"))),
    )
}

/// The log line that rejects a flag. It is not the last line, because clap and Go print usage text
/// after it.
fn rejected_flag(log: &str) -> Option<&str> {
    const STARTS: [&str; 7] = [
        "error: invalid value",
        "error: unexpected argument",
        "error: a value is required",
        "error: --",
        "flag provided but not defined",
        "invalid value ",
        "invalid boolean value ",
    ];
    log.lines().find(|line| STARTS.iter().any(|start| line.starts_with(start)))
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
    let fix = "Check the API server, etcd, any conversion webhook of those kinds, and the network from the operator's \
               pod. The operator resumes by itself:\nkubectl get --raw '/readyz?verbose'";
    let finding = Finding::new(PAGE.code, Severity::Error, operator.subject(), summary, fix);
    Some(
        finding
            .with_evidence([format!("pod {} is not ready", pod.meta.name), format!("log: {line}")]),
    )
}

/// Explains why the operator has no available pod, by running the workload rules on its pods.
fn unavailable(operator: &Operator, pods: &[Arc<Pod>], ctx: &Context) -> Finding {
    let meta = Meta { namespace: operator.namespace.clone(), ..Meta::default() };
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

/// Reports an RBAC denial in the operator's log. The line may be old, so an access review checks
/// whether the denial still applies.
fn forbidden(operator: &Operator, catalog: &Catalog, log: &str, ctx: &Context) -> Option<Finding> {
    // Match only the operator's own account. Its log may quote other denials, such as in a job's
    // output.
    let own = format!("is forbidden: User \"{}\" cannot ", operator.account);
    let line = log
        .lines()
        .rev()
        .map(|line| line.replace("\\\"", "\""))
        .find(|line| line.contains(&own))?;
    let Denial { user, verb, resource, group, namespace } =
        Denial::parse(&line[line.find(&own)?..])?;
    // These values go into commands that the user may paste into a shell.
    let is_word = |word: &str| {
        word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-./".contains(&byte))
    };
    if ![verb, resource, group, namespace].into_iter().all(is_word) {
        return None;
    }
    let [user, verb, group, resource, namespace] =
        [user, verb, group, resource, namespace].map(str::to_owned);

    let (plural, part) = resource
        .split_once('/')
        .map_or((&*resource, String::new()), |(it, part)| (it, format!("/{part}")));
    let qualified = format!("{plural}{}{group}{part}", if group.is_empty() { "" } else { "." });
    let verbs = if matches!(&*verb, "list" | "watch") { "list,watch" } else { &verb };
    let (scope, role) = if namespace.is_empty() {
        (String::new(), "clusterrole")
    } else {
        (format!(" -n {namespace}"), "role")
    };
    let (name, account) = (
        format!("{}-{verb}-{plural}", operator.name),
        user.trim_start_matches("system:serviceaccount:"),
    );
    let fix = if is_safe_to_grant(catalog, &verb, plural, &part) {
        format!(
            "If {account} is your operator's service account, grant it only this permission:\n\
             kubectl{scope} create {role} {name} --verb={verbs} --resource={qualified}\n\
             kubectl{scope} create {role}binding {name} --{role}={name} --serviceaccount={account}"
        )
    } else {
        format!(
            "Compare the roles of {account} with those in the operator's release before you grant this permission."
        )
    };
    let summary = format!("{} may not {verb} {qualified}", operator.product);
    let severity = match ctx.query(Query::Access { user, verb, group, resource, namespace })? {
        Ok(allowed) if *allowed == true => return None,
        Ok(_) => Severity::Error,
        Err(_) => Severity::Warning,
    };
    let finding =
        Finding::new(operator_forbidden::PAGE.code, severity, operator.subject(), summary, fix);
    Some(finding.with_evidence([format!("log: {line}")]))
}

/// Whether it is safe to suggest a command that grants this permission. Anyone who can create a
/// Deployment can forge the log, so permissions that would allow privilege escalation are left out.
fn is_safe_to_grant(catalog: &Catalog, verb: &str, plural: &str, part: &str) -> bool {
    let is_child = catalog.all_kinds().any(|kind| kind.plural() == plural && kind != Kind::SECRET);
    (is_child || matches!(plural, "endpoints" | "endpointslices" | "events" | "leases"))
        && matches!(part, "" | "/status" | "/finalizers")
        && matches!(
            verb,
            "get"
                | "list"
                | "watch"
                | "create"
                | "update"
                | "patch"
                | "delete"
                | "deletecollection"
        )
}
