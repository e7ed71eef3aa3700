//! The rules that the schema cannot state.

use super::{CLUSTER_PATH, INITIALIZING_TIMEOUT, RayServiceSpec, Strategy};
use crate::annotations;
use crate::meta::Meta;
use crate::workload::Violations;

pub fn check(spec: &RayServiceSpec, meta: &Meta, violations: &mut Violations) {
    if let Err(cause) = spec.serve_config() {
        let fix = "Correct the YAML. Lines count from the start of serveConfigV2.";
        violations.add("spec.serveConfigV2", format!("cannot be read: {cause}"), fix);
    }
    let timeout = meta.annotation(INITIALIZING_TIMEOUT).filter(|text| !text.is_empty());
    if let Some(Err(cause)) = timeout.map(annotations::duration) {
        let path = annotations::path(INITIALIZING_TIMEOUT);
        violations.add(
            path,
            format!("cannot be read: {cause}"),
            "Write one such as 90s, 10m or 1h30m.",
        );
    }
    violations.at_least(
        "spec.rayClusterDeletionDelaySeconds",
        spec.ray_cluster_deletion_delay_seconds,
        0,
    );
    cluster(spec, meta, violations);
    if spec.strategy() == Some(Strategy::Incremental) {
        steps(spec, violations);
    }
}

fn cluster(spec: &RayServiceSpec, meta: &Meta, violations: &mut Violations) {
    let cluster = &spec.ray_cluster_config;
    crate::ray::validate::cluster(cluster, CLUSTER_PATH, meta, violations);
    if cluster.auth_options.as_ref().is_some_and(|auth| auth.enable_k8s_token_auth) {
        let path = format!("{CLUSTER_PATH}.authOptions.enableK8sTokenAuth");
        violations.add(
            path,
            "cannot be used in a RayService",
            "Remove it; mode token alone works.",
        );
    }
    if cluster.upgrade_strategy.as_ref().is_some_and(|strategy| strategy.r#type.is_some()) {
        let path = format!("{CLUSTER_PATH}.upgradeStrategy");
        violations.add(
            path,
            "cannot be used in a RayService",
            "Remove it; spec.upgradeStrategy governs upgrades.",
        );
    }
    if !cluster.head().has_dashboard() {
        let path = format!("{CLUSTER_PATH}.headGroupSpec.rayStartParams.include-dashboard");
        violations.add(
            path,
            "is false, but applications are deployed through the dashboard",
            "Remove it.",
        );
    }
    if spec.exclude_head_pod_from_serve_svc && cluster.worker_group_specs.is_empty() {
        let fix = "Add a worker group, or remove this field.";
        violations.add("spec.excludeHeadPodFromServeSvc", "leaves no pod to send requests to", fix);
    }
}

fn steps(spec: &RayServiceSpec, violations: &mut Violations) {
    const PATH: &str = "spec.upgradeStrategy.clusterUpgradeOptions";
    if !spec.ray_cluster_config.enable_in_tree_autoscaling {
        let problem =
            "is not true, but an incremental upgrade grows the new cluster through the autoscaler";
        violations.add(
            format!("{CLUSTER_PATH}.enableInTreeAutoscaling"),
            problem,
            "Set it, or use type NewCluster.",
        );
    }
    let Some(steps) = spec.steps() else {
        return violations.add(
            PATH,
            "is missing",
            "Give stepSizePercent, intervalSeconds and gatewayClassName.",
        );
    };
    let (surge, step) = (steps.max_surge_percent, steps.step_size_percent);
    if !(0..=100).contains(&surge) {
        violations.add(format!("{PATH}.maxSurgePercent"), format!("is {surge}"), "Use 0 to 100.");
    } else if !(0..=surge).contains(&step) {
        let fix = format!("Use 0 to {surge}, which is maxSurgePercent.");
        violations.add(format!("{PATH}.stepSizePercent"), format!("is {step}"), fix);
    }
    violations.at_least(format!("{PATH}.intervalSeconds"), steps.interval_seconds, 1);
    if steps.gateway_class_name.is_empty() {
        violations.add(
            format!("{PATH}.gatewayClassName"),
            "is empty",
            "Name one from `kubectl get gatewayclasses`.",
        );
    }
}
