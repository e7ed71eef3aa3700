//! Each test causes a real fault, next to a similar case that must not be reported.

mod admission;
mod images;
mod network;
mod placement;
mod processes;
mod ray;
mod stuck_jobs;
mod upstream;

use std::process::Command;

use heliostat_tests::*;

use crate::support::Firewall;

const HEAD: &str = "/spec/headGroupSpec/template/spec";
const HEAD_CONTAINER: &str = "/spec/headGroupSpec/template/spec/containers/0";
const WORKER_CONTAINER: &str = "/spec/workerGroupSpecs/0/template/spec/containers/0";

/// A cluster whose head runs `script` in place of Ray, which would take a core for half a minute.
fn running(name: &str, script: &str) -> Value {
    let probe = json!({"exec": {"command": ["true"]}, "periodSeconds": 1});
    ray_cluster(name, 0)
        .with("/metadata/annotations/ray.io~1overwrite-container-cmd", "true")
        .with(&format!("{HEAD_CONTAINER}/command"), json!(["bash", "-c", script]))
        .with(&format!("{HEAD_CONTAINER}/readinessProbe"), probe)
}

fn idle(name: &str) -> Value {
    running(name, "exec sleep infinity")
}

/// The diagnosis, once it has this code and its summary quotes `text`.
#[track_caller]
fn expect(ns: &Namespace, kind: Kind, name: &str, code: &str, text: &str) -> Value {
    ns.wait_diagnosis_with(kind, name, code, text)
}

#[track_caller]
fn expect_recovery(ns: &Namespace, cluster: &str) {
    let is_well =
        |it: &Value| it.at("/status/state") == "ready" && it.at("/status/diagnosis").is_null();
    assert_eq!(
        ns.wait_for(RAY_CLUSTER, cluster, "it to recover", is_well).text("/status/reason"),
        ""
    );
}

/// Every diagnosis emits an Event, so this checks the cluster's whole lifetime.
#[track_caller]
fn expect_no_warning(ns: &Namespace, cluster: &str) {
    ns.wait_event(cluster, "CreatedHeadPod");
    let events = ns.events(cluster);
    assert!(!events.iter().any(|event| event.starts_with("Warning")), "{events:#?}");
}

/// The first finding, which must be an error with this code.
#[track_caller]
fn root_cause(command: &mut Command, input: &str, code: &str) -> Value {
    let output = command.args(["-o", "json"]).run_with_input(input);
    let finding = output.json()["findings"][0].take();
    assert_eq!((output.code, finding.text("/code")), (Some(1), code), "{}", output.stdout);
    assert_eq!(failing_commands(finding.text("/fix")), [""; 0]);
    finding
}

#[track_caller]
fn doctor(ns: &Namespace, arguments: &[&str], code: &str) -> Value {
    root_cause(heliostat(&["doctor", "-n", &ns.name]).args(arguments), "", code)
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}
