use model::kind::{Key, Kind};
use serde_json::json;

use super::*;
use inspect::status::{self as node, Status};
use workloads::Snapshot;
use workloads::testing::{running_pod, snapshot};

fn shown(snapshot: &Snapshot, scope: Scope) -> String {
    let workloads = match &scope {
        Scope::All(_) => node::list(snapshot),
        Scope::One(key) => node::tree(snapshot, key).into_iter().collect(),
    };
    table::of(
        &Status { workloads, log: None, unchecked: Vec::new() },
        &scope,
        Timestamp::from_second(300).unwrap(),
    )
}

fn stuck_job() -> Snapshot {
    let diagnosis = json!({
        "code": "dns-failure", "severity": "error", "since": "1970-01-01T00:01:00Z",
        "summary": "lookups\u{1b}[2J time out", "fix": "Run:\nkubectl get pods",
    });
    let status = json!({"jobDeploymentStatus": "Initializing", "rayClusterName": "c", "diagnosis": diagnosis});
    let waiting =
        json!({"initContainerStatuses": [{"name": "wait-gcs-ready", "state": {"running": {}}}]});
    snapshot([
        (Kind::RAY_JOB, "train", "", json!({"status": status})),
        (Kind::RAY_CLUSTER, "c", "train", json!({"status": {"desiredWorkerReplicas": 1}})),
        (Kind::POD, "c-a-worker", "c", json!({"status": waiting})),
        (Kind::POD, "c-head", "c", running_pod(json!({"ray.io/node-type": "head"}), &["ray"])),
        (
            Kind::SERVICE,
            "c-svc",
            "c",
            json!({"spec": {"clusterIP": "None", "ports": [{"name": "dashboard", "port": 8265}]}}),
        ),
        (Kind::POD, "stranger", "", running_pod(json!({"ray.io/cluster": "c"}), &["ray"])),
        (Kind::TF_JOB, "fresh", "", json!({})),
    ])
}

#[test]
fn the_list_has_a_row_for_each_workload() {
    let expected = "\
NAMESPACE  NAME          STATE         PODS  AGE  WHY
team       raycluster/c  Starting      1/2   5m
team       rayjob/train  Initializing  1/2   5m   dns-failure: lookups [2J time out
team       tfjob/fresh   New           0/0   5m
";
    assert_eq!(shown(&stuck_job(), Scope::All(None)), expected);
}

#[test]
fn the_tree_follows_owners_and_ends_with_the_diagnosis() {
    let expected = "\
NAME                  STATE                AGE  DETAILS
rayjob/train          Initializing         5m   1/2 pods ready, dns-failure
└─ raycluster/c       Starting             5m   1/2 pods ready
   ├─ pod/c-head      Ready                5m   10.0.0.1
   ├─ pod/c-a-worker  Init:wait-gcs-ready  5m
   └─ service/c-svc                        5m   dashboard :8265

error[dns-failure]: lookups [2J time out
fix: Run:
kubectl get pods
";
    assert_eq!(shown(&stuck_job(), Scope::One(Key::new(Kind::RAY_JOB, "team", "train"))), expected);
}

#[test]
fn a_cluster_whose_head_died_is_not_shown_as_ready() {
    let head = json!({"type": "HeadPodReady", "status": "False", "reason": "", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    let status = json!({"state": "ready", "reason": "the head is gone", "conditions": [head]});
    let nodes = node::list(&snapshot([(Kind::RAY_CLUSTER, "c", "", json!({"status": status}))]));
    assert_eq!([&nodes[0].state, &nodes[0].why], ["NotReady", "the head is gone"]);
}

#[test]
fn owners_that_own_each_other_make_a_finite_tree() {
    let cycle =
        snapshot([(Kind::RAY_JOB, "a", "b", json!({})), (Kind::RAY_CLUSTER, "b", "a", json!({}))]);
    assert_eq!(shown(&cycle, Scope::One(Key::new(Kind::RAY_JOB, "team", "a"))).lines().count(), 3);
}

#[test]
fn an_age_has_the_largest_unit_that_fits_twice() {
    let ages = [-5, 119, 120, 7199, 7200, 200_000]
        .map(|it| table::age(Default::default(), Timestamp::from_second(it).unwrap()));
    assert_eq!(ages, ["0s", "119s", "2m", "119m", "2h", "2d"]);
}

#[test]
fn a_pod_that_is_terminating_does_not_count_as_ready() {
    let mut going = running_pod(json!({}), &["ray"]);
    going["metadata"]["deletionTimestamp"] = json!("1970-01-01T00:04:00Z");
    let snapshot =
        snapshot([(Kind::RAY_CLUSTER, "c", "", json!({})), (Kind::POD, "c-head", "c", going)]);
    assert!(shown(&snapshot, Scope::All(None)).contains("0/1"));
}
