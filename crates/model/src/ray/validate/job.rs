use crate::meta::Meta;
use crate::ray::job::{RayJobSpec, SubmissionMode};
use crate::ray::keys;
use crate::workload::Violations;

pub fn check(spec: &RayJobSpec, meta: &Meta, violations: &mut Violations) {
    cluster_choice(spec, meta, violations);
    submission(spec, violations);
    crate::annotations::check_job(meta, violations);
    violations.at_least("spec.backoffLimit", spec.backoff_limit, 0);
    violations.at_least("spec.activeDeadlineSeconds", spec.active_deadline_seconds, 1);
    violations.at_least("spec.preRunningDeadlineSeconds", spec.pre_running_deadline_seconds, 1);
    if spec.suspend && !spec.shutdown_after_job_finishes {
        violations.add(
            "spec.suspend",
            "needs shutdownAfterJobFinishes",
            "Set shutdownAfterJobFinishes to true.",
        );
    }
    super::deletion::check(spec, violations);
}

fn cluster_choice(spec: &RayJobSpec, meta: &Meta, violations: &mut Violations) {
    if let Some(cluster) = spec.own_cluster() {
        super::cluster(cluster, "spec.rayClusterSpec", meta, violations);
        if cluster.auth_options.as_ref().is_some_and(|auth| auth.enable_k8s_token_auth) {
            let path = "spec.rayClusterSpec.authOptions.enableK8sTokenAuth";
            violations.add(
                path,
                "cannot be used in a RayJob",
                "Remove it; mode token alone works.",
            );
        }
        if cluster.upgrade_strategy.as_ref().is_some_and(|strategy| strategy.r#type.is_some()) {
            let problem = "cannot be used in a RayJob, whose cluster is never edited";
            violations.add("spec.rayClusterSpec.upgradeStrategy", problem, "Remove it.");
        }
        if !cluster.head().has_dashboard() {
            let path = "spec.rayClusterSpec.headGroupSpec.rayStartParams.include-dashboard";
            violations.add(
                path,
                "is false, but jobs are submitted through the dashboard",
                "Remove it.",
            );
        }
        return;
    }
    if spec.cluster_selector.is_empty() {
        let fix = "Describe a cluster there, or name an existing one in clusterSelector.";
        return violations.add("spec.rayClusterSpec", "is missing", fix);
    }
    if spec.selected_cluster().is_none_or(str::is_empty) {
        violations.add(
            "spec.clusterSelector",
            "names no cluster",
            format!("Use `{}: NAME`.", keys::CLUSTER),
        );
    }
    let needs_own_cluster = [
        ("spec.suspend", spec.suspend),
        ("spec.backoffLimit", spec.backoff_limit > 0),
        ("spec.submissionMode", spec.submission_mode == SubmissionMode::Sidecar),
    ];
    for (path, _) in needs_own_cluster.into_iter().filter(|(_, is_set)| *is_set) {
        violations.add(
            path,
            "cannot be used with clusterSelector",
            "Remove it, or use rayClusterSpec instead.",
        );
    }
}

fn submission(spec: &RayJobSpec, violations: &mut Violations) {
    let mode = spec.submission_mode;
    let template = spec.submitter_pod_template.as_ref();
    if template.is_some_and(|template| template.spec.containers.is_empty()) {
        violations.add(
            "spec.submitterPodTemplate.spec.containers",
            "is empty",
            "Add a container with a Ray image.",
        );
    }
    let submitter_retries = spec.submitter_config.as_ref().and_then(|config| config.backoff_limit);
    violations.at_least("spec.submitterConfig.backoffLimit", submitter_retries, 0);

    let has_own_command = template.is_some_and(|template| !template.spec.main().command.is_empty());
    let user_submits =
        mode == SubmissionMode::Interactive || (mode == SubmissionMode::K8sJob && has_own_command);
    if spec.entrypoint.trim().is_empty() && !user_submits {
        violations.add(
            "spec.entrypoint",
            "is empty",
            "Give the command to run, such as `python main.py`.",
        );
    }
    if let Err(cause) = spec.runtime_env() {
        violations.add(
            "spec.runtimeEnvYAML",
            format!("cannot be read: {cause}"),
            "Write a YAML mapping.",
        );
    }
    if let Err(cause) = spec.entrypoint_resources() {
        let fix = r#"Write a JSON object of numbers, such as {"TPU": 1}."#;
        violations.add("spec.entrypointResources", format!("cannot be read: {cause}"), fix);
    }

    let head_restart =
        spec.own_cluster().map_or("", |cluster| &cluster.head().template.spec.restart_policy);
    let conflicts = [
        (SubmissionMode::Interactive, "spec.backoffLimit", spec.backoff_limit > 0),
        (SubmissionMode::Sidecar, "spec.submitterPodTemplate", template.is_some()),
        (SubmissionMode::Sidecar, "spec.submitterConfig", spec.submitter_config.is_some()),
        (
            SubmissionMode::Sidecar,
            "spec.rayClusterSpec.headGroupSpec.template.spec.restartPolicy",
            !matches!(head_restart, "" | "Never"),
        ),
    ];
    for (_, path, _) in conflicts.into_iter().filter(|(of, _, is_set)| *of == mode && *is_set) {
        violations.add(
            path,
            format!("cannot be used in {}", mode.as_str()),
            "Remove it, or change submissionMode.",
        );
    }
}
