use model::diagnosis::{Code, Severity};

use crate::read::mentions;
use crate::read::pods::{AffectedPods, group};

use super::Rule;
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("missing-reference"),
    title: "The workload refers to an object that does not exist",
    text: "\
A pod template refers to a ServiceAccount, Secret, ConfigMap, PersistentVolumeClaim, PriorityClass
or RuntimeClass that does not exist, or to a missing key in a Secret or ConfigMap. This is also
reported when a RayJob's `clusterSelector` names a RayCluster that does not exist, or a TrainJob's
runtime does not exist.

Create the object, in the workload's namespace if it is namespaced. The workload then continues
automatically.",
};

const NOT_FOUND_PHRASES: &[&str] =
    &["\" not found", "couldn't find key", "non-existent", "no PriorityClass with name"];
const FIX: &str = "Create it in the workload's namespace, or correct the name in the template.";

fn check(ctx: &Context) -> Vec<Finding> {
    let selected = ctx.missing.map(|key| {
        if key.kind.is_template() {
            let fix = format!(
                "Create it, or recreate this job with one of these:{}",
                ctx.kubectl(format!("get {}", key.kind.plural()))
            );
            let finding = ctx.finding(PAGE, Severity::Error, format!("{key} does not exist"), fix);
            return finding.at("spec.runtimeRef.name");
        }
        let fix = format!(
            "Create it in namespace {}, or recreate this workload with the right name.",
            key.namespace
        );
        let finding = ctx.finding(PAGE, Severity::Error, format!("{key} does not exist"), fix);
        Finding {
            upstream_reason: Some("RayClusterNotFound"),
            ..finding.at("spec.clusterSelector")
        }
    });
    let refused = ctx
        .rejected_writes(NOT_FOUND_PHRASES)
        .into_iter()
        .filter(|refused| refused.message.contains("is forbidden"));
    let refused = refused.map(|refused| refused.finding(ctx, PAGE, FIX));

    let in_env = ctx
        .waiting_for(&["CreateContainerConfigError"])
        .into_iter()
        .map(|(pod, _, message)| (message, pod, message));
    let in_env = group(in_env)
        .into_iter()
        .filter_map(|pods| of_pods(ctx, &pods, pods.detail, Symptom::ContainerConfig));
    let verdicts = ctx
        .unready_pods()
        .into_iter()
        .filter_map(|pod| Some((pod, &*pod.unplaced.as_ref()?.verdict.as_ref()?.message)));
    let claims = group(verdicts.map(|(pod, message)| (message, pod, message))).into_iter();
    let claims = claims.filter_map(|pods| of_pods(ctx, &pods, pods.detail, Symptom::Unscheduled));
    let mounts = ctx
        .stalled_setups()
        .into_iter()
        .filter_map(|(pods, message)| of_pods(ctx, &pods, message, Symptom::PodSetup));
    selected.into_iter().chain(refused).chain(in_env).chain(claims).chain(mounts).collect()
}

fn of_pods<T>(
    ctx: &Context,
    pods: &AffectedPods<T>,
    message: &str,
    symptom: fn(String) -> Symptom,
) -> Option<Finding> {
    let cause =
        message.split(". preemption").next().filter(|cause| mentions(cause, NOT_FOUND_PHRASES))?;
    let finding = ctx.finding(
        PAGE,
        Severity::Error,
        format!("{} cannot start: {cause}", pods.describe()),
        FIX,
    );
    Some(finding.with_evidence([pods.evidence_line()]).with_symptom(symptom(message.to_owned())))
}
