//! The rules for a JobSet that its schema cannot state.

use std::collections::BTreeSet;

use super::spec::{FailureRule, JobSetSpec, ReplicatedJob, StartupOrder, Targets};
use super::{Replica, claim_name, keys};
use crate::meta::Meta;
use crate::template::PodSpec;
use crate::workload::Violations;
use crate::{annotations, names};

pub const MOST_REPLICATED_JOBS: usize = 256;
const MOST_JOBS: i64 = 20_000;
const MOST_PATTERNS: usize = 64;
const MOST_RULE_NAME_BYTES: usize = 128;
const FAILURE_REASONS: [&str; 5] = [
    "BackoffLimitExceeded",
    "DeadlineExceeded",
    "FailedIndexes",
    "MaxFailedIndexesExceeded",
    "PodFailurePolicy",
];
const LABEL_FIX: &str =
    "Start with a letter, and use at most 63 lower-case letters, digits and hyphens.";

pub fn check(spec: &JobSetSpec, meta: &Meta, violations: &mut Violations) {
    annotations::check_restarts(meta, violations);
    size(spec, violations);
    for (position, job) in spec.replicated_jobs.iter().enumerate() {
        let path = format!("spec.replicatedJobs[{position}]");
        job_names(job, &path, meta, violations);
        dependencies(spec, position, &path, violations);
        template(job, &path, meta, violations);
    }
    if !spec.network.subdomain.is_empty() && !names::is_service_name(&spec.network.subdomain) {
        violations.add("spec.network.subdomain", "cannot name a Service", LABEL_FIX);
    }
    success_policy(spec, violations);
    failure_policy(spec, violations);
    coordinator(spec, meta, violations);
    claims(spec, meta, violations);
}

fn size(spec: &JobSetSpec, violations: &mut Violations) {
    let path = "spec.replicatedJobs";
    let jobs: i64 = spec.replicated_jobs.iter().map(|it| i64::from(it.replicas.max(0))).sum();
    if jobs == 0 {
        violations.add(path, "asks for no Job", "Add a replicated job with one replica or more.");
    } else if jobs > MOST_JOBS {
        violations.add(path, format!("asks for {jobs} Jobs"), format!("Use at most {MOST_JOBS}."));
    }
    let count = spec.replicated_jobs.len();
    if count > MOST_REPLICATED_JOBS {
        let fix = format!("Use at most {MOST_REPLICATED_JOBS}.");
        violations.add(path, format!("has {count} entries"), fix);
    }
}

fn job_names(job: &ReplicatedJob, path: &str, meta: &Meta, violations: &mut Violations) {
    violations.at_least(format!("{path}.replicas"), job.replicas, 0);
    if !names::is_service_name(&job.group_name) {
        violations.add(format!("{path}.groupName"), "cannot be a label", LABEL_FIX);
    }
    let last = Replica { of: job, index: job.replicas.max(1) - 1 }.job_name(meta);
    let spec = &job.template.spec;
    let (what, longest) = match spec.completions.filter(|_| spec.is_indexed()) {
        Some(completions) => ("pod", format!("{last}-{}-xxxxx", completions.max(1) - 1)),
        None => ("Job", last),
    };
    if let Some(excess) = longest.len().checked_sub(63).filter(|excess| *excess > 0) {
        let fix = format!("Shorten it or the JobSet's name by {excess} characters.");
        violations.add(
            format!("{path}.name"),
            format!("is too long for the {what} {longest}"),
            fix,
        );
    } else if !names::is_service_name(&longest) {
        let problem = format!("gives the {what} the invalid name {longest}");
        violations.add(format!("{path}.name"), problem, LABEL_FIX);
    }
}

fn dependencies(spec: &JobSetSpec, position: usize, path: &str, violations: &mut Violations) {
    let (earlier, job) = (&spec.replicated_jobs[..position], &spec.replicated_jobs[position]);
    if earlier.iter().any(|it| it.name == job.name) {
        violations.add(format!("{path}.name"), "is used twice", "Rename one of them.");
    }
    let path = format!("{path}.dependsOn");
    if !job.depends_on.is_empty()
        && spec.startup_policy.startup_policy_order == StartupOrder::InOrder
    {
        violations.add(&path, "cannot be combined with InOrder", "Remove spec.startupPolicy.");
    }
    for name in job.depends_on.iter().map(|dependency| &dependency.name) {
        if earlier.iter().all(|it| it.name != *name) {
            let problem = format!("names {name}, which is not an earlier replicated job");
            violations.add(&path, problem, "Correct the name, or reorder the replicated jobs.");
        }
    }
}

fn template(job: &ReplicatedJob, path: &str, meta: &Meta, violations: &mut Violations) {
    if job.template.spec.template.spec.containers.is_empty() {
        let path = format!("{path}.template.spec.template.spec.containers");
        violations.add(path, "is empty", "Add a container.");
    }
    let own = job.template.metadata.annotations.get(keys::EXCLUSIVE_TOPOLOGY).map(String::as_str);
    if own.or(meta.annotation(keys::EXCLUSIVE_TOPOLOGY)).is_some_and(|it| !names::is_label_key(it))
    {
        let holder = if own.is_some() { format!("{path}.template.") } else { String::new() };
        violations.add(
            holder + &annotations::path(keys::EXCLUSIVE_TOPOLOGY),
            "is not the key of a label",
            "Name a label of the nodes, such as topology.kubernetes.io/zone.",
        );
    }
}

fn targets(spec: &JobSetSpec, targets: &Targets, path: &str, violations: &mut Violations) {
    for name in targets.0.iter().filter(|name| spec.replicated_job(name).is_none()) {
        let problem = format!("names {name}, which is not a replicated job");
        violations.add(format!("{path}.targetReplicatedJobs"), problem, use_a_known_job(spec));
    }
}

