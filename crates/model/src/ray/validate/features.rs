//! Checks the optional features for settings that contradict each other.

use crate::meta::Meta;
use crate::ray::cluster::{AUTOSCALER_V2_SWITCH as V2_SWITCH, RayClusterSpec};
use crate::ray::keys;
use crate::ray::options::{AuthMode, AutoscalerVersion, NetworkPolicyMode};
use crate::workload::Violations;

pub fn check(spec: &RayClusterSpec, path: &str, meta: &Meta, violations: &mut Violations) {
    autoscaling(spec, path, violations);
    fault_tolerance(spec, path, meta, violations);
    backend(spec, path, violations);
    authentication(spec, path, violations);
    isolation(spec, path, violations);
    collector(spec, path, violations);
}

fn head_env(path: &str) -> String {
    format!("{path}.headGroupSpec.template.spec.containers[0].env")
}

fn autoscaling(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let options = spec.autoscaler_options.as_ref();
    let version = options.and_then(|options| options.version);
    let switch = spec.head().container().env(V2_SWITCH);
    let switched_on = switch.is_some_and(|var| matches!(&*var.value, "1" | "true"));
    let is_v2 = spec.has_autoscaler_v2();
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
            violations.add(
                field("priority"),
                "needs autoscaler v2 and a rayVersion of 2.56.0 or later",
                &use_v2,
            );
        }
        if group.suspend && spec.enable_in_tree_autoscaling {
            violations.add(
                field("suspend"),
                "cannot be used with autoscaling",
                "Set maxReplicas to 0 instead.",
            );
        }
    }
    if !spec.enable_in_tree_autoscaling {
        if switched_on {
            let fix = format!("Set {path}.enableInTreeAutoscaling, or remove the variable.");
            violations.add(
                head_env(path),
                format!("sets {V2_SWITCH} while autoscaling is off"),
                fix,
            );
        }
        return;
    }
    if version.is_some() && switch.is_some() {
        let problem = format!("sets {V2_SWITCH}, which autoscalerOptions.version also does");
        violations.add(head_env(path), problem, "Remove the variable.");
    }
    for (path, node) in spec.nodes(path) {
        if version == Some(AutoscalerVersion::V2)
            && !matches!(&*node.template.spec.restart_policy, "" | "Never")
        {
            let path = format!("{path}.template.spec.restartPolicy");
            violations.add(
                path,
                "must be Never with autoscaler v2",
                "Set it to Never, or remove it.",
            );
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
            violations.add(
                &options,
                format!("conflicts with the annotation {annotation}"),
                &only_options,
            );
        }
    }
    let variables = [
        ("REDIS_USERNAME", true),
        ("REDIS_PASSWORD", has_options),
        ("RAY_REDIS_ADDRESS", has_options),
    ];
    for (variable, is_reserved) in variables {
        if is_reserved && head.container().env(variable).is_some() {
            violations.add(head_env(path), format!("may not set {variable}"), &only_options);
        }
    }
    for (param, is_reserved) in [("redis-username", true), ("redis-password", has_options)] {
        if is_reserved && head.params.contains_key(param) {
            violations.add(
                format!("{path}.headGroupSpec.rayStartParams.{param}"),
                "is not allowed",
                &only_options,
            );
        }
    }
}

fn backend(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let Some(options) = &spec.gcs_fault_tolerance_options else { return };
    let field = |name: &str| format!("{path}.gcsFaultToleranceOptions.{name}");
    let Some(storage) = spec.embedded_storage() else {
        if options.storage.is_some() {
            violations.add(
                field("storage"),
                "is only for the rocksdb backend",
                "Set backend to rocksdb, or remove it.",
            );
        }
        return;
    };
    let for_redis = [
        ("redisAddress", !options.redis_address.is_empty()),
        ("redisUsername", options.redis_username.is_some()),
        ("redisPassword", options.redis_password.is_some()),
        ("externalStorageNamespace", !options.external_storage_namespace.is_empty()),
    ];
    for (name, _) in for_redis.into_iter().filter(|(_, is_set)| *is_set) {
        violations.add(field(name), "cannot be used with the rocksdb backend", "Remove it.");
    }
    let describes_a_claim = storage.size.is_some()
        || storage.storage_class_name.is_some()
        || !storage.access_modes.is_empty();
    if describes_a_claim && !storage.claim_name.is_empty() {
        let fix = "Name a claim of yours, or describe one to create.";
        violations.add(
            field("storage.claimName"),
            "conflicts with size, storageClassName and accessModes",
            fix,
        );
    }
}

