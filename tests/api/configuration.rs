//! KubeRay's configuration file and feature gates, and the history collector.

use super::*;

#[test]
fn the_charts_configuration_reaches_every_pod_and_a_gate_that_is_off_refuses_its_field() {
    let ns = &Namespace::fresh();
    let values = json!({"configuration": {
        "enabled": true,
        "defaultPodLabels": {"team": "ml", "ray.io/group": "overridden"},
        "defaultContainerEnvs": [{"name": "REGION", "value": "north"}],
        "workerSidecarContainers": [{"name": "logs", "image": "logs"}],
    }});
    let mut render = helm(&["template", "--values", "-", "--show-only", "templates/config.yaml"]);
    let rendered = render
        .arg(checkout().join("deploy/helm/heliostat"))
        .run_with_input(&values.to_string())
        .ok();
    let account = Account::of(ns);
    let file = account.kubeconfig.with_extension("yaml");
    std::fs::write(&file, documents(&rendered)[0].text("/data/config.yaml")).unwrap();
    let gates = "--feature-gates=RayClusterNetworkPolicy=false,";
    let _operator =
        Operator::start_with(&account, |command| command.args([gates, "--config"]).arg(&file));

    ns.create(&ray_cluster("small", 1));
    let worker = ns.wait_count(POD, "team=ml,ray.io/group=workers", 1).remove(0);
    assert_eq!(
        [worker.at("/spec/containers/0").variable("REGION"), worker.at("/spec/containers/1/name")],
        ["north", "logs"]
    );
    ns.create(&ray_cluster("gated", 0).with("/spec/networkPolicy", json!({})));
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "gated", "invalid-spec").text("/fix"),
        "RayClusterNetworkPolicy=true",
    );

    std::fs::write(
        &file,
        "apiVersion: config.ray.io/v1alpha1\nkind: Configuration\nwatchNamespaces: a",
    )
    .unwrap();
    assert_contains(
        &heliostat(&["operator", "--config"]).arg(&file).run().stderr,
        "unknown keys [\"watchNamespaces\"]",
    );
}

#[test]
fn every_example_is_accepted_and_has_no_fault() {
    let ns = &Namespace::fresh();
    let examples = checkout().join("examples");
    assert_eq!(
        heliostat(&["check", "-o", "json", "-R", "-f"]).arg(&examples).run().json()["findings"],
        json!([])
    );
    let applied = ns.kubectl(&["apply", "--dry-run=server", "-R", "-f"]).arg(&examples).run();
    // A cluster serves one version of MPIJob. The other version's tests create this example.
    let (refusal, hint) = applied.stderr.trim().split_once('\n').unwrap();
    assert_contains(refusal, r#"mpi-v2beta1.yaml": no matches for kind "MPIJob""#);
    assert_eq!(hint, "ensure CRDs are installed first");
}

#[test]
fn the_collector_shares_rays_logs_on_the_users_own_volume() {
    let Served { ns, operator: _operator } = &served();
    let env = json!([{"name": "STORAGE_BACKEND", "value": "s3"}]);
    let cluster = ray_cluster("small", 1)
        .with(
            "/spec/historyServerOptions/collectorOptions",
            json!({"image": "collector", "env": env}),
        )
        .with(
            "/spec/headGroupSpec/template/spec/volumes/-",
            json!({"name": "mine", "emptyDir": {}}),
        )
        .with(
            &format!("{HEAD_CONTAINER}/volumeMounts/-"),
            json!({"name": "mine", "mountPath": "/tmp/ray"}),
        );
    ns.apply(&cluster);
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "small", "invalid-spec").text("/summary"),
        "lacks S3_REGION",
    );
    ns.apply(&cluster.with(
        "/spec/historyServerOptions/collectorOptions/env/-",
        json!({"name": "S3_REGION", "value": "a"}),
    ));
    for (pod, (role, volume)) in
        ns.wait_count(POD, "", 2).iter().zip([("Head", "mine"), ("Worker", "ray-logs")])
    {
        let collector = pod.named("/spec/containers", "ray-history-collector");
        assert_eq!(
            [
                collector.variable("RAY_ROLE"),
                &collector.named("/volumeMounts", volume)["mountPath"]
            ],
            [role, "/tmp/ray"]
        );
        assert_eq!(pod.at("/spec/containers/0").variable("RAY_enable_ray_event"), "true");
    }
}
