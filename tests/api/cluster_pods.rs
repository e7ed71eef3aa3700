//! Which pods a RayCluster has, as its spec changes and pods die.

use std::collections::BTreeSet;

use super::*;

const REPLICA: &str = "ray.io/worker-group-replica-name";

#[test]
fn replicas_scale_a_group_within_its_bounds() {
    let Served { ns, operator } = &served();
    ns.create(
        &ray_cluster("small", 1)
            .with(&format!("{GROUP}/minReplicas"), 1)
            .with(&format!("{GROUP}/maxReplicas"), 30),
    );
    ns.run_cluster("small");
    let first = ns.list(POD, WORKERS);

    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/replicas"), 99);
    let workers = ns.wait_count(POD, WORKERS, 30);
    let indices: BTreeSet<_> =
        workers.iter().map(|pod| pod.label("ray.io/worker-group-replica-index")).collect();
    assert_eq!(indices.len(), 30);

    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/replicas"), 0);
    assert_eq!(uids(&ns.wait_count(POD, WORKERS, 1)), uids(&first), "the one that is ready stays");
    operator.settle(ns, RAY_CLUSTER, "small");
    let count = |verb| {
        operator
            .account
            .writes()
            .iter()
            .filter(|it| it.resource == "pods" && it.verb == verb)
            .count()
    };
    assert_eq!((count("create"), count("delete")), (31, 29));
}

#[test]
fn workers_to_delete_removes_only_the_clusters_own_workers() {
    let Served { ns, operator } = &served();
    ns.create(&ray_cluster("ours", 3));
    ns.create(&ray_cluster("theirs", 1));
    let ours = ns.wait_count(POD, "ray.io/cluster=ours,ray.io/node-type=worker", 3);
    let foreign = json!({"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"name": "a", "image": "a"}]}});
    ns.create(
        &foreign
            .with("/metadata", json!({"name": "foreign", "labels": ours[0]["metadata"]["labels"]})),
    );
    let all = ns.wait_count(POD, "", 7);

    let (doomed, kept) = (ours[1].name(), [ours[0].name(), ours[2].name()]);
    let named: Vec<_> = names(&all)
        .into_iter()
        .filter(|name| !kept.contains(name))
        .chain(["no-such-pod"])
        .collect();
    let patch = json!([
        {"op": "add", "path": format!("{GROUP}/replicas"), "value": 2},
        {"op": "add", "path": format!("{GROUP}/scaleStrategy"), "value": {"workersToDelete": named}},
    ]);
    ns.patch(RAY_CLUSTER, "ours", patch);
    ns.wait_gone(POD, doomed);
    operator.settle(ns, RAY_CLUSTER, "ours");
    assert_eq!(
        names(&ns.list(POD, "")),
        names(&all).into_iter().filter(|name| *name != doomed).collect::<Vec<_>>()
    );
    assert_contains(&ns.wait_event("ours", "DeletedWorkerPod"), "named in workersToDelete");
}

#[test]
fn the_hosts_of_a_replica_live_and_die_together() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("tpu", 2).with(&format!("{GROUP}/numOfHosts"), 3));
    ns.run_cluster("tpu");
    assert_eq!(ns.get(SERVICE, "tpu-headless")["spec"]["clusterIP"], "None");
    let firsts = ns.wait_count(POD, "ray.io/replica-host-index=0", 2);
    let [struck, spared] =
        [0, 1].map(|index| format!("{REPLICA}={}", firsts[index].label(REPLICA)));
    let spared_hosts = ns.wait_count(POD, &spared, 3);

    ns.delete(POD, firsts[0].name());
    ns.wait_count(POD, &struck, 0);
    ns.wait_count(POD, WORKERS, 6);
    assert_eq!(uids(&ns.list(POD, &spared)), uids(&spared_hosts));

    ns.set(RAY_CLUSTER, "tpu", &format!("{GROUP}/replicas"), 1);
    assert_eq!(uids(&ns.wait_count(POD, WORKERS, 3)), uids(&spared_hosts));
}

