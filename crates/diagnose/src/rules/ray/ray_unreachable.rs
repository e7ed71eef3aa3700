use model::diagnosis::{Code, Severity};
use text::traceback::without_traceback;

use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Outage, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("ray-unreachable"),
    title: "The operator cannot reach the head",
    text: "\
The operator polls the head's dashboard (port 8265) for the status of a job or of Serve. The head
pod is ready, but the calls have failed for 15 seconds. After
`RAYJOB_STATUS_CHECK_TIMEOUT_SECONDS` (300 by default), a RayJob fails, unless its submitter saw
the job finish.

The operator connects to the pod's IP address, so DNS is not the cause. Allow the operator's
traffic in NetworkPolicies and firewalls, or set the chart's `useKubernetesProxy` to connect
through the API server.

On a cluster with an idle timeout, this is a warning from the first failed call, because the
operator cannot tell whether the cluster is idle.",
};

/// A busy head occasionally misses a call.
const GRACE_SECONDS: i64 = 15;

fn check(ctx: &Context) -> Vec<Finding> {
    outage(ctx).or_else(|| unknown_idleness(ctx)).into_iter().collect()
}

/// Only a warning: the cluster works, but its idle timeout cannot fire.
fn unknown_idleness(ctx: &Context) -> Option<Finding> {
    let summary = format!(
        "the idle timeout has no effect while Ray cannot be asked: {}",
        ctx.ray.lifecycle?.idle_error?
    );
    let fix =
        "Let the operator reach the head's dashboard, or set heliostat.dev/idle-timeout to off.";
    Some(ctx.finding(PAGE, Severity::Warning, summary, fix))
}

fn outage(ctx: &Context) -> Option<Finding> {
    let Outage { dashboard, since, error } = ctx.ray.outage?;
    let (pod, port) = (&dashboard.pod, dashboard.port);
    let error = error.map(|error| format!(": {}", without_traceback(error))).unwrap_or_default();
    let summary = format!(
        "head pod {pod} is ready, but the operator cannot reach its dashboard on port {port}{error}"
    );
    let fix = format!(
        "Allow traffic from the operator's pod to port {port}, or run the operator with \
         --use-kubernetes-proxy."
    );
    ctx.has_elapsed(since, GRACE_SECONDS).then(|| ctx.finding(PAGE, Severity::Error, summary, fix))
}
