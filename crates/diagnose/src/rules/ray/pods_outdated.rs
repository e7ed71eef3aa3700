use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;
use model::annotations::{DRAIN_TIMEOUT, UPGRADE_STRATEGY};
use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::ray::drift::{Drift, changed_fields};
use model::ray::keys::NodeType;
use model::ray::lifecycle::Strategy;
use model::view::Pod;
use model::workload::Stored;
use text::some_of;

use crate::context::{Context, OVERDUE_SECONDS};
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::PODS_OUTDATED,
    title: "Running pods do not match the current spec",
    text: "\
Some pods were created from an earlier spec. The summary names the fields that differ. By default,
as in KubeRay, running pods are kept and only new pods get the change. That is a warning. While an
update is replacing the pods, it is a note. A pod in which Ray has not started or keeps crashing
has no work to lose, so it is always replaced immediately.

To replace pods a few at a time, annotate the cluster with
`heliostat.dev/upgrade-strategy: RollingUpdate`. To replace them all at once, set
`upgradeStrategy.type: Recreate`. Pods that another operator created are always treated as up to
date.

A rolling update replaces the head only when Ray has no job, driver, actor or Serve application.
After five minutes of waiting this becomes a warning, unless the cluster's
`heliostat.dev/drain-timeout` annotation limits the wait.

The head Service is not updated either. Delete it, and the operator recreates it from the current
spec.",
};

const WAIT: &str = "Wait, or undo the edit.";

/// How a live RayCluster differs from its spec.
#[derive(Clone, Copy)]
pub struct LifecycleEvidence<'a> {
    pub drift: &'a [Drift],
    pub strategy: Strategy,
    /// The head Service's name, and the fields that have changed since it was created.
    pub service_drift: Option<(&'a str, &'a BTreeSet<String>)>,
    /// The error from asking Ray whether it is idle.
    pub idle_error: Option<&'a str>,
    /// The work that delays the replacement of an outdated head, or the error from asking Ray about
    /// it.
    pub work: Option<Result<&'a str, &'a str>>,
    pub head_timeout: Option<SignedDuration>,
    /// The children that are cached as raw objects, because their kind has no typed view.
    pub children: &'a [(Kind, Arc<Stored>)],
}

fn check(ctx: &Context) -> Vec<Finding> {
    pods(ctx).into_iter().chain(head_service(ctx)).collect()
}

fn head_service(ctx: &Context) -> Option<Finding> {
    let (name, fields) =
        ctx.ray.lifecycle?.service_drift.filter(|(_, fields)| !fields.is_empty())?;
    let summary = format!(
        "{} changed, and Service {name} keeps the earlier spec",
        some_of(&Vec::from_iter(fields))
    );
    let fix =
        "Undo the edit, or delete the Service so that it is recreated, which may change its IP \
         address and node ports:"
            .to_owned();
    Some(ctx.finding(
        PAGE,
        Severity::Warning,
        summary,
        fix + &ctx.kubectl(format!("delete service {name}")),
    ))
}

fn pods(ctx: &Context) -> Option<Finding> {
    let lifecycle = ctx.ray.lifecycle.filter(|lifecycle| !lifecycle.drift.is_empty())?;
    let has_head = lifecycle.drift.iter().any(|drift| drift.node_type == NodeType::Head);
    let changed = changed_fields(lifecycle.drift);
    let kept = format!("{changed} changed, and running pods keep the earlier spec");
    let finding = match lifecycle.strategy {
        Strategy::Keep if model::ray::has_ray_owner(ctx.meta) => {
            ctx.finding(PAGE, Severity::Note, kept, "Pods get the change as they are replaced.")
        }
        Strategy::Keep => {
            let cost = if has_head {
                " Without fault tolerance, a new head has none of the old one's actors or jobs."
            } else {
                ""
            };
            let roll = ctx.kubectl(format!(
                "annotate raycluster {} {UPGRADE_STRATEGY}=RollingUpdate --overwrite",
                ctx.meta.name
            ));
            ctx.finding(
                PAGE,
                Severity::Warning,
                kept,
                format!("Undo the edit, or have the pods replaced.{cost}{roll}"),
            )
        }
        Strategy::Roll if has_head => head_waits(ctx, lifecycle, &changed),
        Strategy::Roll | Strategy::Recreate => ctx.finding(
            PAGE,
            Severity::Note,
            format!("{changed} changed; pods are being replaced"),
            WAIT,
        ),
    };
    let groups = lifecycle.drift.iter().map(|drift| {
        let (pods, fields) =
            (Vec::from_iter(&drift.pods), Vec::from_iter(drift.fields.iter().cloned()));
        format!("{}: {}", some_of(&pods), fields.join(", "))
    });
    Some(finding.with_evidence(groups))
}

fn head_waits(ctx: &Context, lifecycle: LifecycleEvidence, changed: &str) -> Finding {
    let state = match lifecycle.work {
        Some(Ok(work)) => format!("; Ray has {work}"),
        Some(Err(error)) => format!("; Ray cannot be asked: {error}"),
        None => String::new(),
    };
    let summary =
        format!("{changed} changed; the head is replaced first, once Ray has no work{state}");
    let is_overdue = |head: &&Pod| {
        head.ray().draining_since.is_some_and(|since| ctx.has_elapsed(since, OVERDUE_SECONDS))
    };
    let Some(head) = ctx.head().filter(|_| lifecycle.head_timeout.is_none()).filter(is_overdue)
    else {
        return ctx.finding(PAGE, Severity::Note, summary, WAIT);
    };
    let fix = format!(
        "Wait, stop Ray's work, or limit the wait with {DRAIN_TIMEOUT}. To replace the head now, \
         and lose its work:"
    );
    ctx.finding(
        PAGE,
        Severity::Warning,
        summary,
        fix + &ctx.kubectl(format!("delete pod {}", head.meta.name)),
    )
}