fn isolation(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let Some(policy) = &spec.network_policy else { return };
    let field = |name: &str| format!("{path}.networkPolicy.{name}");
    let mut all =
        vec![(field("head"), policy.head.as_ref()), (field("worker"), policy.worker.as_ref())];
    for (index, group) in policy.worker_groups.iter().enumerate() {
        let path = field(&format!("workerGroups[{index}]"));
        if spec.worker_group_specs.iter().all(|known| known.group_name != group.group_name) {
            violations.add(
                format!("{path}.groupName"),
                "names no worker group",
                "Correct it, or remove the entry.",
            );
        }
        all.push((path, Some(&group.rules)));
    }
    for (path, rules) in all.into_iter().filter_map(|(path, rules)| Some((path, rules?))) {
        let idle = match policy.mode {
            NetworkPolicyMode::DenyAllEgress if !rules.ingress_rules.is_empty() => "ingressRules",
            NetworkPolicyMode::DenyAllIngress if !rules.egress_rules.is_empty() => "egressRules",
            _ => continue,
        };
        let problem =
            format!("have no effect, since mode {:?} leaves that direction open", policy.mode);
        violations.add(format!("{path}.{idle}"), problem, "Remove them, or use mode DenyAll.");
    }
}

fn collector(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let path = format!("{path}.historyServerOptions.collectorOptions");
    let Some(collector) = spec.collector().filter(|collector| !collector.image.is_empty()) else {
        if spec.history_server_options.is_some() {
            violations.add(path + ".image", "is missing", "Name the collector's image.");
        }
        return;
    };
    let variable = |name: &str| collector.env.iter().rfind(|it| it.name == name);
    let value = |name: &str| variable(name).map(|it| it.value.to_lowercase()).unwrap_or_default();
    let (secret, url) = ("AZURE_STORAGE_CONNECTION_STRING", "AZURE_STORAGE_ACCOUNT_URL");
    let needed = match (&*value("STORAGE_BACKEND"), &*value("AZURE_STORAGE_AUTH_MODE")) {
        ("", _) => {
            return violations.add(
                path + ".env",
                "gives STORAGE_BACKEND no value",
                "Set it to S3, GCS, AZUREBLOB or ALIYUNOSS.",
            );
        }
        ("gcs", _) => vec!["GCS_BUCKET"],
        ("s3", _) => vec!["S3_REGION"],
        ("aliyunoss", _) => vec!["OSS_BUCKET", "OSS_ENDPOINT", "OSS_REGION"],
        ("azureblob", "workload_identity" | "default") => vec![url],
        ("azureblob", mode) if mode == "connection_string" || variable(url).is_none() => {
            vec![secret]
        }
        _ => Vec::new(),
    };
    for name in needed
        .into_iter()
        .filter(|name| variable(name).is_none_or(|it| it.value.is_empty() && it.rest.is_empty()))
    {
        violations.add(
            format!("{path}.env"),
            format!("lacks {name}, which its STORAGE_BACKEND needs"),
            "Add it.",
        );
    }
}

fn authentication(spec: &RayClusterSpec, path: &str, violations: &mut Violations) {
    let Some(auth) = &spec.auth_options else { return };
    let uses_token = auth.mode != Some(AuthMode::Disabled);
    let minor = if auth.enable_k8s_token_auth { 55 } else { 52 };
    if uses_token && !spec.ray_is_at_least(2, minor) {
        let problem = format!("must be 2.{minor}.0 or later for these authOptions");
        violations.add(
            format!("{path}.rayVersion"),
            problem,
            "Set it to the version of Ray in the image.",
        );
    }
    if auth.enable_k8s_token_auth && (!uses_token || !auth.secret_name.is_empty()) {
        let path = format!("{path}.authOptions.enableK8sTokenAuth");
        violations.add(
            path,
            "needs mode token and no secretName",
            "Set mode to token, and remove secretName.",
        );
    }
}
