//! Ray jobs that are `RUNNING` and get nowhere.

use super::*;
use crate::support::{RayNamespace, on_cluster, wait_past};

/// On a busy machine, the usual probes would kill a Ray that is still starting.
fn patient(cluster: Value) -> Value {
    [HEAD_CONTAINER, WORKER_CONTAINER].iter().fold(cluster, |cluster, container| {
        cluster.with(&format!("{container}/livenessProbe"), json!({"exec": {"command": ["true"]}}))
    })
}

/// Gives the head a small file system of its own.
fn with_disk(cluster: Value, path: &str, size: &str) -> Value {
    let volume = json!({"name": "disk", "emptyDir": {"medium": "Memory", "sizeLimit": size}});
    cluster
        .with(&format!("{HEAD}/volumes"), json!([volume]))
        .with(
            &format!("{HEAD_CONTAINER}/volumeMounts"),
            json!([{"name": "disk", "mountPath": path}]),
        )
        .with(&format!("{HEAD_CONTAINER}/resources/limits/memory"), "6Gi")
}

fn submit(ns: &Namespace, name: &str, arguments: &str) {
    let job = on_cluster("shared", name, "HTTPMode", &format!(r#"python -c "$CODE" {arguments}"#));
    let environment =
        json!({"env_vars": {"CODE": include_str!("../files/stuck.py"), "TOKEN": "hunter2"}});
    ns.create(&job.with("/spec/runtimeEnvYAML", environment.to_string()));
}

/// Deleting a job stops it in Ray, which frees its actors.
fn stop(ns: &Namespace, name: &str) {
    ns.delete(RAY_JOB, name);
    ns.wait_gone(RAY_JOB, name);
}

#[test]
#[ignore = "slow"]
fn resources_that_actors_hold_an_actor_that_dies_a_bad_environment_and_spilling() {
    let ns = Namespace::exclusive();
    let params = json!({"num-cpus": "2", "object-store-memory": "100000000"});
    let cluster = with_disk(patient(ray_cluster("shared", 0)), "/tmp/ray", "400Mi")
        .with("/spec/headGroupSpec/rayStartParams", params);
    ns.create(&cluster);
    expect_recovery(&ns, "shared");

    submit(&ns, "deadlock", "deadlock");
    submit(&ns, "flapping", "flapping");
    submit(&ns, "environment", "environment");
    expect(&ns, RAY_JOB, "flapping", "actor-restarting", "actor Holder keeps dying");
    stop(&ns, "flapping");
    expect(&ns, RAY_JOB, "environment", "runtime-env-failed", "of task work");
    let doctor = heliostat(&["doctor", "rayjob/environment", "-n", &ns.name]).run().ok();
    assert!(doctor.contains("= Ray: ") && !doctor.contains("hunter2"), "{doctor}");
    stop(&ns, "environment");
    let held = r#"task work waits for {"CPU":1.0}, which the job's own actors hold (Holder)"#;
    expect(&ns, RAY_JOB, "deadlock", "resources-held", held);
    for workload in ["rayjob/deadlock", "raycluster/shared"] {
        let stacks = heliostat(&["stacks", workload, "-n", &ns.name]).run().ok();
        assert_contains(
            &stacks,
            "; the oldest task Holder.delegate is in `<string>:19 Holder.delegate`",
        );
        assert!(
            stacks.starts_with("driver deadlock-") && stacks.contains("live actors: "),
            "{stacks}"
        );
        assert!(!stacks.contains("hunter2") && !stacks.contains("missing"), "{stacks}");
    }
    stop(&ns, "deadlock");

    submit(&ns, "group", "group");
    expect(&ns, RAY_JOB, "group", "resources-held", "a placement group waits for 1 bundle");
    stop(&ns, "group");

    submit(&ns, "backlog", "backlog");
    submit(&ns, "spill", "spill 19");
    let backlog = ns.wait_running("backlog");
    wait_past(backlog.text("/rayJobInfo/startTime"), 85);
    let events = ns.events("backlog");
    assert!(!events.iter().any(|event| event.contains("ResourcesHeld")), "{events:#?}");
    expect(&ns, RAY_JOB, "spill", "spill-disk-full", "spilled objects are filling a disk of pod");
    ns.kubectl(&["exec", ns.node("head").name(), "--", "touch", "/tmp/go"]).run().ok();
    expect(&ns, RAY_JOB, "spill", "spill-disk-full", "have filled a disk");
}

#[test]
#[ignore = "slow"]
fn a_memory_monitor_that_keeps_killing_a_full_spill_volume_and_a_worker_of_another_head() {
    let ns = Namespace::exclusive();
    let env = json!([
        {"name": "RAY_memory_usage_threshold", "value": "0.01"},
        // A worker would otherwise leave within a minute of its head's restart.
        {"name": "RAY_raylet_liveness_self_check_interval_ms", "value": "3600000"},
        {"name": "RAY_gcs_rpc_server_reconnect_timeout_s", "value": "600"},
    ]);
    let params = json!({"object-store-memory": "100000000", "object-spilling-directory": "/spill"});
    let cluster = with_disk(patient(ray_cluster("shared", 1)), "/spill", "100Mi")
        .with("/spec/headGroupSpec/rayStartParams", params)
        .with("/spec/workerGroupSpecs/0/rayStartParams/resources", r#"'{"tight": 1}'"#)
        .with(&format!("{WORKER_CONTAINER}/env"), env);
    ns.create(&cluster);
    expect_recovery(&ns, "shared");
    submit(&ns, "memory", "memory");
    expect(&ns, RAY_JOB, "memory", "workers-killed", "actor Holder runs again");
    stop(&ns, "memory");
    submit(&ns, "spill", "spill -1");
    expect(
        &ns,
        RAY_JOB,
        "spill",
        "spill-disk-full",
        "the disk to which Ray spills objects is full",
    );
    stop(&ns, "spill");

    ns.kill_head_container();
    let head = ns.node("head");
    ns.wait_until(POD, head.name(), "/status/containerStatuses/0/restartCount", 1);
    submit(&ns, "idle", "idle");
    expect(&ns, RAY_JOB, "idle", "wrong-cluster-id", "keeps refusing workers");
}
