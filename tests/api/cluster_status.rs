//! A RayCluster's status, printer columns and Events.

use super::*;

#[test]
fn status_columns_and_events_follow_the_pods() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 2));
    let starting = ns.wait_until(RAY_CLUSTER, "small", "/status/desiredWorkerReplicas", 2);
    assert_eq!(starting.text("/status/state"), "");
    assert_eq!(starting.condition("RayClusterProvisioned")["status"], "False");

    let ready = ns.run_cluster("small");
    let head = json!({"podName": ns.list(POD, HEADS)[0].name(), "podIP": POD_IP, "serviceName": "small-head-svc"});
    let expected = json!({
        "availableWorkerReplicas": 2,
        "maxWorkerReplicas": 100,
        "observedGeneration": 1,
        "head": head,
        "endpoints": {"dashboard": "8265", "gcs-server": "6379"},
        "diagnosis": null,
    });
    assert_fields(&ready["status"], expected);
    let table = ns.kubectl(&["get", "rayclusters"]).run().ok();
    let rows: Vec<_> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    assert_eq!(rows[0], "NAME DESIRED WORKERS AVAILABLE WORKERS CPUS MEMORY GPUS STATUS AGE WHY");
    assert_contains(&rows[1], "small 2 2 750m 1536Mi 0 ready ");
    for reason in ["CreatedService", "CreatedHeadPod", "CreatedWorkerPod"] {
        ns.wait_event("small", &format!("Normal {reason}: "));
    }

    // Kueue evicts a cluster whose state leaves `ready`.
    ns.delete(POD, head.text("/podName"));
    let headless = ns.wait_for(RAY_CLUSTER, "small", "no head", |it| {
        it.condition("HeadPodReady")["status"] == "False"
    });
    assert_eq!(headless.text("/status/state"), "ready");
    assert_eq!(
        headless.condition("RayClusterProvisioned"),
        ready.condition("RayClusterProvisioned")
    );
}
