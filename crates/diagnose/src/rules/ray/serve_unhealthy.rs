mod applications;
mod ports;
#[cfg(test)]
mod tests;
mod traffic;

use model::diagnosis::{Code, Severity};
use model::ray::service::serve::has_applications;
use model::ray::service::status::reason;
use model::ray::service::{CLUSTER_PATH, INITIALIZING_TIMEOUT, RayServiceStatus};
use serde_json::json;

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page, ServiceEvidence};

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
            .filter_map(|(name, it)| applications::check(ctx, service, side, name, it))
            .min_by_key(|it| it.severity)
    });
    let others =
        [no_applications(ctx, service), traffic::gateway(ctx, service), held_back(ctx, service)];
    let of_the_config = [applications::rejected_config(ctx, service), ports::check(ctx, service)];
    let mut found: Vec<_> =
        of_the_config.into_iter().chain(applications).chain(others).flatten().collect();
    if found.is_empty() {
        found.extend(traffic::overdue(ctx, &service.status.pending));
    }
    if found.iter().all(|it| it.severity != Severity::Error) {
        found.extend(traffic::no_endpoints(ctx, service));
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

fn no_applications(ctx: &Context, service: &ServiceEvidence) -> Option<Finding> {
    let config = json!(service.spec.serve_config().ok()?);
    let summary = "serveConfigV2 lists no application, so the pending cluster never takes over";
    let finding = ctx.finding(PAGE, Severity::Warning, summary, "List one under `applications`.");
    (service.status.pending.is_named() && !has_applications(&config))
        .then(|| finding.at("spec.serveConfigV2"))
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
