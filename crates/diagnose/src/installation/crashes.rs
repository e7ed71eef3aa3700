//! Explains why an operator's container crashed.

use model::diagnosis::Severity;
use model::view::{ContainerStatus, Pod};
use serde_json::json;

use super::Operator;
use super::health::PAGE;
use crate::Finding;
use crate::context::Context;
use crate::read::{between, mentions};

/// How long a crash is still reported. An operator that is waiting for its caches to sync looks
/// healthy between crashes.
const RECENT_SECONDS: i64 = 600;
const MISSING_KIND: &[&str] = &["no matches for kind", "if kind is a CRD, it should be installed"];
const THROTTLED: &[&str] = &["client-side throttling", "Throttling request took"];

pub fn has_crashed(container: &ContainerStatus, ctx: &Context) -> bool {
    let end = container.state.terminated.as_ref().or(container.last_state.terminated.as_ref());
    end.is_some_and(|end| {
        !container.ready || end.finished_at.is_some_and(|at| !ctx.has_elapsed(at, RECENT_SECONDS))
    })
}

pub fn explain(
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
        let fix = "Install the CRDs of the operator's release, or Heliostat's:\n\
                   heliostat crds --apply";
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
            json!({"name": *container.name, "livenessProbe": {"initialDelaySeconds": delay}});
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
