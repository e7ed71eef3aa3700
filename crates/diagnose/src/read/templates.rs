//! Finds the pod templates in the raw spec of a workload of any kind.

use serde_json::Value;

use super::api::Labels;
use super::json::{items, text};
use crate::rules::unknown_field::join;

pub struct Template<'a> {
    pub path: String,
    /// A Ray group, a training job's role or a replicated job. Empty for a submitter.
    pub group: &'a str,
    pub value: &'a Value,
}

/// The templates that the workload uses. For example, `rayClusterSpec` is skipped if
/// `clusterSelector` is set.
pub fn templates(spec: &Value) -> Vec<Template<'_>> {
    let mut all = Vec::new();
    collect("spec", spec, &mut all);
    all.retain(|template| template.value.is_object());
    all
}

fn collect<'a>(path: &str, spec: &'a Value, all: &mut Vec<Template<'a>>) {
    let is_selecting =
        spec["clusterSelector"].as_object().is_some_and(|selector| !selector.is_empty());
    let has_submitter = matches!(text(&spec["submissionMode"]), "" | "K8sJobMode");
    let of = |path: &str, group, holder: &'a Value| Template {
        path: join(path, "template"),
        group,
        value: &holder["template"],
    };
    for (field, value) in spec.as_object().into_iter().flatten() {
        let path = join(path, field);
        match &**field {
            "rayClusterSpec" if is_selecting => {}
            "rayClusterSpec" | "rayClusterConfig" | "jobTemplate" => collect(&path, value, all),
            "headGroupSpec" => all.push(of(&path, model::ray::keys::HEAD_GROUP, value)),
            "workerGroupSpecs" => {
                let groups = items(value).iter().enumerate();
                all.extend(groups.map(|(index, group)| {
                    of(&format!("{path}[{index}]"), text(&group["groupName"]), group)
                }));
            }
            "replicatedJobs" => {
                all.extend(items(value).iter().enumerate().map(|(index, job)| {
                    let path = format!("{path}[{index}].template.spec");
                    of(&path, text(&job["name"]), &job["template"]["spec"])
                }));
            }
            "submitterPodTemplate" if has_submitter => {
                all.push(Template { path, group: "", value })
            }
            _ if field.ends_with("ReplicaSpecs") => {
                all.extend(
                    value
                        .as_object()
                        .into_iter()
                        .flatten()
                        .map(|(role, it)| of(&join(&path, role), role, it)),
                );
            }
            _ => {}
        }
    }
}

/// The Ray group, training role or replicated job in a pod's labels. Empty for a submitter.
pub fn group_of<'a>(labels: &Labels<'a>) -> &'a str {
    let keys = [
        model::ray::keys::GROUP,
        model::training::keys::REPLICA_TYPE,
        model::jobset::keys::REPLICATED_JOB,
    ];
    keys.into_iter().find_map(|key| labels.get(key).copied()).unwrap_or_default()
}

pub fn is_suspended(spec: &Value) -> bool {
    [spec, &spec["runPolicy"], &spec["rayClusterConfig"]]
        .iter()
        .any(|holder| holder["suspend"] == true)
}
