//! Reports what Ray says about Serve: a rejected config, and failed or slow applications.

use model::diagnosis::Severity;
use model::ray::service::serve;
use model::ray::service::status::{Application, Side};
use serde_json::Value;
use text::some_of;
use text::traceback::exception_in;

use super::PAGE;
use crate::context::Context;
use crate::query::Query;
use crate::read::crashes::last_lines;
use crate::rules::ray::demand_infeasible;
use crate::{Finding, ServiceEvidence};

const QUOTED_LINES: usize = 6;

pub fn rejected_config(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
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
    let quote =
        Some(ctx.quoted_suffix(&last_lines(message, 1).concat())).filter(|quote| !quote.is_empty());
    quote.or_else(|| exception_in(message).map(|name| format!(": {name}"))).unwrap_or_default()
}

/// Explains why an application is not running.
pub fn check(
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
            "Request fewer resources for each replica, or give a worker group larger \
             pods.{rollback_hint}"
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
