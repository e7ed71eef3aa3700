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
use crate::case::{Case, OVERDUE_SECONDS};
use crate::read::crashes::last_lines;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("serve-unhealthy"),
    title: "A RayService does not serve what its spec says",
    text: "\
Ray refused `serveConfigV2`, an application failed or is slow to start, Serve does not listen where requests are sent, a
new cluster has no traffic five minutes after its head was ready, or the service gave up starting. It is also reported
after a minute in which requests had no pod to go to, or the Gateway of an incremental upgrade did not take its route.

The summary names the exception's type. So do the messages under `applicationStatuses`, after Ray's first line.
`heliostat doctor` asks Ray for the traceback, if you may reach the head through `pods/proxy`.

A pending cluster gets no traffic until all its applications run, so the active one goes on serving. Correct the spec, or
undo the edit to remove the pending cluster. A refused config leaves the applications as they were.",
};

const QUOTED_LINES: usize = 6;
/// Time for a load balancer to be provisioned.
const GATEWAY_PATIENCE_SECONDS: i64 = 60;
/// Time for a new head to start its Serve proxy.
const PROXY_PATIENCE_SECONDS: i64 = 60;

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

fn check(case: &Case) -> Vec<Finding> {
    let Some(service) = &case.ray.service else { return Vec::new() };
    if service.status.ready_reason() == reason::TIMED_OUT {
        return vec![timed_out(case, service.status)];
    }
    let sides = [&service.status.pending, &service.status.active];
    let applications = sides.map(|side| {
        let troubled =
            side.application_statuses.iter().filter(|(_, application)| !application.is_running());
        troubled
            .filter_map(|(name, it)| application(case, service, side, name, it))
            .min_by_key(|it| it.severity)
    });
    let others = [empty(case, service), gateway(case, service), held_back(case, service)];
    let of_the_config = [refused(case, service), ports::check(case, service)];
    let mut found: Vec<_> =
        of_the_config.into_iter().chain(applications).chain(others).flatten().collect();
    if found.is_empty() {
        found.extend(overdue(case, &service.status.pending));
    }
    if found.iter().all(|it| it.severity != Severity::Error) {
        found.extend(no_endpoints(case, service));
    }
    found
}

/// The cluster has been deleted, so the stored diagnosis is the only record of the cause.
fn timed_out(case: &Case, status: &RayServiceStatus) -> Finding {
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
    let name = &case.meta.name;
    let suspend = |on| {
        case.kubectl(format!(
            r#"patch rayservice {name} --type=merge -p '{{"spec":{{"suspend":{on}}}}}'"#
        ))
    };
    let fix = "Remove the cause or allow more time. Then suspend and resume the service:"
        .to_owned()
        + &suspend(true)
        + &case.kubectl(format!("wait rayservice {name} --for=condition=Suspended --timeout=10m"))
        + &suspend(false);
    Finding { code: code.to_owned(), ..case.finding(PAGE, Severity::Error, summary, fix) }
}

/// Reports an active cluster with no ready proxy. If the head is not ready, the cluster's own
/// diagnosis covers it.
fn no_endpoints(case: &Case, service: &ServiceEvidence) -> Option<Finding> {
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
               holds a replica, so give a head that is excluded num-cpus 0.";
    let is_due = !is_explained
        && case.ray.outage.is_none()
        && case.has_lasted(since, PROXY_PATIENCE_SECONDS);
    is_due.then(|| case.finding(PAGE, Severity::Error, summary, fix))
}

/// Reports a pending cluster that gets no traffic, although neither Ray nor the cluster reports a
/// problem.
fn overdue(case: &Case, pending: &Side) -> Option<Finding> {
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
            "A worker takes requests only while it holds a replica. If the head is excluded, give it num-cpus 0.",
        ),
        None => ("Ray reports no application".to_owned(), "Check that the image has ray[serve]."),
    };
    let summary =
        format!("RayCluster {} is overdue to take over: {seen}", pending.ray_cluster_name);
    case.has_lasted(since, OVERDUE_SECONDS)
        .then(|| case.finding(PAGE, Severity::Warning, summary, fix))
}

