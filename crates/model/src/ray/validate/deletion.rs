use crate::ray::job::{DeletionPolicy, DeletionRule, DeletionStrategy, RayJobSpec};
use crate::workload::Violations;

const PATH: &str = "spec.deletionStrategy";

pub fn check(spec: &RayJobSpec, violations: &mut Violations) {
    violations.at_least("spec.ttlSecondsAfterFinished", spec.ttl_seconds_after_finished, 0);
    if spec.ttl_seconds_after_finished > 0 && !spec.shutdown_after_job_finishes {
        let fix = "Set shutdownAfterJobFinishes to true, or remove the delay.";
        violations.add("spec.ttlSecondsAfterFinished", "needs shutdownAfterJobFinishes", fix);
    }
    let Some(strategy) = &spec.deletion_strategy else { return };
    match &strategy.deletion_rules {
        Some(rules) if !rules.is_empty() => {
            if spec.shutdown_after_job_finishes
                || strategy.on_success.is_some()
                || strategy.on_failure.is_some()
            {
                let problem =
                    "cannot be combined with shutdownAfterJobFinishes, onSuccess or onFailure";
                violations.add(format!("{PATH}.deletionRules"), problem, "Use the rules alone.");
            }
            check_rules(spec, rules, violations);
        }
        _ => check_legacy(spec, strategy, violations),
    }
}

fn check_legacy(spec: &RayJobSpec, strategy: &DeletionStrategy, violations: &mut Violations) {
    for (name, side) in [("onSuccess", &strategy.on_success), ("onFailure", &strategy.on_failure)] {
        let path = format!("{PATH}.{name}.policy");
        match side.as_ref().and_then(|side| side.policy) {
            None => violations.add(
                path,
                "is missing",
                "Set both onSuccess and onFailure, or use deletionRules.",
            ),
            Some(DeletionPolicy::DeleteNone) if spec.shutdown_after_job_finishes => {
                violations.add(
                    path,
                    "is DeleteNone, but shutdownAfterJobFinishes is set",
                    "Choose one of the two.",
                );
            }
            Some(policy) => check_policy(spec, policy, path, violations),
        }
    }
}

fn check_rules(spec: &RayJobSpec, rules: &[DeletionRule], violations: &mut Violations) {
    let trigger =
        |rule: &DeletionRule| (rule.condition.job_status, rule.condition.job_deployment_status);
    // At most one rule per trigger and policy, so this stays short however long `rules` is.
    let mut distinct: Vec<&DeletionRule> = Vec::new();
    for (index, rule) in rules.iter().enumerate() {
        let path = format!("{PATH}.deletionRules[{index}]");
        check_policy(spec, rule.policy, format!("{path}.policy"), violations);
        violations.at_least(format!("{path}.condition.ttlSeconds"), rule.condition.ttl_seconds, 0);
        if rule.condition.job_status.is_some() == rule.condition.job_deployment_status.is_some() {
            let problem = "must have exactly one of jobStatus and jobDeploymentStatus";
            violations.add(format!("{path}.condition"), problem, "Write one rule for each.");
        }
        let mut earlier = distinct.iter().filter(|earlier| trigger(earlier) == trigger(rule));
        if earlier.clone().any(|earlier| earlier.policy == rule.policy) {
            violations.add(
                path,
                "repeats an earlier rule's policy and condition",
                "Remove one of the two.",
            );
            continue;
        }
        if earlier.any(|earlier| comes_too_late(earlier, rule) || comes_too_late(rule, earlier)) {
            let fix = "Order the delays so that DeleteWorkers <= DeleteCluster <= DeleteSelf.";
            violations.add(
                format!("{path}.condition.ttlSeconds"),
                "is out of order with an earlier rule",
                fix,
            );
        }
        distinct.push(rule);
    }
}

/// Whether `weaker` would be due after `stronger` has already deleted more.
fn comes_too_late(weaker: &DeletionRule, stronger: &DeletionRule) -> bool {
    weaker.policy != DeletionPolicy::DeleteNone
        && weaker.policy < stronger.policy
        && weaker.condition.ttl_seconds > stronger.condition.ttl_seconds
}

fn check_policy(
    spec: &RayJobSpec,
    policy: DeletionPolicy,
    path: String,
    violations: &mut Violations,
) {
    let touches_cluster =
        matches!(policy, DeletionPolicy::DeleteCluster | DeletionPolicy::DeleteWorkers);
    let autoscales = spec.own_cluster().is_some_and(|cluster| cluster.enable_in_tree_autoscaling);
    if touches_cluster && !spec.cluster_selector.is_empty() {
        let problem = format!("is {policy:?}, but a selected cluster is not this job's to change");
        violations.add(path, problem, "Use DeleteSelf or DeleteNone.");
    } else if policy == DeletionPolicy::DeleteWorkers && autoscales {
        violations.add(
            path,
            "is DeleteWorkers, which the autoscaler would undo",
            "Use DeleteCluster.",
        );
    }
}
