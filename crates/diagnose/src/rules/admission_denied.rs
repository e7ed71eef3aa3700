use model::diagnosis::Code;
use model::ray::job::SPEC_DIGESTS;
use model::ray::job_status::JobStatus;
use serde_json::{Value, json};

use crate::read::json::{items, text};
use crate::read::refusals::RejectedWrite;
use crate::read::templates::{Template, templates};

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("admission-denied"),
    title: "Admission control rejected a pod or another child object",
    text: "\
Pod Security admission, a ValidatingAdmissionPolicy or a webhook rejected an object that the
workload needs, or a webhook could not be reached. The summary quotes the error. The operator
retries at least every 10 seconds.

Ray needs no privileges, so do not lower the namespace's Pod Security level. For the `restricted`
level, the suggested patch adds only the `securityContext` fields that the pod templates lack. It
sets `runAsUser: 1000`, the user in Ray's images, because the kubelet rejects `runAsNonRoot` if
the image's user is root or is not numeric.

`heliostat doctor` also reports a webhook of KubeRay or the Training Operator that has no backend.
Such a webhook can remain after its operator is removed, and then no workload of its kinds can be
created or edited.",
};

pub const PHRASES: &[&str] = &[
    "violates PodSecurity",
    "admission webhook",
    "failed calling webhook",
    "AdmissionPolicy",
    "security context constraint",
    "PodSecurityPolicy",
];

fn check(ctx: &Context) -> Vec<Finding> {
    let field = ctx.ray.cluster.map_or("spec", |ray| ray.path);
    let finding = |refused: &RejectedWrite| refused.finding(ctx, PAGE, fix(ctx, refused)).at(field);
    ctx.rejected_writes(PHRASES).iter().map(finding).collect()
}

fn fix(ctx: &Context, refused: &RejectedWrite) -> String {
    if let Some(webhook) = refused.quoted("failed calling webhook ") {
        return format!(
            "Restore the webhook {webhook}, or delete its configuration if its controller was uninstalled:\n\
             kubectl get mutatingwebhookconfigurations,validatingwebhookconfigurations"
        );
    }
    let general = "Change the template to comply with the quoted policy, or ask the policy's owner for an exception.";
    fix_for_pod_security(ctx, refused.message, refused.is_for_submitter)
        .unwrap_or_else(|| general.to_owned())
}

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
            "Add this minimal securityContext, and remove any other setting that the error names:{lines}"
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
        "Add this minimal securityContext, and remove any other setting that the error names:{commands}"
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
    let for_pod = json!({"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}});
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
        None => Some(
            json!({"op": "add", "path": pointer, "value": {"securityContext": restricted_container_context()}}),
        ),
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
