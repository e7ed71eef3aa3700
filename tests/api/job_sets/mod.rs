//! JobSets, whose pods come from Kubernetes' own Job controller.

mod children;
mod edits;
mod policies;
mod upstream;

use super::*;

const SPEC: &str = "/spec/replicatedJobs/0/template/spec";
const POD_SPEC: &str = "/spec/replicatedJobs/0/template/spec/template/spec";

/// The pods of one attempt, once there are `count` of them.
#[track_caller]
pub fn wait_pods(ns: &Namespace, set: &str, attempt: u32, count: usize) -> Vec<Value> {
    ns.wait_count(POD, &of_attempt(set, attempt), count)
}

fn of_attempt(set: &str, attempt: u32) -> String {
    format!("jobset.sigs.k8s.io/jobset-name={set},jobset.sigs.k8s.io/restart-attempt={attempt}")
}

#[track_caller]
pub fn wait_condition(ns: &Namespace, set: &str, r#type: &str) -> Value {
    let set = ns.wait_for(JOB_SET, set, r#type, |it| it.condition(r#type)["status"] == "True");
    set.condition(r#type).clone()
}

/// One Job of one pod for each name.
fn stages<const N: usize>(name: &str, jobs: [&str; N]) -> Value {
    let set = job_set(name, 1, 1);
    let jobs = jobs.map(|job| set.at("/spec/replicatedJobs/0").clone().with("/name", job));
    set.with("/spec/replicatedJobs", jobs.to_vec())
}

#[track_caller]
fn pod_of(ns: &Namespace, job: &str) -> Value {
    let uid = ns.wait_for(JOB, job, "it to exist", |_| true).uid().to_owned();
    ns.wait_count(POD, &format!("batch.kubernetes.io/controller-uid={uid}"), 1).remove(0)
}
