//! Optional features whose settings contradict each other.

use crate::meta::Meta;
use crate::ray::cluster::RayClusterSpec;
use crate::ray::keys;
use crate::ray::options::{AuthMode, AutoscalerVersion};
use crate::workload::Violations;

const V2_SWITCH: &str = "RAY_enable_autoscaler_v2";

pub fn check(spec: &RayClusterSpec, path: &str, meta: &Meta, violations: &mut Violations) {
    autoscaling(spec, path, violations);
    fault_tolerance(spec, path, meta, violations);
    authentication(spec, path, violations);
}

fn head_env(path: &str) -> String {
    format!("{path}.headGroupSpec.template.spec.containers[0].env")
}

fn autoscaling(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let options = spec.autoscaler_options.as_ref();
    let version = options.and_then(|options| options.version);
    let switch = spec.head().container().env(V2_SWITCH);
    let switched_on = switch.is_some_and(|var| matches!(&*var.value, "1" | "true"));
    let is_v2 = version == Some(AutoscalerVersion::V2) || switched_on;
    let use_v2 = format!("Set {path}.autoscalerOptions.version to v2, or remove the field.");

    let idle_timeout = options.and_then(|options| options.idle_timeout_seconds);
    violations.at_least(format!("{path}.autoscalerOptions.idleTimeoutSeconds"), idle_timeout, 0);
    for (index, group) in spec.worker_group_specs.iter().enumerate() {
        let field = |name: &str| format!("{path}.workerGroupSpecs[{index}].{name}");
        violations.at_least(field("idleTimeoutSeconds"), group.idle_timeout_seconds, 0);
        if group.idle_timeout_seconds.is_some() && !is_v2 {
            violations.add(field("idleTimeoutSeconds"), "needs autoscaler v2", &use_v2);
        }
        if group.priority != 0 && !(is_v2 && spec.ray_is_at_least(2, 56)) {
            violations.add(field("priority"), "needs autoscaler v2 and a rayVersion of 2.56.0 or later", &use_v2);
        }
        if group.suspend && spec.enable_in_tree_autoscaling {
            violations.add(field("suspend"), "cannot be used with autoscaling", "Set maxReplicas to 0 instead.");
        }
    }
    if !spec.enable_in_tree_autoscaling {
        if switched_on {
            let fix = format!("Set {path}.enableInTreeAutoscaling, or remove the variable.");
            violations.add(head_env(path), format!("sets {V2_SWITCH} while autoscaling is off"), fix);
        }
        return;
    }
    if version.is_some() && switch.is_some() {
        let problem = format!("sets {V2_SWITCH}, which autoscalerOptions.version also does");
        violations.add(head_env(path), problem, "Remove the variable.");
    }
    for (path, node) in spec.nodes(path) {
        if version == Some(AutoscalerVersion::V2) && !matches!(&*node.template.spec.restart_policy, "" | "Never") {
            let path = format!("{path}.template.spec.restartPolicy");
            violations.add(path, "must be Never with autoscaler v2", "Set it to Never, or remove it.");
        }
    }
}

fn fault_tolerance(spec: &RayClusterSpec, path: &str, meta: &Meta, violations: &mut Violations) {
    let head = spec.head();
    let options = format!("{path}.gcsFaultToleranceOptions");
    let has_options = spec.gcs_fault_tolerance_options.is_some();
    let only_options = format!("Use {options} alone.");

    if !spec.is_fault_tolerant(meta) && head.container().env("RAY_REDIS_ADDRESS").is_some() {
        let fix = format!("Move the address to {options}.redisAddress.");
        violations.add(head_env(path), "sets RAY_REDIS_ADDRESS while fault tolerance is off", fix);
    }
    for annotation in [keys::FAULT_TOLERANT, keys::STORAGE_NAMESPACE] {
        if has_options && meta.annotation(annotation).is_some_and(|value| !value.is_empty()) {
            violations.add(&options, format!("conflicts with the annotation {annotation}"), &only_options);
        }
    }
    let variables = [("REDIS_USERNAME", true), ("REDIS_PASSWORD", has_options), ("RAY_REDIS_ADDRESS", has_options)];
    for (variable, is_reserved) in variables {
        if is_reserved && head.container().env(variable).is_some() {
            violations.add(head_env(path), format!("may not set {variable}"), &only_options);
        }
    }
    for (param, is_reserved) in [("redis-username", true), ("redis-password", has_options)] {
        if is_reserved && head.params.contains_key(param) {
            violations.add(format!("{path}.headGroupSpec.rayStartParams.{param}"), "is not allowed", &only_options);
        }
    }
}

fn authentication(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let Some(auth) = &spec.auth_options else { return };
    let uses_token = auth.mode == Some(AuthMode::Token);
    let minor = if auth.enable_k8s_token_auth { 55 } else { 52 };
    if uses_token && !spec.ray_is_at_least(2, minor) {
        let problem = format!("must be 2.{minor}.0 or later for these authOptions");
        violations.add(format!("{path}.rayVersion"), problem, "Set it to the version of Ray in the image.");
    }
    if auth.enable_k8s_token_auth && (!uses_token || !auth.secret_name.is_empty()) {
        let path = format!("{path}.authOptions.enableK8sTokenAuth");
        violations.add(path, "needs mode token and no secretName", "Set mode to token, and remove secretName.");
    }
}