fn refused(case: &Case, service: &ServiceEvidence) -> Option<Finding> {
    let words = service.rejection?;
    let fields = invalid_fields(words);
    let cause =
        if fields.is_empty() { cause(case, words) } else { format!(" at {}", some_of(&fields)) };
    let fix = "Correct serveConfigV2. Applications that were running still run. For Ray's words:"
        .to_owned()
        + &case.heliostat("doctor", "");
    let finding =
        case.finding(PAGE, Severity::Error, format!("Ray refused serveConfigV2{cause}"), fix);
    Some(finding.with_evidence(last_lines(words, QUOTED_LINES)).at("spec.serveConfigV2"))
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
fn cause(case: &Case, message: &str) -> String {
    let quote =
        Some(case.quote(&last_lines(message, 1).concat())).filter(|quote| !quote.is_empty());
    quote.or_else(|| exception_in(message).map(|name| format!(": {name}"))).unwrap_or_default()
}

fn application(
    case: &Case,
    service: &ServiceEvidence,
    side: &Side,
    name: &str,
    it: &Application,
) -> Option<Finding> {
    let (cluster, active) = (&side.ray_cluster_name, &service.status.active.ray_cluster_name);
    let way_back = match active {
        _ if active.is_empty() || active == cluster => String::new(),
        _ => format!(" RayCluster {active} goes on serving; undo the edit to remove the new one."),
    };
    let subject = format!("application {name} on RayCluster {cluster}");
    if it.has_failed() {
        let whole = from_ray(case, service, cluster, name).filter(Application::has_failed);
        let it = whole.as_ref().unwrap_or(it);
        let failed = it.serve_deployment_statuses.values().find(|it| {
            matches!(&*it.status, "DEPLOY_FAILED" | "UNHEALTHY") && !it.message.is_empty()
        });
        let message = failed.map_or(&it.message, |deployment| &deployment.message);
        let summary = format!("{subject} is {}{}", it.status, cause(case, message));
        let fix = format!("Correct the application or serveConfigV2.{way_back} For the traceback:")
            + &case.heliostat("doctor", "");
        return Some(
            case.finding(PAGE, Severity::Error, summary, fix)
                .with_evidence(last_lines(message, QUOTED_LINES)),
        );
    }
    let (deployment, slow) = it
        .serve_deployment_statuses
        .iter()
        .find(|(_, it)| it.message.contains("taken more than"))?;
    if let Some(excess) = excess(case, &slow.message) {
        let fix =
            format!("Ask for less in each replica, or give a worker group larger pods.{way_back}");
        return Some(case.finding(
            demand_infeasible::PAGE,
            Severity::Error,
            format!("{subject} {excess}"),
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
        case.finding(PAGE, Severity::Warning, summary, format!("Wait, or {advice}.{way_back}"));
    (!is_explained).then(|| finding.with_evidence(last_lines(&slow.message, QUOTED_LINES)))
}

/// Fetches the application with Ray's full messages, which the status omits. This runs only with a
/// user's own credentials.
fn from_ray(
    case: &Case,
    service: &ServiceEvidence,
    cluster: &str,
    name: &str,
) -> Option<Application> {
    let (_, dashboard) =
        service.dashboards.iter().find(|(it, _)| it == cluster).filter(|_| case.is_for_user)?;
    let keep = serve::FIELDS.iter().map(|&field| field.to_owned()).collect();
    let reply =
        case.ask(Query::Ray { dashboard: dashboard.clone(), path: serve::PATH.to_owned(), keep })?;
    serve::applications(reply.as_ref().ok()?, true).remove(name)
}

/// Describes a replica's demand that no pod can meet. It parses Ray's message, which includes
/// resources that are set in code.
fn excess(case: &Case, message: &str) -> Option<String> {
    let (_, rest) = message.split_once("required for each replica: ")?;
    let demand: Value = serde_json::Deserializer::from_str(rest).into_iter().next()?.ok()?;
    let bundles = demand.as_array().map_or(std::slice::from_ref(&demand), Vec::as_slice);
    let mut demands =
        bundles.iter().flat_map(|it| [(it, "CPU", "num-cpus"), (it, "GPU", "num-gpus")]);
    demands.find_map(|(bundle, resource, param)| {
        let (asked, largest) =
            (bundle[resource].as_f64()?, demand_infeasible::largest(case.ray.cluster?, param)?);
        (asked > largest).then(|| {
            format!("needs {asked} {resource} on one node, and no pod has more than {largest}")
        })
    })
}

fn empty(case: &Case, service: &ServiceEvidence) -> Option<Finding> {
    let config = json!(service.spec.serve_config().ok()?);
    let summary = "serveConfigV2 lists no application, so the pending cluster never takes over";
    let finding = case.finding(PAGE, Severity::Warning, summary, "List one under `applications`.");
    (service.status.pending.is_named() && !has_applications(&config))
        .then(|| finding.at("spec.serveConfigV2"))
}

fn gateway(case: &Case, service: &ServiceEvidence) -> Option<Finding> {
    let (objection, since) = service.gateway?;
    let fix = "Check that gatewayClassName names a class whose controller runs:\nkubectl get gatewayclasses";
    case.has_lasted(since, GATEWAY_PATIENCE_SECONDS)
        .then(|| case.finding(PAGE, Severity::Warning, objection, fix))
}

fn held_back(case: &Case, service: &ServiceEvidence) -> Option<Finding> {
    let summary = format!(
        "an edit to {CLUSTER_PATH} is not applied: it needs a new cluster, and upgrades are off"
    );
    let fix = "Set spec.upgradeStrategy.type to NewCluster, or undo the edit.";
    service
        .is_held_back
        .then(|| case.finding(PAGE, Severity::Warning, summary, fix).at(CLUSTER_PATH))
}
