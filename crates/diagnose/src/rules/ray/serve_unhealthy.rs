mod ports;
#[cfg(test)]
mod tests;

use crate::query::Query;
use model::diagnosis::{Code, Severity};
use model::ray::cluster_status::condition::HEAD_POD_READY;
use model::ray::dashboard::Dashboard;
use model::ray::service::serve::{self, has_applications};
use model::ray::service::status::condition::READY;
use model::ray::service::status::{Application, Side, reason};
use model::ray::service::{CLUSTER_PATH, INITIALIZING_TIMEOUT, RayServiceSpec, RayServiceStatus};
use model::time::Time;
use serde_json::{Value, json};
use text::some_of;
use text::traceback::exception_in;

use super::demand_infeasible;
use crate::context::{Context, OVERDUE_SECONDS};
use crate::read::crashes::last_lines;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("serve-unhealthy"),
    title: "A RayService is not serving its applications as specified",
    text: "\
This is reported when:

- Ray rejected `serveConfigV2`;
- an application failed, or is slow to start;
- Serve does not listen on the address or port that receives requests;
- a new cluster has no traffic five minutes after its head became ready;
- the service did not become ready within its `ray.io/initializing-timeout`;
- no pod has been ready for requests for a minute; or
- the Gateway of an incremental upgrade has not accepted its route for a minute.

The summary names the exception's type. The messages in `applicationStatuses` have Ray's first
line, followed by that type. `heliostat doctor` fetches the full traceback from Ray, if you have
the `pods/proxy` permission for the head.

A pending cluster gets no traffic until all of its applications are running, so the active cluster
keeps serving. Correct the spec, or revert the edit to remove the pending cluster. If Ray rejects
a config, the existing applications are unchanged.",
};

const QUOTED_LINES: usize = 6;
/// Time for a load balancer to be provisioned.
const GATEWAY_GRACE_SECONDS: i64 = 60;
/// Time for a new head to start its Serve proxy.
const PROXY_GRACE_SECONDS: i64 = 60;

#[derive(Clone, Copy)]
pub struct ServiceEvidence<'a> {
    pub spec: &'a RayServiceSpec,
    pub status: &'a RayServiceStatus,
    /// Ray's error, if it rejected `serveConfigV2`.
    pub rejection: Option<&'a str>,
    /// Why the Gateway has not accepted the route, and since when.
    pub gateway: Option<(&'a str, Time)>,
    /// The spec needs a new cluster, but the upgrade strategy does not allow one.
    pub is_held_back: bool,
    /// The dashboard of each cluster that has a head, by the cluster's name.
    pub dashboards: &'a [(String, Dashboard)],
}

impl<'a> ServiceEvidence<'a> {
    pub fn of(spec: &'a RayServiceSpec, status: &'a RayServiceStatus) -> ServiceEvidence<'a> {
        ServiceEvidence {
            spec,
            status,
            rejection: None,
            gateway: None,
            is_held_back: false,
            dashboards: &[],
        }
    }
}

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(service) = &ctx.ray.service else { return Vec::new() };
    if service.status.ready_reason() == reason::TIMED_OUT {
        return vec![timed_out(ctx, service.status)];
    }
    let sides = [&service.status.pending, &service.status.active];
    let applications = sides.map(|side| {
        let not_running =
            side.application_statuses.iter().filter(|(_, application)| !application.is_running());
        not_running
            .filter_map(|(name, it)| application(ctx, service, side, name, it))
            .min_by_key(|it| it.severity)
    });
    let others = [no_applications(ctx, service), gateway(ctx, service), held_back(ctx, service)];
    let of_the_config = [rejected_config(ctx, service), ports::check(ctx, service)];
    let mut found: Vec<_> =
        of_the_config.into_iter().chain(applications).chain(others).flatten().collect();
    if found.is_empty() {
        found.extend(overdue(ctx, &service.status.pending));
    }
    if found.iter().all(|it| it.severity != Severity::Error) {
        found.extend(no_endpoints(ctx, service));
    }
    found
}

/// The cluster has been deleted, so the stored diagnosis is the only record of the cause.
fn timed_out(ctx: &Context, status: &RayServiceStatus) -> Finding {
    let gave_up =
        format!("the service was not ready within its {INITIALIZING_TIMEOUT}, and gave up");
    // This rule runs only on a valid spec, so a stored `invalid-spec` diagnosis is stale.
    let last = status
        .diagnosis
        .as_ref()
        .filter(|it| it.severity != Severity::Note && it.code != Code::INVALID_SPEC);
    let (code, summary) = match last {
        Some(last) if last.summary.starts_with(&gave_up) => {
            (last.code.clone(), last.summary.clone())
        }
        Some(last) => (last.code.clone(), format!("{gave_up}: {}", last.summary)),
        None => (PAGE.code, format!("{gave_up}; no cause is on record")),
    };
    let name = &ctx.meta.name;
    let suspend = |on| {
        ctx.kubectl(format!(
            r#"patch rayservice {name} --type=merge -p '{{"spec":{{"suspend":{on}}}}}'"#
        ))
    };
    let fix = "Fix the cause or raise the timeout. Then suspend and resume the service:".to_owned()
        + &suspend(true)
        + &ctx.kubectl(format!("wait rayservice {name} --for=condition=Suspended --timeout=10m"))
        + &suspend(false);
    Finding { code: code.to_owned(), ..ctx.finding(PAGE, Severity::Error, summary, fix) }
}

