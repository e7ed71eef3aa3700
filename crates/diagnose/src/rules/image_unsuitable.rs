use model::diagnosis::{Code, Severity};

use crate::read::crashes::Crash;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("image-unsuitable"),
    title: "The image cannot run the workload",
    text: "\
The image must be built for the node's CPU architecture. A Ray image also needs `/bin/bash`, `ray`
on the `PATH`, and the `ray[default]` extra, which provides the dashboard and the health checks.

If `ray` is on the `PATH` only in a login shell, as in some Conda images, set `PATH` in the
container's `env`, or run the operator with `ENABLE_LOGIN_SHELL=true`.",
};

const INSTALL_EXTRA: &str = "Build the image with `pip install \"ray[default]\"`.";
/// By this time a head has logged its start-up message, and a healthy head is ready.
const HEAD_START_SECONDS: i64 = 45;

/// Phrases in a crashed container's output, the cause that they indicate, and the fix. The first
/// two entries also apply to training jobs.
const SIGNATURES: &[(&[&str], &str, &str)] = &[
    (
        &["exec format error"],
        "is built for another processor",
        "Build it for the node's processor, or select other nodes.",
    ),
    (
        &["\"/bin/bash\": stat", "/bin/bash: no such file", "`/bin/bash` not found"],
        "has no /bin/bash",
        "Use an image that has bash.",
    ),
    (
        &[
            "ray: command not found",
            "ray: not found",
            "python3: command not found",
            "No module named 'ray'",
        ],
        "has no ray on its PATH",
        "Use an image with Ray, or set PATH in the container's env.",
    ),
    (&["ray[default]", "Cannot include dashboard"], "lacks Ray's dashboard", INSTALL_EXTRA),
];

fn check(ctx: &Context) -> Vec<Finding> {
    ctx.crashes()
        .iter()
        .filter_map(|crash| explain(ctx, crash))
        .chain(head_without_dashboard(ctx))
        .collect()
}

fn explain(ctx: &Context, crash: &Crash) -> Option<Finding> {
    let signatures = if ctx.ranks.is_some() { &SIGNATURES[..2] } else { SIGNATURES };
    let (_, fault, fix) =
        signatures.iter().find(|(phrases, ..)| crash.line_with(phrases).is_some())?;
    Some(crash.finding(
        ctx,
        PAGE,
        format!("image {} {fault}, so {} fails", crash.container.image, crash.describe()),
        fix,
    ))
}

/// Without the `default` extra, Ray starts with no error. The only sign is that its start-up
/// message does not mention `ray job submit`.
fn head_without_dashboard(ctx: &Context) -> Option<Finding> {
    let head = ctx.head().filter(|_| ctx.ray.job.is_none())?;
    let ray = head.containers.first().filter(|ray| {
        !ray.ready && ctx.ray.cluster.is_some_and(|ray| ray.spec.head().has_dashboard())
    })?;
    let started = ray.state.running.as_ref()?.started_at?;
    let log =
        ctx.has_elapsed(started, HEAD_START_SECONDS).then(|| ctx.log(head, ray, false))??.ok()?;
    let startup_message = crate::read::between(log, "Next steps", "To terminate the Ray runtime")?;
    let summary = format!(
        "Ray started without its dashboard in pod {}; image {} probably lacks it",
        head.meta.name, ray.image
    );
    let evidence = ["the head is not ready, and `ray start` named no dashboard address"];
    (!startup_message.contains("ray job submit"))
        .then(|| ctx.finding(PAGE, Severity::Error, summary, INSTALL_EXTRA).with_evidence(evidence))
}
