use model::diagnosis::{Code, Severity};

use crate::read::mentions;
use crate::read::pods::{Alike, group};

use super::Rule;
use crate::case::Case;
use crate::finding::Symptom;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("missing-reference"),
    title: "Something that the workload names does not exist",
    text: "\
A pod template names a ServiceAccount, Secret, ConfigMap, key, PersistentVolumeClaim, PriorityClass or RuntimeClass that
is not there, or a RayJob selects a cluster that is not.

Create it in the workload's namespace, and the workload goes on by itself.",
};

const NOT_THERE: &[&str] =
    &["\" not found", "couldn't find key", "non-existent", "no PriorityClass with name"];
const FIX: &str = "Create it in the workload's namespace, or correct the name in the template.";

fn check(case: &Case) -> Vec<Finding> {
    let selected = case.missing.map(|key| {
        let fix = format!(
            "Create it in namespace {}, or recreate this workload with the right name.",
            key.namespace
        );
        let finding = case.finding(PAGE, Severity::Error, format!("{key} does not exist"), fix);
        Finding {
            upstream_reason: Some("RayClusterNotFound"),
            ..finding.at("spec.clusterSelector")
        }
    });
    let refused = case
        .refused(NOT_THERE)
        .into_iter()
        .filter(|refused| refused.message.contains("is forbidden"));
    let refused = refused.map(|refused| refused.finding(case, PAGE, FIX));

    let in_env = case
        .waiting_for(&["CreateContainerConfigError"])
        .into_iter()
        .map(|(pod, _, message)| (message, pod, message));
    let in_env = group(in_env)
        .into_iter()
        .filter_map(|pods| of_pods(case, &pods, pods.detail, Symptom::ContainerConfig));
    let verdicts = case
        .unready_pods()
        .into_iter()
        .filter_map(|pod| Some((pod, &*pod.unplaced.as_ref()?.verdict.as_ref()?.message)));
    let claims = group(verdicts.map(|(pod, message)| (message, pod, message))).into_iter();
    let claims = claims.filter_map(|pods| of_pods(case, &pods, pods.detail, Symptom::Unscheduled));
    let mounts = case
        .stalled_setups()
        .into_iter()
        .filter_map(|(pods, message)| of_pods(case, &pods, message, Symptom::PodSetup));
    selected.into_iter().chain(refused).chain(in_env).chain(claims).chain(mounts).collect()
}

fn of_pods<T>(
    case: &Case,
    pods: &Alike<T>,
    message: &str,
    symptom: fn(String) -> Symptom,
) -> Option<Finding> {
    let cause = message.split(". preemption").next().filter(|cause| mentions(cause, NOT_THERE))?;
    let finding =
        case.finding(PAGE, Severity::Error, format!("{} cannot start: {cause}", pods.who()), FIX);
    Some(finding.with_evidence([pods.affected()]).explaining(symptom(message.to_owned())))
}
