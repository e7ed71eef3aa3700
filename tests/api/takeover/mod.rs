//! Taking over from KubeRay and the Training Operator. The tests create the objects that those
//! operators would have left.

mod ray;
mod training;
mod upgrade;
mod upstream_operators;

use super::*;

const PYTORCH_JOB: Kind = Kind("kubeflow.org/v1", "pytorchjobs");
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

fn child(owner: &Value, version: &str, kind: &str, name: &str, labels: &Value) -> Value {
    let metadata = json!({"name": name, "labels": labels, "ownerReferences": owned_by(owner)});
    json!({"apiVersion": version, "kind": kind, "metadata": metadata})
}

/// A running pod whose spec differs from anything that Heliostat would create.
fn running_pod(
    ns: &Namespace,
    owner: &Value,
    name: &str,
    labels: &Value,
    container: &str,
) -> Value {
    let containers = json!([{"name": container, "image": "as-it-was"}]);
    let pod =
        ns.create(&child(owner, "v1", "Pod", name, labels).with("/spec/containers", containers));
    ns.run_pod(&pod);
    ns.get(POD, name)
}

fn headless_service(
    ns: &Namespace,
    owner: &Value,
    name: &str,
    labels: &Value,
    selector: &Value,
) -> Value {
    let spec = json!({"clusterIP": "None", "selector": selector, "ports": [{"name": "dashboard", "port": 8265}]});
    ns.create(&child(owner, "v1", "Service", name, labels).with("/spec", spec))
}

fn set_status(ns: &Namespace, kind: Kind, name: &str, status: Value) -> Value {
    ns.patch(kind, &format!("{name}/status"), json!({"status": status}))
}

fn true_since_long(condition: &str, reason: &str) -> Value {
    json!({"type": condition, "status": "True", "reason": reason, "message": "", "lastTransitionTime": LONG_AGO})
}

/// The operator's successful creates and deletes. A 409 on create is part of adoption, and is left
/// out.
fn comings_and_goings(operator: &Operator) -> Vec<Request> {
    operator.account.writes().into_iter().filter(|it| it.verb != "patch" && it.code < 400).collect()
}