#[test]
fn dead_pods_are_replaced_under_new_names() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");
    let mut used = BTreeSet::new();
    let mut new_pods = || {
        let is_new = |pod: &Value| !used.contains(pod.name());
        let pods = ns
            .wait_list(POD, "", "two new pods", |pods| pods.len() == 2 && pods.iter().all(is_new));
        used.extend(pods.iter().map(|pod| pod.name().to_owned()));
        pods
    };
    new_pods().iter().for_each(|pod| ns.end_pod(pod, 137, ""));
    new_pods().iter().for_each(|pod| ns.delete(POD, pod.name()));
    new_pods();
    assert_contains(&ns.wait_event("small", "DeletedHeadPod"), "exited with code 137");
    assert_contains(&ns.wait_event("small", "DeletedWorkerPod"), "exited with code 137");
}

#[test]
fn a_removed_group_loses_its_pods() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("two", 2).with("/spec/workerGroupSpecs/-", worker_group("others", 1)));
    ns.wait_count(POD, WORKERS, 3);
    let others = ns.list(POD, "ray.io/group=others");
    ns.patch(RAY_CLUSTER, "two", json!([{"op": "remove", "path": GROUP}]));
    assert_eq!(uids(&ns.wait_count(POD, WORKERS, 1)), uids(&others));
}

#[test]
fn suspending_removes_the_pods_and_resuming_makes_new_ones() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 1).with("/spec/suspend", true));
    for resumed in [json!(false), Value::Null] {
        let cluster = ns.wait_until(RAY_CLUSTER, "small", "/status/state", "suspended");
        assert_eq!(cluster.condition("RayClusterSuspended")["status"], "True");
        assert_eq!(cluster.condition("RayClusterProvisioned")["status"], "False");
        assert_eq!(ns.list(POD, "").len(), 0);

        ns.patch(RAY_CLUSTER, "small", json!({"spec": {"suspend": resumed}}));
        assert_eq!(ns.run_cluster("small").condition("RayClusterSuspended")["status"], "False");
        ns.set(RAY_CLUSTER, "small", "/spec/suspend", true);
    }
}

/// Kueue sets node selectors in the same write that admits a workload, and may do so before an
/// eviction has ended.
#[test]
fn a_withdrawn_suspension_still_replaces_every_pod() {
    let Served { ns, operator } = &served();
    let cluster = ray_cluster("queued", 1);
    ns.apply(&cluster);
    ns.run_cluster("queued");
    let slow = ns.list(POD, WORKERS).remove(0);
    ns.set(POD, slow.name(), "/metadata/finalizers", json!(["example.com/slow"]));
    ns.apply(&cluster.clone().with("/spec/suspend", true));
    ns.wait_count(POD, HEADS, 0);

    let flavour = json!({"flavour": "spot"});
    let admitted = cluster
        .with("/spec/suspend", false)
        .with("/spec/headGroupSpec/template/spec/nodeSelector", flavour.clone())
        .with(&format!("{GROUP}/template/spec/nodeSelector"), flavour.clone());
    ns.apply(&admitted);
    operator.settle(ns, RAY_CLUSTER, "queued");
    assert_eq!(names(&ns.list(POD, "")), [slow.name()]);
    assert_eq!(ns.get(RAY_CLUSTER, "queued").condition("RayClusterSuspending")["status"], "True");

    ns.set(POD, slow.name(), "/metadata/finalizers", json!([]));
    let is_admitted = |pod: &Value| pod["spec"]["nodeSelector"] == flavour;
    ns.wait_list(POD, "", "two with the selector", |pods| {
        pods.len() == 2 && pods.iter().all(is_admitted)
    });
}

#[test]
fn the_count_and_the_cause_of_replacements_outlive_the_pods_and_the_operator() {
    let Served { ns, operator } = &mut served();
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");
    for code in [3, 4] {
        let worker = ns.wait_count(POD, WORKERS, 1).remove(0);
        ns.end_pod(&worker, code, "");
        ns.wait_gone(POD, worker.name());
        operator.restart();
    }
    ns.run_cluster("small");
    let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, "small", "restart-loop");
    assert_contains(diagnosis.text("/summary"), "2 times");
    assert_contains(diagnosis.text("/summary"), "exited with code 4");
}
