//! Reads the desired state from specs and the actual state from pods, using only the public API.

use serde_json::Value;

use crate::api::{JOB_SETS, Object, items, text};

pub const GROUP: &str = "ray.io/group";
pub const REPLICA: &str = "ray.io/worker-group-replica-name";
pub const REPLICATED_JOB: &str = "jobset.sigs.k8s.io/replicatedjob-name";

pub fn is_suspended(workload: &Object) -> bool {
    workload.spec()["suspend"] == true || workload.spec()["runPolicy"]["suspend"] == true
}

pub fn is_healthy(pod: &Object) -> bool {
    pod.holds("Ready") && !pod.is_terminating
}

/// The spec of the head group or worker group that `pod` belongs to.
pub fn group_of<'a>(pod: &Object, cluster: &'a Object) -> &'a Value {
    if crate::cluster::is_head(pod) {
        return &cluster.spec()["headGroupSpec"];
    }
    items(&cluster.spec()["workerGroupSpecs"])
        .iter()
        .find(|it| it["groupName"] == pod.label(GROUP))
        .unwrap_or(&Value::Null)
}

pub fn hosts(group: &Value) -> usize {
    group["numOfHosts"].as_u64().unwrap_or(1) as usize
}

pub fn workers(group: &Value, cluster: &Object) -> usize {
    let number = |field: &str| group[field].as_u64().unwrap_or(0) as usize;
    let is_off = is_suspended(cluster) || group["suspend"] == true;
    if is_off {
        0
    } else {
        number("replicas").min(number("maxReplicas")).max(number("minReplicas")) * hosts(group)
    }
}

pub fn image(group: &Value) -> &str {
    text(&group["template"]["spec"]["containers"][0]["image"])
}

pub fn is_outdated(pod: &Object, cluster: &Object) -> bool {
    let wanted = image(group_of(pod, cluster));
    !wanted.is_empty() && pod.spec()["containers"][0]["image"] != wanted
}

pub fn recreates(cluster: &Object) -> bool {
    cluster.spec()["upgradeStrategy"]["type"] == "Recreate"
}

pub fn rolls(cluster: &Object) -> bool {
    cluster.annotation("heliostat.dev/upgrade-strategy") == "RollingUpdate"
}

/// Whether a service's cluster has the pods that the service asks for.
pub fn fits(cluster: &Object, service: &Object) -> bool {
    image(&cluster.spec()["headGroupSpec"])
        == image(&service.spec()["rayClusterConfig"]["headGroupSpec"])
}

pub fn role_specs(job: &Object) -> Option<&Value> {
    job.spec()
        .as_object()?
        .iter()
        .find(|(field, _)| field.ends_with("ReplicaSpecs"))
        .map(|(_, roles)| roles)
}

/// A training job's roles, each with its number of ranks.
pub fn roles(job: &Object) -> impl Iterator<Item = (&String, u64)> {
    let roles = role_specs(job).and_then(Value::as_object).into_iter().flatten();
    roles.map(|(name, role)| (name, role["replicas"].as_u64().unwrap_or(0)))
}

/// Empty unless the pod belongs to a `kubeflow.org` job.
pub fn role(pod: &Object) -> &str {
    match pod.label("training.kubeflow.org/operator-name") {
        "mpi-operator" => pod.label("training.kubeflow.org/job-role"),
        _ => pod.label("training.kubeflow.org/replica-type"),
    }
}

pub fn rank(pod: &Object) -> (&str, u64) {
    (role(pod), pod.label("training.kubeflow.org/replica-index").parse().unwrap_or(0))
}

/// The same for a pod and its replacement.
pub fn host(pod: &Object) -> &str {
    pod.spec()["hostname"].as_str().unwrap_or(&pod.name)
}

pub fn attempt(pod: &Object) -> u64 {
    let of_job_set = pod.label("jobset.sigs.k8s.io/restart-attempt").parse();
    of_job_set.or_else(|_| pod.annotation("heliostat.dev/attempt").parse()).unwrap_or(0)
}

