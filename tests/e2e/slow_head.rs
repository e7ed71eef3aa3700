//! The wait for the head, and the probes, in an image where only bash is available to them.

use heliostat_tests::{Json, Namespace, POD, RAY_CLUSTER, api, eventually, json, ray_cluster};
use jiff::Timestamp;

use crate::support::{HEAD, RayNamespace, SharedFolder, WORKER, wait_past};

#[test]
#[ignore = "slow"]
fn a_worker_waits_out_a_slow_head_with_no_wget_and_no_python() {
    let ns = Namespace::fresh();
    let shared = SharedFolder::new(&ns);
    shared.put("slow_ray.py", include_str!("files/slow_ray.py"));
    for program in ["ray", "python", "python3", "wget", "curl"] {
        shared.put(program, include_str!("files/spy.sh"));
    }
    // Without `rayVersion`, the operator uses exec probes.
    let cluster = ray_cluster("slow", 1).with("/spec/rayVersion", ());
    ns.create(&[HEAD, WORKER].into_iter().fold(cluster, |cluster, template| {
        let path = json!({"name": "PATH", "value": "/shared:/usr/bin:/bin"});
        shared.mount(cluster, template).with(&format!("{template}/spec/containers/0/env/-"), path)
    }));

    let worker = ns.node("worker");
    let log = || ns.logs(worker.name(), "wait-gcs-ready");
    eventually("the worker to find the port open", log, |log| {
        log.contains("wait-for-head: unregistered:")
    });
    // Wait past the 40 s after which Ray's own wait for the head would exit.
    wait_past(&Timestamp::now().to_string(), 45);
    assert_eq!(ns.get(POD, worker.name()).at("/status/phase"), "Pending");
    shared.open("register");

    ns.wait_until(RAY_CLUSTER, "slow", "/status/state", "ready");
    assert!(log().contains("wait-for-head: ready:"), "{}", log());
    let joined = ns.node("worker");
    assert_eq!(joined.uid(), worker.uid());
    assert_eq!(joined.at("/status/containerStatuses/0/restartCount"), 0);
    let nodes = api::get(&ns.dashboard_path("/api/v0/nodes"));
    let states: Vec<_> =
        nodes.items("/data/result/result").iter().map(|node| node.text("/state")).collect();
    assert_eq!(states, ["ALIVE", "ALIVE"]);
    let calls = shared.read("calls");
    assert!(calls.lines().count() == 2 && calls.lines().all(|call| call == "ray start"), "{calls}");
}
