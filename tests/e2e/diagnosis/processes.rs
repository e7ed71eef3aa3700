use super::*;

#[test]
#[ignore = "slow"]
fn each_way_to_die_has_its_own_code() {
    let ns = Namespace::fresh();
    let limited = |cluster: Value, resource: &str, limit: &str| {
        cluster.with(&format!("{HEAD_CONTAINER}/resources"), json!({"limits": {resource: limit}}))
    };
    let listen_twice = "python -c 'import socket; a = socket.create_server((\"\", 8080)); socket.create_server((\"\", 8080))'";
    ns.create(&limited(running("hungry", "exec tail /dev/zero"), "memory", "64Mi"));
    ns.create(&running("killed", "exit 137"));
    let failing = json!({"exec": {"command": ["sh", "-c", "echo stuck; false"]}, "periodSeconds": 1, "terminationGracePeriodSeconds": 1});
    ns.create(&idle("hung").with(&format!("{HEAD_CONTAINER}/livenessProbe"), failing));
    ns.create(&running("port", listen_twice));
    ns.create(&limited(
        running("hoarder", "head -c 9M /dev/zero >/tmp/heap; exec sleep infinity"),
        "ephemeral-storage",
        "1Mi",
    ));
    ns.create(
        &running("shared", "dd if=/dev/zero of=/dev/shm/batch bs=1M count=9")
            .with(
                &format!("{HEAD}/volumes/-"),
                json!({"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}}),
            )
            .with(
                &format!("{HEAD_CONTAINER}/volumeMounts/-"),
                json!({"name": "small", "mountPath": "/dev/shm"}),
            ),
    );
    let leak = r"printf 'cannot log in with PASSWORD=hunter2 \033[2J\n'; exit 3";
    ns.create(&running("replaced", leak).with(&format!("{HEAD}/restartPolicy"), "Never"));
    ns.create(
        &running("quoted", leak)
            .with("/metadata/annotations/heliostat.dev~1logs-in-status", "true"),
    );
    ns.create(&limited(idle("typo"), "memory", "512m"));
    ns.create(&idle("misspelt").with(&format!("{HEAD_CONTAINER}/command"), json!(["pyton"])));
    let too_early = json!(["python -c 'raise ConnectionError(\"no Ray\")'"]);
    ns.create(&ray_cluster("early", 0).with(&format!("{HEAD_CONTAINER}/args"), too_early));

    expect(&ns, RAY_CLUSTER, "hungry", "out-of-memory", "with a memory limit of 64Mi");
    expect(&ns, RAY_CLUSTER, "killed", "container-failing", "exited with code 137");
    expect(&ns, RAY_CLUSTER, "hung", "container-failing", "killed by its liveness probe: stuck");
    expect(&ns, RAY_CLUSTER, "port", "port-conflict", "found its port taken");
    expect(&ns, RAY_CLUSTER, "shared", "shared-memory-full", "container ray-head");
    expect(&ns, RAY_CLUSTER, "typo", "implausible-quantity", "memory is 512m");
    expect(&ns, RAY_CLUSTER, "misspelt", "container-failing", "cannot start");
    expect(&ns, RAY_CLUSTER, "early", "command-before-ray", "exited with code 1 (ConnectionError)");
    // These two pods get replaced, so their causes remain only in Events.
    ns.wait_event("replaced", "exited with code 3");
    assert!(ns.wait_event("hoarder", "Warning Evicted").contains("1Mi"));
    let all = json!([ns.events("replaced"), ns.get(RAY_CLUSTER, "replaced")["status"]]).to_string();
    assert!(!all.contains("cannot log in"), "{all}");
    ns.wait_event("quoted", "exited with code 3: cannot log in with PASSWORD=*** [2J");
}

#[test]
#[ignore = "slow"]
fn a_finalizer_holds_a_deletion() {
    let ns = Namespace::fresh();
    ns.create(&idle("held").with("/metadata/finalizers", json!(["example.com/backup"])));
    expect_recovery(&ns, "held");
    ns.delete(RAY_CLUSTER, "held");
    assert_eq!(*ns.get(RAY_CLUSTER, "held").at("/status/diagnosis"), Value::Null);

    let diagnosis = expect(&ns, RAY_CLUSTER, "held", "deletion-blocked", "example.com/backup");
    Command::new("bash").args(["-c", diagnosis.text("/fix").lines().last().unwrap()]).run().ok();
    ns.wait_gone(RAY_CLUSTER, "held");
}
