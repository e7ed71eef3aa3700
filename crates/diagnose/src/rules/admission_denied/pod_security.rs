//! Builds the patch that makes a workload comply with the `restricted` Pod Security level.

use model::ray::job::SPEC_DIGESTS;
use model::ray::job_status::JobStatus;
use serde_json::{Value, json};

use crate::context::Context;
use crate::read::json::{items, text};
use crate::read::templates::{Template, templates};

/// `None` if the rejection is not for the `restricted` level, or if there is nothing to add.
pub fn fix_for_pod_security(
    ctx: &Context,
    refusal: &str,
    is_for_submitter: bool,
) -> Option<String> {
    let spec = ctx.raw_spec();
    let patch: Vec<Value> =
        templates(spec).iter().flat_map(template_patch).chain(autoscaler_patch(ctx)).collect();
    if patch.is_empty() || !refusal.contains("PodSecurity \"restricted") {
        return None;
    }
    if ctx.meta.uid.is_empty() {
        let line =
            |edit: &Value| format!("\n{}: {}", field_path(text(&edit["path"])), edit["value"]);
        let lines: String = patch.iter().map(line).collect();
        return Some(format!(
            "Add this minimal securityContext, and remove any other setting that the error \
             names:{lines}"
        ));
    }
    let (kind, name) = (ctx.kind.name().to_lowercase(), &ctx.meta.name);
    let apply = |object: String, patch: &[Value]| {
        ctx.kubectl(format!(
            "patch {object} --type=json -p '{}'",
            json!(patch).to_string().replace('\'', r"'\''")
        ))
    };
    let own = apply(format!("{kind} {name}"), &patch);
    let commands = match ctx.ray.job.filter(|job| !job.status.ray_cluster_name.is_empty()) {
        None => own,
        Some(job) => {
            let cluster = format!("raycluster {}", job.status.ray_cluster_name);
            match job.status.job_status {
                // Heliostat restarts an unsubmitted job after an edit. KubeRay recreates a child
                // only after the child is deleted.
                JobStatus::Unseen if ctx.meta.annotation(SPEC_DIGESTS).is_some() => own,
                JobStatus::Unseen if is_for_submitter => {
                    own + &ctx.kubectl(format!("delete job {name}"))
                }
                JobStatus::Unseen => own + &ctx.kubectl(format!("delete {cluster}")),
                _ => apply(
                    cluster,
                    &patch.iter().filter_map(retarget_to_cluster).collect::<Vec<_>>(),
                ),
            }
        }
    };
    Some(format!(
        "Add this minimal securityContext, and remove any other setting that the error \
         names:{commands}"
    ))
}

fn retarget_to_cluster(edit: &Value) -> Option<Value> {
    let path = text(&edit["path"]).strip_prefix("/spec/rayClusterSpec")?;
    Some(json!({"op": edit["op"], "path": format!("/spec{path}"), "value": edit["value"]}))
}

fn json_pointer(path: &str) -> String {
    format!("/{}", path.replace(['.', '['], "/").replace(']', ""))
}

fn field_path(pointer: &str) -> String {
    let step = |step: &str| {
        if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") }
    };
    pointer.split('/').map(step).collect::<String>().trim_start_matches('.').to_owned()
}

fn restricted_container_context() -> Value {
    json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}})
}

fn template_patch(template: &Template) -> Vec<Value> {
    let (pointer, spec) = (json_pointer(&template.path) + "/spec", &template.value["spec"]);
    let for_pod = json!({
        "runAsNonRoot": true,
        "runAsUser": 1000,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let containers = ["initContainers", "containers"].into_iter().flat_map(|list| {
        let pointer = format!("{pointer}/{list}");
        let containers = items(&spec[list]).iter().enumerate();
        containers.map(move |(index, it)| {
            security_context_patch(
                format!("{pointer}/{index}"),
                it,
                &restricted_container_context(),
            )
        })
    });
    [security_context_patch(pointer.clone(), spec, &for_pod)]
        .into_iter()
        .chain(containers)
        .flatten()
        .collect()
}

/// The autoscaler container is not in a template. Its `securityContext` comes from
/// `autoscalerOptions`.
fn autoscaler_patch(ctx: &Context) -> Option<Value> {
    let ray = ctx.ray.cluster.filter(|ray| ray.spec.enable_in_tree_autoscaling)?;
    let pointer = json_pointer(ray.path) + "/autoscalerOptions";
    match ctx.raw_spec().pointer(pointer.strip_prefix("/spec")?) {
        Some(options) => security_context_patch(pointer, options, &restricted_container_context()),
        None => Some(json!({
            "op": "add",
            "path": pointer,
            "value": {"securityContext": restricted_container_context()},
        })),
    }
}

/// The JSON Patch operation that adds the `needed` fields to one `securityContext`. A user ID or
/// seccomp profile that is already compliant is kept.
fn security_context_patch(pointer: String, fields: &Value, needed: &Value) -> Option<Value> {
    let written =
        fields.get("securityContext").and_then(Value::as_object).cloned().unwrap_or_default();
    let mut context = written.clone();
    for (field, value) in needed.as_object().into_iter().flatten() {
        let own = context.entry(field).or_insert(Value::Null);
        match field.as_str() {
            "runAsUser" if own.as_i64().is_some_and(|user| user != 0) => {}
            "seccompProfile" if own["type"] == "Localhost" => {}
            "capabilities" if own["add"] == json!(["NET_BIND_SERVICE"]) => {
                own["drop"] = value["drop"].clone()
            }
            _ => *own = value.clone(),
        }
    }
    (context != written)
        .then(|| json!({"op": "add", "path": pointer + "/securityContext", "value": context}))
}