/// Reports an active cluster with no ready proxy. If the head is not ready, the cluster's own
/// diagnosis covers it.
fn no_endpoints(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let (status, active) = (service.status, &service.status.active);
    let unready = status
        .conditions
        .get(READY)
        .filter(|_| active.is_named() && !status.conditions.holds(READY))?;
    let cluster =
        Some(&active.ray_cluster_status).filter(|it| it.conditions.holds(HEAD_POD_READY))?;
    let since = cluster
        .conditions
        .get(HEAD_POD_READY)?
        .last_transition_time
        .max(unready.last_transition_time);
    let is_explained = cluster.diagnosis.as_ref().is_some_and(|it| it.severity == Severity::Error);
    let summary = format!(
        "requests have no pod to go to: no proxy of RayCluster {} is ready",
        active.ray_cluster_name
    );
    let fix = "Read the logs of Serve's controller and proxies in Ray's dashboard. A worker runs a proxy only while it \
               hosts a replica, so if the head is excluded from the Service, set its num-cpus to 0.";
    let is_due =
        !is_explained && ctx.ray.outage.is_none() && ctx.has_elapsed(since, PROXY_GRACE_SECONDS);
    is_due.then(|| ctx.finding(PAGE, Severity::Error, summary, fix))
}

/// Reports a pending cluster that gets no traffic, although neither Ray nor the cluster reports a
/// problem.
fn overdue(ctx: &Context, pending: &Side) -> Option<Finding> {
    let cluster =
        Some(&pending.ray_cluster_status).filter(|it| it.conditions.holds(HEAD_POD_READY))?;
    let is_waiting =
        cluster.diagnosis.is_none() && pending.traffic_routed_percent.unwrap_or(0) == 0;
    let since = cluster.conditions.get(HEAD_POD_READY).filter(|_| is_waiting)?.last_transition_time;
    let (seen, fix) = match pending.application_statuses.iter().find(|(_, it)| !it.is_running()) {
        Some((name, it)) => (
            format!("application {name} is {}", it.status),
            "Read Serve's logs in Ray's dashboard.",
        ),
        // The steps of an incremental upgrade may be paused.
        None if pending.runs() && pending.traffic_routed_percent.is_some() => return None,
        None if pending.runs() => (
            "its applications run, and no pod is ready for requests".to_owned(),
            "A worker takes requests only while it hosts a replica. If the head is excluded from the Service, set its num-cpus to 0.",
        ),
        None => ("Ray reports no application".to_owned(), "Check that the image has ray[serve]."),
    };
    let summary =
        format!("RayCluster {} is overdue to take over: {seen}", pending.ray_cluster_name);
    ctx.has_elapsed(since, OVERDUE_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix))
}

fn rejected_config(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let error = service.rejection?;
    let fields = invalid_fields(error);
    let cause =
        if fields.is_empty() { cause(ctx, error) } else { format!(" at {}", some_of(&fields)) };
    let fix =
        "Correct serveConfigV2. Applications that were running still run. For Ray's full error:"
            .to_owned()
            + &ctx.heliostat("doctor", "");
    let finding =
        ctx.finding(PAGE, Severity::Error, format!("Ray refused serveConfigV2{cause}"), fix);
    Some(finding.with_evidence(last_lines(error, QUOTED_LINES)).at("spec.serveConfigV2"))
}

/// The field paths in a Pydantic 1 or 2 error. The rest of the error quotes values, which may be
/// sensitive.
fn invalid_fields(error: &str) -> Vec<String> {
    let is_path = |path: &String| {
        !path.is_empty() && path.chars().all(|c| c.is_alphanumeric() || "._".contains(c))
    };
    if error.lines().next().is_some_and(|first| first.contains(" validation error")) {
        return error.lines().map(str::to_owned).filter(is_path).collect();
    }
    let tuples = error.split("'loc': (").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
    tuples
        .map(|parts| parts.trim_end_matches(',').replace(", ", ".").replace('\'', ""))
        .filter(is_path)
        .collect()
}

/// The suffix of a summary: the traceback's last line if logs may be quoted, and otherwise the
/// exception's type.
fn cause(ctx: &Context, message: &str) -> String {
    let quote = Some(ctx.quote(&last_lines(message, 1).concat())).filter(|quote| !quote.is_empty());
    quote.or_else(|| exception_in(message).map(|name| format!(": {name}"))).unwrap_or_default()
}

