//! Training jobs, with the test as the kubelet.

mod children;
mod kinds;
mod lifecycle;
mod mpi_v2;
mod waiting;

use super::*;

const MPI_JOB: Kind = Kind("kubeflow.org/v1", "mpijobs");
const WORKER: &str = "/spec/pytorchReplicaSpecs/Worker";

fn example_job(framework: &str) -> Value {
    example(&format!("training/{framework}.yaml"))
        .remove(1)
        .with("/metadata", json!({"name": "job"}))
}

/// A master and two workers, with no run policy.
fn pytorch_job() -> Value {
    example_job("pytorch").with("/spec/runPolicy", ())
}

#[track_caller]
fn wait_stage(ns: &Namespace, kind: Kind, stage: &str) -> Value {
    ns.wait_for(kind, "job", stage, |job| job.condition(stage)["status"] == "True")
}

/// Returns the pods, in the order of their names.
#[track_caller]
fn run_ranks(ns: &Namespace, kind: Kind, count: usize) -> Vec<Value> {
    let pods = ns.wait_count(POD, RANKS, count);
    pods.iter().for_each(|pod| ns.run_pod(pod));
    wait_stage(ns, kind, "Running");
    pods
}

fn hold(ns: &Namespace, pod: &Value, is_held: bool) {
    ns.set(
        POD,
        pod.name(),
        "/metadata/finalizers",
        if is_held { json!(["example.com/hold"]) } else { json!([]) },
    );
}

fn wait_replaced(ns: &Namespace, old: &[Value]) {
    let are_new = |pods: &[Value]| {
        pods.len() == old.len() && uids(pods).iter().all(|uid| !uids(old).contains(uid))
    };
    ns.wait_list(POD, RANKS, "new pods", are_new);
}
