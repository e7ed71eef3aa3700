//! What the loss of one pod leads to, and so whether the pods are ranks of a collective.

use std::collections::HashMap;

use model::jobset::JobSet;
use model::jobset::keys::{ATTEMPT, UNFENCED};
use model::jobset::spec::{JobSpec, ReplicatedJob};
use model::jobset::status::JobSetStatus;
use model::training::keys::RESTART_SCOPE;
use model::training::spec::RestartScope;
use model::view::{Phase, Pod};
use serde_json::Value;

use super::Observed;
use super::attempt::{Attempt, Group};
use super::failures::{Response, Verdict};

pub fn out_of_retries() -> Verdict {
    let (reason, message) = ("BackoffLimitExceeded", "Job has reached the specified backoff limit");
    Verdict { reason: reason.to_owned(), message: message.to_owned() }
}

/// How the Job controller fails a Job when this pod is disrupted. `None` if it replaces the pod.
pub fn verdict_on_loss(job: &JobSpec, pod: &Pod) -> Option<Verdict> {
    match rule_on_loss(job) {
        _ if replaces_lost_pods(job) => None,
        Some((position, "FailJob")) => Some(Verdict {
            reason: "PodFailurePolicy".to_owned(),
            message: format!(
                "Pod {}/{} has condition DisruptionTarget matching FailJob rule at index {position}",
                pod.meta.namespace, pod.meta.name
            ),
        }),
        _ => Some(out_of_retries()),
    }
}

pub fn replaces_lost_pods(job: &JobSpec) -> bool {
    match rule_on_loss(job) {
        Some((_, "Ignore")) => true,
        Some((_, "FailJob")) => false,
        _ => job.backoff_limit != Some(0),
    }
}

/// The position and the action of the pod failure policy's rule for disruptions.
fn rule_on_loss(job: &JobSpec) -> Option<(usize, &str)> {
    let is_disruption = |it: &Value| {
        it["type"] == "DisruptionTarget" && it["status"].as_str().is_none_or(|it| it == "True")
    };
    let rules = job.pod_failure_policy["rules"].as_array().into_iter().flatten();
    let (position, rule) = rules.enumerate().find(|(_, rule)| {
        rule["onPodConditions"].as_array().is_some_and(|all| all.iter().any(is_disruption))
    })?;
    Some((position, rule["action"].as_str()?))
}

pub fn scope(set: &JobSet) -> Option<RestartScope> {
    set.meta.annotation(RESTART_SCOPE)?.parse().ok()
}

/// Whether the JobSet asks for a restart where the Job controller would replace only this pod.
pub fn comes_back_whole(set: &JobSet, job: &ReplicatedJob, pod: &Pod) -> bool {
    scope(set) == Some(RestartScope::Job) && verdict_on_loss(&job.template.spec, pod).is_none()
}

/// Whether the pod is a rank of a collective: its loss restarts the whole JobSet.
pub fn is_collective(set: &JobSet, job: &ReplicatedJob, pod: &Pod) -> bool {
    let verdict = verdict_on_loss(&job.template.spec, pod);
    let response = verdict.and_then(|verdict| Response::to(&verdict, job, &set.spec));
    let restarts = response.is_some_and(|it| it.restarts_after(0, &set.spec));
    (restarts && scope(set) != Some(RestartScope::Pod)) || comes_back_whole(set, job, pod)
}

/// The number of pods that run together with those of `job`.
fn collective_size(set: &JobSet, job: &ReplicatedJob) -> i64 {
    let is_stage = |job: &ReplicatedJob| set.spec.must_complete_first(job);
    let is_peer = |it: &&ReplicatedJob| it.name == job.name || !(is_stage(job) || is_stage(it));
    let pods =
        |it: &ReplicatedJob| it.template.spec.rest.get("parallelism").and_then(Value::as_i64);
    let peers = set.spec.replicated_jobs.iter().filter(is_peer);
    peers
        .map(|it| pods(it).unwrap_or(1).saturating_mul(it.replicas.into()))
        .fold(0, i64::saturating_add)
}

/// Shortens the wait of lost pods that cannot advance: their collective has a pod on a healthy
/// node, which the restart stops first.
pub fn fence(set: &JobSet, status: &JobSetStatus, seen: &mut Observed) {
    if seen.lost.is_empty() {
        return;
    }
    let attempt = Attempt::new(set, status, seen);
    let is_healthy = |pod: &Pod| pod.phase == Phase::Running && !seen.lost.contains(pod);
    let has_healthy_rank = |group: &Group| {
        let mut pods = group.members.iter().flat_map(|member| &member.pods);
        pods.any(|pod| is_healthy(pod) && is_collective(set, group.spec, pod))
    };
    // A replicated job that others wait for, such as an initializer, works without them.
    let is_a_stage = |group: &Group| set.spec.must_complete_first(group.spec);
    let others_run = attempt.groups.iter().any(|it| !is_a_stage(it) && has_healthy_rank(it));
    let has_peer = |it: &&Group| if is_a_stage(it) { has_healthy_rank(it) } else { others_run };
    // By UID: whether the pod must wait for its peers to stop.
    let mut fenced = HashMap::new();
    for group in attempt.groups.iter().filter(has_peer).filter(|_| status.end().is_none()) {
        // Once a rank has finished, the others may be writing their results alone.
        if group.members.iter().all(|member| member.job.status.succeeded == 0) {
            let pods = group.members.iter().flat_map(|member| &member.pods);
            let lost =
                pods.filter(|pod| seen.lost.contains(pod) && is_collective(set, group.spec, pod));
            fenced.extend(lost.map(|pod| (pod.meta.uid.clone(), false)));
        }
    }
    let may_peers_run = attempt.stragglers.iter().any(|pod| !seen.lost.contains(pod));
    let of =
        |pod: &Pod| Some(set.spec.replicas().nth(pod.job_set_index()?.job.try_into().ok()?)?.of);
    let lost: Vec<_> = attempt.stragglers.iter().filter(|pod| seen.lost.contains(pod)).collect();
    let unfenced = set.meta.annotation(UNFENCED).and_then(|it| it.parse().ok()).unwrap_or(0);
    for pod in &lost {
        let job = attempt.outdated.iter().find(|job| pod.meta.is_controlled_by(&job.meta));
        let born = job.and_then(|job| job.meta.label(ATTEMPT)?.parse().ok());
        // Lost pods may still reach each other, so one of their peers must really have stopped.
        if born.is_some_and(|it| (unfenced..status.restarts).contains(&it))
            && of(pod).is_some_and(|job| {
                is_collective(set, job, pod) && (lost.len() as i64) < collective_size(set, job)
            })
        {
            fenced.insert(pod.meta.uid.clone(), may_peers_run);
        }
    }
    for lost in seen.lost.iter_mut() {
        if let Some(&awaits_peers) = fenced.get(&lost.pod.meta.uid) {
            lost.fence();
            if awaits_peers {
                lost.await_peers();
            }
        }
    }
}
