//! Common errors in a pod template that pass the CRD's schema, but make the API server reject every
//! pod.

use std::collections::BTreeSet;

use model::diagnosis::Severity;
use serde_json::Value;

use super::identity::{self, DNS_LABEL_SYNTAX, is_dns_label};
use super::schema::one_of;
use super::{Draft, containers, each, entries};
use crate::read::api::quantity;
use crate::read::json::{items, text};
use crate::rules::child_rejected::PAGE;
use crate::rules::unknown_field::{join, nearest};

/// Volumes that an operator may add, and that a template may therefore mount.
const ADDED_VOLUMES: &[&str] = &[
    "shared-mem",
    "ray-logs",
    "ray-token",
    "ray-tls",
    "gcs-storage",
    "mpi-job-config",
    "mpi-job-kubectl",
];

/// `claims` are the volumes that the workload adds to the pod.
pub fn check(path: &str, template: &Value, claims: &[&str], draft: &mut Draft) {
    identity::check_keys(&join(path, "metadata"), &template["metadata"], PAGE, draft);
    let (path, spec) = (join(path, "spec"), &template["spec"]);
    // A Job does not allow `restartPolicy: Always`.
    let policies = ["Always", "OnFailure", "Never"];
    choice(
        &path,
        spec,
        "restartPolicy",
        &policies[usize::from(path.contains("submitter") || path.contains("replicatedJobs"))..],
        draft,
    );
    choice(
        &path,
        spec,
        "dnsPolicy",
        &["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"],
        draft,
    );
    for (path, volume) in each(&path, spec, "volumes") {
        name(&path, volume, draft);
    }
    let is_known =
        !draft.invalid_paths.iter().any(|invalid| invalid.starts_with(&join(&path, "volumes")));
    let volumes: BTreeSet<&str> = items(&spec["volumes"])
        .iter()
        .map(|volume| text(&volume["name"]))
        .chain(claims.iter().copied())
        .collect();
    let mut names = BTreeSet::new();
    for (path, container) in containers(&path, spec) {
        name(&path, container, draft);
        if !names.insert(text(&container["name"])) {
            reject(
                draft,
                &join(&path, "name"),
                "is also the name of an init container",
                "Rename one of the two.",
            );
        }
        image(&path, container, draft);
        ports(&path, container, draft);
        resources(&join(&path, "resources"), &container["resources"], draft);
        for (path, variable) in each(&path, container, "env") {
            if !text(&variable["value"]).is_empty() && variable["valueFrom"].is_object() {
                reject(
                    draft,
                    &join(&path, "valueFrom"),
                    "is set together with `value`",
                    "Keep one of the two.",
                );
            }
        }
        if is_known {
            mounts(&path, container, &volumes, draft);
        }
    }
}

fn reject(draft: &mut Draft, path: &str, problem: &str, fix: &str) {
    draft.add(PAGE, Severity::Error, path, problem, fix);
}

fn choice(path: &str, parent: &Value, field: &str, choices: &[&str], draft: &mut Draft) {
    let written = Some(text(&parent[field])).filter(|written| !written.is_empty());
    if let Some((problem, fix)) = written.and_then(|written| one_of(written, choices)) {
        reject(draft, &join(path, field), &problem, &fix);
    }
}

fn name(path: &str, named: &Value, draft: &mut Draft) {
    if !is_dns_label(text(&named["name"])) {
        reject(draft, &join(path, "name"), "is not a valid name", DNS_LABEL_SYNTAX);
    }
}

fn image(path: &str, container: &Value, draft: &mut Draft) {
    let image = text(&container["image"]);
    if image.is_empty() {
        reject(draft, &join(path, "image"), "is missing", "Name the container's image.");
    } else if image.trim() != image {
        reject(
            draft,
            &join(path, "image"),
            "begins or ends with white space",
            "Remove the white space.",
        );
    }
    choice(path, container, "imagePullPolicy", &["Always", "IfNotPresent", "Never"], draft);
}

fn ports(path: &str, container: &Value, draft: &mut Draft) {
    let mut names = BTreeSet::new();
    for (path, port) in each(path, container, "ports") {
        if port["containerPort"].as_i64().is_some_and(|number| !(1..=65535).contains(&number)) {
            reject(draft, &join(&path, "containerPort"), "is not a port number", "Use 1 to 65535.");
        }
        choice(&path, port, "protocol", &["TCP", "UDP", "SCTP"], draft);
        let name = text(&port["name"]);
        let is_valid = name.len() <= 15
            && is_dns_label(name)
            && name.contains(char::is_alphabetic)
            && !name.contains("--");
        if !name.is_empty() && !is_valid {
            let fix = "Use at most 15 lower-case letters, digits and single `-`, with at least one \
                       letter.";
            reject(draft, &join(&path, "name"), "is not a valid port name", fix);
        } else if !name.is_empty() && !names.insert(name) {
            reject(
                draft,
                &join(&path, "name"),
                "repeats the name of an earlier port",
                "Rename one of the two.",
            );
        }
    }
}

fn resources(path: &str, resources: &Value, draft: &mut Draft) {
    let is_builtin = |name: &str| {
        matches!(name, "cpu" | "memory" | "ephemeral-storage") || name.starts_with("hugepages-")
    };
    let at = |list: &str, name: &str| join(&join(path, list), name);
    for list in ["limits", "requests"] {
        for (name, amount) in entries(&resources[list]) {
            if !is_builtin(name) && !name.contains('/') {
                let fix = "Use cpu, memory, ephemeral-storage, or a name with a domain such as \
                           nvidia.com/gpu.";
                reject(draft, &at(list, name), "is not a resource", fix);
            } else if quantity(amount) < Default::default() {
                reject(draft, &at(list, name), "is negative", "Use 0 or more.");
            }
        }
    }
    for (name, request) in entries(&resources["requests"]) {
        let (request, limit) = (quantity(request), resources["limits"].get(name).map(quantity));
        if draft.is_marked_invalid(&at("limits", name)) {
            continue;
        }
        if let Some(limit) = limit.filter(|&limit| request > limit) {
            let problem = format!("is {request}, above its limit of {limit}");
            reject(draft, &at("requests", name), &problem, "Lower the request or raise the limit.");
        } else if name.contains('/') && !name.contains("kubernetes.io/") && limit != Some(request) {
            reject(
                draft,
                &at("requests", name),
                "has no equal limit",
                "Give a device the same request and limit.",
            );
        }
    }
}

fn mounts(path: &str, container: &Value, volumes: &BTreeSet<&str>, draft: &mut Draft) {
    for (path, mount) in each(path, container, "volumeMounts") {
        let name = text(&mount["name"]);
        if !volumes.contains(name) && !ADDED_VOLUMES.contains(&name) && !draft.has_too_many_faults()
        {
            let guess = nearest(name, volumes.iter().copied())
                .map(|near| format!("Did you mean `{near}`?"));
            let fix =
                guess.as_deref().unwrap_or("Add it to the pod's volumes, or remove the mount.");
            reject(
                draft,
                &join(&path, "name"),
                &format!("is {name:?}, and the pod has no such volume"),
                fix,
            );
        }
    }
}