pub fn is_launcher(pod: &Object) -> bool {
    role(pod) == "launcher"
}

/// The spec of a JobSet's Jobs. All simulated replicated jobs have the same policies.
pub fn job_spec(set: &Object) -> &Value {
    items(&set.spec()["replicatedJobs"]).last().map_or(&Value::Null, |it| &it["template"]["spec"])
}

/// A rank without whose end the job cannot succeed. `None` where several roles can end the job.
pub fn leader(job: &Object) -> Option<(&'static str, u64)> {
    match &*job.resource {
        "pytorchjobs" | "xgboostjobs" => Some(("master", 0)),
        "mpijobs" => Some(("launcher", 0)),
        "mxjobs" => None,
        _ => Some(("worker", 0)),
    }
}

/// Whether a training job's ranks need each other. The simulated TFJob has a parameter server.
pub fn is_collective(job: &Object) -> bool {
    if job.resource == JOB_SETS {
        return job.spec()["failurePolicy"].is_object()
            || job.annotation("heliostat.dev/restart-scope") == "Job";
    }
    job.resource != "tfjobs" && job.annotation("heliostat.dev/restart-scope") != "Pod"
}

pub fn collective_size(job: &Object) -> usize {
    roles(job).filter(|(name, _)| *name != "Launcher").map(|(_, count)| count as usize).sum()
}

fn backoff_limit(job: &Object) -> Option<u64> {
    let default = (job.json["apiVersion"] == "kubeflow.org/v2beta1").then_some(6);
    job.spec()["runPolicy"]["backoffLimit"].as_u64().or(default)
}

/// Whether a job allows no retry. All simulated roles have one restart policy.
pub fn runs_once(job: &Object) -> bool {
    match (role_specs(job), backoff_limit(job)) {
        _ if job.resource == JOB_SETS => job_spec(job)["backoffLimit"] == 0 && !is_collective(job),
        (None, _) => job.spec()["backoffLimit"].as_u64().unwrap_or(0) == 0,
        (_, Some(limit)) => limit == 0,
        (Some(roles), None) => roles["Worker"]["restartPolicy"] == "Never",
    }
}

/// Whether this many crashes can fail a training job that allows retries.
pub fn may_fail_after(job: &Object, crashes: usize) -> bool {
    let policy = role_specs(job).map_or("", |roles| text(&roles["Worker"]["restartPolicy"]));
    let limit = backoff_limit(job);
    matches!(policy, "Never" | "ExitCode") || limit.is_some_and(|limit| crashes as u64 >= limit)
}

/// The world size in a pod's environment, if its framework sets one.
pub fn world_size(pod: &Object) -> Option<&str> {
    let names = ["WORLD_SIZE", "NUM_PROCESSES", "PADDLE_NNODES", "DMLC_NUM_WORKER"];
    let size = items(&pod.spec()["containers"][0]["env"])
        .iter()
        .find(|it| names.contains(&text(&it["name"])));
    size.map(|variable| text(&variable["value"]))
}

pub fn has_place(pod: &Object, job: &Object) -> bool {
    let (role, index) = rank(pod);
    roles(job).any(|(name, count)| name.eq_ignore_ascii_case(role) && index < count)
}

/// How a job has ended, if it has.
pub fn end(job: &Object) -> Option<&str> {
    match (
        job.status()["jobDeploymentStatus"].as_str(),
        ["Succeeded", "Completed", "Complete"].iter().any(|it| job.holds(it)),
        job.holds("Failed"),
    ) {
        (Some(stage @ ("Complete" | "Failed" | "ValidationFailed")), ..) => Some(stage),
        (_, true, true) => Some("Succeeded and Failed"),
        (_, true, false) => Some("Succeeded"),
        (_, false, true) => Some("Failed"),
        _ => None,
    }
}
