use super::*;

fn asking_for(name: &str, cpu: &str) -> Value {
    idle(name).with(&format!("{HEAD_CONTAINER}/resources/requests/cpu"), cpu)
}

/// The node reports 32 processors.
#[test]
#[ignore = "slow"]
fn no_fit_is_told_from_not_now_and_from_a_queue() {
    let ns = Namespace::fresh();
    ns.create(&asking_for("first", "20"));
    expect_recovery(&ns, "first");
    ns.create(&asking_for("second", "20"));
    ns.create(&idle("selective").with(&format!("{HEAD}/nodeSelector"), json!({"pool": "gpu"})));
    ns.create(&idle("ignored").with(&format!("{HEAD}/schedulerName"), "volcano"));
    ns.create(
        &idle("gated")
            .with(&format!("{HEAD}/schedulingGates"), json!([{"name": "example.com/turn"}])),
    );
    ns.create(
        &idle("half")
            .with("/spec/workerGroupSpecs/0/replicas", 3)
            .with(&format!("{WORKER_CONTAINER}/resources/requests/cpu"), "64"),
    );

    let cases = [
        ("second", "unschedulable", "warning", "has room for"),
        ("selective", "unschedulable", "error", "no label pool=gpu"),
        ("ignored", "unschedulable", "error", "schedulerName is volcano"),
        ("gated", "queued", "note", "example.com/turn"),
        (
            "half",
            "unschedulable",
            "error",
            "and 2 more: 1 of 1 nodes: 32 cpu, and the pod asks for 64. No node autoscaler offers one. Its other pods are placed",
        ),
    ];
    for (name, code, severity, text) in cases {
        assert_eq!(expect(&ns, RAY_CLUSTER, name, code, text)["severity"], severity, "{name}");
    }
    expect_no_warning(&ns, "first");
    expect_no_warning(&ns, "gated");
    ns.delete(RAY_CLUSTER, "first");
    expect_recovery(&ns, "second");
}

#[test]
#[ignore = "slow"]
fn references_are_missing_until_they_are_created() {
    let ns = Namespace::fresh();
    let from_secret = |optional| json!([{"secretRef": {"name": "keys", "optional": optional}}]);
    let with_volume = |name, source: Value| {
        idle(name).with(&format!("{HEAD}/volumes/-"), source.with("/name", "data")).with(
            &format!("{HEAD_CONTAINER}/volumeMounts/-"),
            json!({"name": "data", "mountPath": "/data"}),
        )
    };
    let cases = [
        (
            idle("secret").with(&format!("{HEAD_CONTAINER}/envFrom"), from_secret(false)),
            "secret \"keys\" not found",
        ),
        (
            idle("account").with(&format!("{HEAD}/serviceAccountName"), "runner"),
            "serviceaccount \"runner\" not found",
        ),
        (
            idle("priority").with(&format!("{HEAD}/priorityClassName"), "urgent"),
            "no PriorityClass with name urgent",
        ),
        (
            with_volume("claim", json!({"persistentVolumeClaim": {"claimName": "disk"}})),
            "\"disk\" not found",
        ),
        (
            with_volume("files", json!({"configMap": {"name": "code"}})),
            "configmap \"code\" not found",
        ),
    ];
    ns.create(&idle("optional").with(&format!("{HEAD_CONTAINER}/envFrom"), from_secret(true)));
    for (cluster, _) in &cases {
        ns.create(cluster);
    }
    for (cluster, text) in &cases {
        expect(&ns, RAY_CLUSTER, cluster.name(), "missing-reference", text);
    }
    expect_no_warning(&ns, "optional");

    ns.create(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}}));
    ns.create(
        &json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "runner"}}),
    );
    ns.create(&config_map("code", json!({})));
    ["secret", "account", "files"].iter().for_each(|name| expect_recovery(&ns, name));
}