fn use_a_known_job(spec: &JobSetSpec) -> String {
    let known: Vec<_> = spec.replicated_jobs.iter().map(|it| &it.name).collect();
    format!("Use one of {}.", text::some_of(&known))
}

fn success_policy(spec: &JobSetSpec, violations: &mut Violations) {
    let (path, named) = ("spec.successPolicy", &spec.success_policy.target_replicated_jobs);
    targets(spec, named, path, violations);
    let is_empty = |name: &String| spec.replicated_job(name).is_some_and(|it| it.replicas == 0);
    if !named.0.is_empty() && named.0.iter().all(is_empty) {
        violations.add(path, "targets no Job", "Target a replicated job that has replicas.");
    }
}

fn failure_policy(spec: &JobSetSpec, violations: &mut Violations) {
    let rules = spec.failure_policy.as_ref().map_or(&[][..], |policy| &policy.rules);
    let patterns: usize = rules.iter().map(|it| it.on_job_failure_message_patterns.len()).sum();
    if patterns > MOST_PATTERNS {
        let (problem, fix) =
            (format!("has {patterns} patterns"), format!("Use at most {MOST_PATTERNS}."));
        return violations.add("spec.failurePolicy.rules", problem, fix);
    }
    let mut names = BTreeSet::new();
    for (position, rule) in rules.iter().enumerate() {
        let path = format!("spec.failurePolicy.rules[{position}]");
        if !rule.name.is_empty() && !names.insert(&rule.name) {
            violations.add(format!("{path}.name"), "is used twice", "Rename one of them.");
        }
        targets(spec, &rule.target_replicated_jobs, &path, violations);
        failure_rule(rule, &path, violations);
    }
}

fn failure_rule(rule: &FailureRule, path: &str, violations: &mut Violations) {
    // The name becomes part of a condition's reason.
    let is_reason = rule.name.len() <= MOST_RULE_NAME_BYTES
        && rule.name.starts_with(|c: char| c.is_ascii_alphabetic())
        && !rule.name.ends_with([',', ':'])
        && rule.name.chars().all(|c| c.is_ascii_alphanumeric() || "_,:".contains(c));
    if !rule.name.is_empty() && !is_reason {
        let fix = "Start with a letter, and use at most 128 letters, digits and underscores.";
        violations.add(format!("{path}.name"), "cannot be part of a condition's reason", fix);
    }
    for reason in rule.on_job_failure_reasons.iter().filter(|it| !FAILURE_REASONS.contains(&&***it))
    {
        violations.add(
            format!("{path}.onJobFailureReasons"),
            format!("has {reason}, for which no Job fails"),
            format!("Use one of {}.", FAILURE_REASONS.join(", ")),
        );
    }
    for (position, pattern) in rule.patterns().iter().enumerate() {
        if let Err(error) = pattern {
            let error = error.to_string();
            let cause = error.rsplit("error: ").next().unwrap_or_default();
            violations.add(
                format!("{path}.onJobFailureMessagePatterns[{position}]"),
                format!("is not a regular expression: {cause}"),
                "Correct it.",
            );
        }
    }
}

fn coordinator(spec: &JobSetSpec, meta: &Meta, violations: &mut Violations) {
    let Some((coordinator, host)) = spec.coordinator.as_ref().zip(spec.coordinator_host(meta))
    else {
        return;
    };
    let Some(job) = spec.replicated_job(&coordinator.replicated_job) else {
        let path = "spec.coordinator.replicatedJob";
        return violations.add(path, "is not a replicated job", use_a_known_job(spec));
    };
    if !job.template.spec.is_indexed() {
        let fix = "Use completionMode: Indexed in that Job's template.";
        return violations.add("spec.coordinator", "names a Job whose pods have no index", fix);
    }
    let pods = job.template.spec.completions.unwrap_or(1);
    let indexes = [
        ("jobIndex", coordinator.job_index, job.replicas),
        ("podIndex", coordinator.pod_index, pods),
    ];
    for (field, index, count) in indexes {
        if !(0..count.into()).contains(&index) {
            let fix = format!("Use 0 or more, and less than {count}.");
            violations.add(format!("spec.coordinator.{field}"), format!("is {index}"), fix);
        }
    }
    if !names::is_label_value(&host) {
        let problem = format!("has the address {host}, which is too long for a label");
        violations.add("spec.coordinator", problem, "Shorten the names to 63 characters in all.");
    }
}

fn claims(spec: &JobSetSpec, meta: &Meta, violations: &mut Violations) {
    let pods = || spec.replicated_jobs.iter().map(|job| &job.template.spec.template.spec);
    let mut seen = BTreeSet::new();
    for (outer, policy) in spec.volume_claim_policies.iter().enumerate() {
        for (inner, template) in policy.templates.iter().enumerate() {
            let name = &template.metadata.name;
            let has_volume = |pod: &PodSpec| pod.volumes.iter().any(|it| it.name == *name);
            let claim = claim_name(name, meta);
            let (problem, fix) = if !names::is_subdomain(name) || claim.len() > 63 {
                (format!("gives the claim the invalid name {claim}"), LABEL_FIX)
            } else if !seen.insert(name) || pods().any(has_volume) {
                ("is also the name of another volume".to_owned(), "Rename one of them.")
            } else if !pods().any(|pod| pod.mounts(name)) {
                ("is not mounted".to_owned(), "Add it to a container's volumeMounts.")
            } else {
                continue;
            };
            let path =
                format!("spec.volumeClaimPolicies[{outer}].templates[{inner}].metadata.name");
            violations.add(path, problem, fix);
        }
    }
}
