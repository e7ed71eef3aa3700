//! Validation that all training jobs share. Our CRDs repeat most rules, but the upstream CRDs do
//! not.

use super::keys::FINISH_TIMEOUT;
use super::spec::RunPolicy;
use super::{Layout, Role};
use crate::workload::Violations;
use crate::{annotations, names};

/// Some frameworks give each rank every rank's address, so a job's cost is quadratic in its size.
pub(super) const MOST_PODS: i64 = 10_000;
/// Bounds the revision annotation, which lists every role on every pod.
pub(super) const MOST_ROLES: usize = 16;

pub fn check(layout: &Layout, policy: &RunPolicy, violations: &mut Violations) {
    roles(layout, violations);
    name(layout, violations);
    for role in &layout.roles {
        containers(layout, role, violations);
    }
    annotations::check_job(layout.meta, violations);
    annotations::check_restarts(layout.meta, violations);
    if let Some(Err(cause)) = layout.meta.annotation(FINISH_TIMEOUT).map(annotations::duration) {
        let fix = "Write one such as 90s, 10m or 1h30m.";
        violations.add(annotations::path(FINISH_TIMEOUT), format!("cannot be read: {cause}"), fix);
    }
    violations.at_least("spec.runPolicy.backoffLimit", policy.backoff_limit, 0);
    violations.at_least(
        "spec.runPolicy.ttlSecondsAfterFinished",
        policy.ttl_seconds_after_finished,
        0,
    );
    if let Some(seconds) = policy.active_deadline_seconds.filter(|seconds| *seconds < 0) {
        violations.add(
            "spec.runPolicy.activeDeadlineSeconds",
            format!("is {seconds}"),
            "Use 0 or more.",
        );
    }
}

fn roles(layout: &Layout, violations: &mut Violations) {
    let facts = layout.facts;
    let (field, known) = (format!("spec.{}", facts.roles_field), facts.roles.join(", "));
    match facts.required_role.filter(|name| layout.role(name).is_none()) {
        Some(name) => {
            violations.add(format!("{field}.{name}"), "is missing", "Add it, with a pod template.")
        }
        None if layout.leader().is_none() => {
            violations.add(&field, "asks for no pod", format!("Give replicas to one of {known}."));
        }
        None => {}
    }
    if layout.roles.len() > MOST_ROLES {
        violations.add(
            &field,
            format!("has {} roles", layout.roles.len()),
            format!("Use at most {MOST_ROLES}."),
        );
    }
    if layout.size() > MOST_PODS {
        violations.add(
            field,
            format!("asks for {} pods", layout.size()),
            format!("Use at most {MOST_PODS}."),
        );
    }
    for (position, role) in layout.roles.iter().enumerate() {
        if !facts.takes_other_roles && !facts.roles.contains(&role.name) {
            violations.add(
                &role.path,
                format!("is not a role of a {}", facts.kind),
                format!("Use one of {known}."),
            );
        } else if !names::is_service_name(&role.label) {
            violations.add(
                &role.path,
                "cannot be part of a pod's name",
                "Use letters, digits and hyphens.",
            );
        }
        if layout.roles.iter().take(position).any(|earlier| earlier.label == role.label) {
            violations.add(
                &role.path,
                "differs from another role only in case",
                "Remove one of them.",
            );
        }
        let replicas = format!("{}.replicas", role.path);
        if facts.single_role == Some(role.name) && role.replicas != 1 {
            violations.add(replicas, format!("is {}", role.replicas), "Use 1.");
        } else {
            violations.at_least(replicas, role.replicas, 0);
        }
    }
}

fn name(layout: &Layout, violations: &mut Violations) {
    let name = &layout.meta.name;
    if !layout.facts.uses_dns() {
        if !names::is_label_value(name) {
            violations.add(
                "metadata.name",
                "is too long to label pods with",
                "Use at most 63 characters.",
            );
        }
        return;
    }
    let last_ranks = layout
        .roles
        .iter()
        .filter(|role| role.replicas > 0)
        .map(|role| role.rank(role.replicas - 1));
    let longest =
        last_ranks.map(|rank| layout.host(rank)).max_by_key(String::len).unwrap_or_default();
    if let Some(excess) = longest.len().checked_sub(63).filter(|excess| *excess > 0) {
        let fix = format!("Use at most {} characters.", name.len().saturating_sub(excess));
        violations.add("metadata.name", format!("is too long for the host name {longest}"), fix);
    } else if !names::is_service_name(name) {
        let fix = "Start with a letter, and use only lower-case letters, digits and hyphens.";
        violations.add("metadata.name", "cannot start the name of a Service", fix);
    }
}

fn containers(layout: &Layout, role: &Role, violations: &mut Violations) {
    let path = format!("{}.template.spec.containers", role.path);
    let Some(main) = role.container() else {
        return violations.add(path, "is empty", "Add a container.");
    };
    if let Some(endpoint) = layout.facts.endpoint.filter(|endpoint| endpoint.container != main.name)
    {
        let problem = format!("has no container named {}", endpoint.container);
        violations.add(&path, problem, "Give that name to the one that trains.");
    }
    for (index, container) in role.template.spec.containers.iter().enumerate() {
        for (field, value) in [("name", &container.name), ("image", &container.image)] {
            if value.is_empty() {
                violations.add(format!("{path}[{index}].{field}"), "is missing", "Add it.");
            }
        }
    }
}
