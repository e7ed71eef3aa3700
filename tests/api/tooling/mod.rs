//! `status`, `logs`, `convert`, `completions`, and what ships beside the operator.

mod argocd;
mod chart;
mod commands;
mod monitoring;

use super::*;

const PYTORCH_JOB: Kind = Kind("kubeflow.org/v1", "pytorchjobs");

/// A RayJob whose head pod the API server refuses.
fn stuck_job(name: &str) -> Value {
    ray_job(name, "true", 0)
        .with("/spec/rayClusterSpec/headGroupSpec/template/spec/serviceAccountName", "absent")
}

/// A master and two workers.
fn training_job(name: &str) -> Value {
    example("training/pytorch.yaml").remove(1).with("/metadata", json!({"name": name}))
}

fn render(values: Value) -> Output {
    let mut command = helm(&["template", "heliostat", "--namespace", "ops", "--values", "-"]);
    command.arg(checkout().join("deploy/helm/heliostat")).run_with_input(&values.to_string())
}

fn rendered(values: Value, kind: &str) -> Vec<Value> {
    documents(&render(values).ok()).into_iter().filter(|object| object["kind"] == kind).collect()
}
