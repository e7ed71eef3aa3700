//! The real binary, under its shipped RBAC, against a real API server. The tests play the kubelet.

#![allow(
    clippy::expect_used,
    clippy::panic,
    clippy::unwrap_used,
    reason = "a panic is how a test fails"
)]

mod autoscaling;
mod bad_input;
mod cluster_children;
mod cluster_pods;
mod cluster_status;
mod configuration;
mod crds;
mod cron_jobs;
mod diagnosis;
mod fault_tolerance;
mod faults;
mod fleet;
mod flyte;
mod gangs;
mod history;
mod job_cleanup;
mod job_sets;
mod job_stages;
mod ownership;
mod process;
mod ray_service;
mod refusals;
mod requests;
mod researcher;
mod security;
mod simulation;
mod start_up;
mod takeover;
mod tenant_limits;
mod tooling;
mod train_jobs;
mod training;
mod updates;

use heliostat_tests::*;

const HEAD_CONTAINER: &str = "/spec/headGroupSpec/template/spec/containers/0";
const GROUP: &str = "/spec/workerGroupSpecs/0";
const RANKS: &str = "training.kubeflow.org/job-name";
const STAGE: &str = "/status/jobDeploymentStatus";
const SUBMITTERS: &str = "job-name";

/// A namespace and its operator. `operator` is declared first so that it is dropped before the
/// namespace releases the lock that lets another test change CRDs.
struct Served {
    operator: Operator,
    ns: Namespace,
}

fn served() -> Served {
    let ns = Namespace::fresh();
    Served { operator: Operator::start(&ns), ns }
}

/// The chart's ClusterRoles for users, with names that start with the namespace's.
fn apply_user_roles(ns: &Namespace) {
    let chart = checkout().join("deploy/helm/heliostat");
    let name = format!("--set=fullnameOverride={}", ns.name);
    let roles =
        helm(&["template", &name, "--show-only=templates/user-roles.yaml"]).arg(chart).run().ok();
    kubectl(&["apply", "-f", "-"]).run_with_input(&roles).ok();
}

fn owned_by(owner: &Value) -> Value {
    let (version, kind) = (&owner["apiVersion"], &owner["kind"]);
    json!([{"apiVersion": version, "kind": kind, "name": owner.name(), "uid": owner.uid(), "controller": true}])
}

/// The name of the job's cluster, once that exists.
#[track_caller]
fn cluster_of(ns: &Namespace, job: &str) -> String {
    let job = ns.wait_until(RAY_JOB, job, STAGE, "Initializing");
    ns.wait_for(RAY_CLUSTER, job.text("/status/rayClusterName"), "it to exist", |_| true)
        .name()
        .to_owned()
}

/// Drives an existing job to `Running`, and returns its cluster's name.
#[track_caller]
fn run_job(ns: &Namespace, job: &str) -> String {
    let cluster = cluster_of(ns, job);
    ns.run_cluster(&cluster);
    ns.wait_until(RAY_JOB, job, STAGE, "Running");
    cluster
}

/// Ends the submitter pod as if it had seen this result in Ray.
fn end_submitter(ns: &Namespace, job: &str, result: &str) {
    let selector = format!("batch.kubernetes.io/controller-uid={}", ns.get(JOB, job).uid());
    ns.end_pod(&ns.wait_count(POD, &selector, 1)[0], 0, result);
}
