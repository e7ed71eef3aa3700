//! The commands and the chart.

mod install;
mod legacy;
mod ranks;

use heliostat_tests::*;

const PYTORCH_JOB: Kind = Kind("kubeflow.org/v1", "pytorchjobs");

/// A job whose ranks run a script in busybox, with no master to wait for.
fn shell_job(name: &str, ranks: u32, script: &str) -> Value {
    let container =
        json!({"name": "pytorch", "image": "lab/busybox:1", "command": ["sh", "-c", script]});
    let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
    let workers =
        json!({"replicas": ranks, "restartPolicy": "OnFailure", "template": {"spec": pod}});
    let spec = json!({"pytorchReplicaSpecs": {"Worker": workers}});
    json!({"apiVersion": "kubeflow.org/v1", "kind": "PyTorchJob", "metadata": {"name": name}, "spec": spec})
}

fn command(ns: &Namespace, args: &[&str]) -> std::process::Command {
    heliostat(&[args, &["-n", &ns.name]].concat())
}