fn application(
    ctx: &Context,
    service: &ServiceEvidence,
    side: &Side,
    name: &str,
    it: &Application,
) -> Option<Finding> {
    let (cluster, active) = (&side.ray_cluster_name, &service.status.active.ray_cluster_name);
    let rollback_hint = match active {
        _ if active.is_empty() || active == cluster => String::new(),
        _ => format!(" RayCluster {active} goes on serving; undo the edit to remove the new one."),
    };
    let subject = format!("application {name} on RayCluster {cluster}");
    if it.has_failed() {
        let whole = fetch_application(ctx, service, cluster, name).filter(Application::has_failed);
        let it = whole.as_ref().unwrap_or(it);
        let failed = it.serve_deployment_statuses.values().find(|it| {
            matches!(&*it.status, "DEPLOY_FAILED" | "UNHEALTHY") && !it.message.is_empty()
        });
        let message = failed.map_or(&it.message, |deployment| &deployment.message);
        let summary = format!("{subject} is {}{}", it.status, cause(ctx, message));
        let fix =
            format!("Correct the application or serveConfigV2.{rollback_hint} For the traceback:")
                + &ctx.heliostat("doctor", "");
        return Some(
            ctx.finding(PAGE, Severity::Error, summary, fix)
                .with_evidence(last_lines(message, QUOTED_LINES)),
        );
    }
    let (deployment, slow) = it
        .serve_deployment_statuses
        .iter()
        .find(|(_, it)| it.message.contains("taken more than"))?;
    if let Some(infeasible_demand) = infeasible_demand(ctx, &slow.message) {
        let fix = format!(
            "Request fewer resources for each replica, or give a worker group larger pods.{rollback_hint}"
        );
        return Some(ctx.finding(
            demand_infeasible::PAGE,
            Severity::Error,
            format!("{subject} {infeasible_demand}"),
            fix,
        ));
    }
    // An error on the cluster, such as a pod that cannot start, is the better explanation.
    let is_explained =
        side.ray_cluster_status.diagnosis.as_ref().is_some_and(|it| it.severity == Severity::Error);
    let (cause, advice) = match slow.message.contains("to be scheduled") {
        true => ("wait for resources or a runtime environment", "make room for its replicas"),
        false => ("are still initializing", "read their logs in Ray's dashboard"),
    };
    let summary = format!("{subject} is slow to start: replicas of {deployment} {cause}");
    let finding =
        ctx.finding(PAGE, Severity::Warning, summary, format!("Wait, or {advice}.{rollback_hint}"));
    (!is_explained).then(|| finding.with_evidence(last_lines(&slow.message, QUOTED_LINES)))
}

/// Fetches the application with Ray's full messages, which the status omits. This runs only with a
/// user's own credentials.
fn fetch_application(
    ctx: &Context,
    service: &ServiceEvidence,
    cluster: &str,
    name: &str,
) -> Option<Application> {
    let (_, dashboard) =
        service.dashboards.iter().find(|(it, _)| it == cluster).filter(|_| ctx.is_for_user)?;
    let keep = serve::FIELDS.iter().map(|&field| field.to_owned()).collect();
    let reply =
        ctx.query(Query::Ray { dashboard: dashboard.clone(), path: serve::PATH.to_owned(), keep })?;
    serve::applications(reply.as_ref().ok()?, true).remove(name)
}

/// Describes a replica's demand that no pod can meet. It parses Ray's message, which includes
/// resources that are set in code.
fn infeasible_demand(ctx: &Context, message: &str) -> Option<String> {
    let (_, rest) = message.split_once("required for each replica: ")?;
    let demand: Value = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
    let bundles = demand.as_array().map_or(std::slice::from_ref(&demand), Vec::as_slice);
    let mut demands =
        bundles.iter().flat_map(|it| [(it, "CPU", "num-cpus"), (it, "GPU", "num-gpus")]);
    demands.find_map(|(bundle, resource, param)| {
        let (asked, largest) =
            (bundle[resource].as_f64()?, demand_infeasible::largest(ctx.ray.cluster?, param)?);
        (asked > largest).then(|| {
            format!("needs {asked} {resource} on one node, and no pod has more than {largest}")
        })
    })
}

fn no_applications(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let config = json!(service.spec.serve_config().ok()?);
    let summary = "serveConfigV2 lists no application, so the pending cluster never takes over";
    let finding = ctx.finding(PAGE, Severity::Warning, summary, "List one under `applications`.");
    (service.status.pending.is_named() && !has_applications(&config))
        .then(|| finding.at("spec.serveConfigV2"))
}

fn gateway(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let (message, since) = service.gateway?;
    let fix = "Check that gatewayClassName names a class whose controller runs:\nkubectl get gatewayclasses";
    ctx.has_elapsed(since, GATEWAY_GRACE_SECONDS)
        .then(|| ctx.finding(PAGE, Severity::Warning, message, fix))
}

fn held_back(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let summary = format!(
        "an edit to {CLUSTER_PATH} is not applied: it needs a new cluster, and upgrades are off"
    );
    let fix = "Set spec.upgradeStrategy.type to NewCluster, or undo the edit.";
    service
        .is_held_back
        .then(|| ctx.finding(PAGE, Severity::Warning, summary, fix).at(CLUSTER_PATH))
}
