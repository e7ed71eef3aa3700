//! `doctor` on the CRDs and on operators' Deployments.

use super::*;

#[test]
#[ignore = "slow"]
fn kuberay_crash_loops_for_a_missing_crd_beside_a_legacy_one() {
    let ns = &Namespace::exclusive();
    let kuberay = Upstream::kuberay(ns);
    assert_eq!(doctor(ns, &[]).codes(), [""; 0]);

    let crd = Crd::borrow(ns, "rayjobs");
    crd.remove();
    let version = json!({"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}});
    let names = json!({"kind": "RayCluster", "plural": "rayclusters"});
    let spec = json!({"group": "cluster.ray.io", "scope": "Namespaced", "names": names, "versions": [version]});
    api::call(
        "POST",
        CRDS,
        api::JSON,
        &json!({"metadata": {"name": "rayclusters.cluster.ray.io"}, "spec": spec}),
    );
    kuberay.crash(1, "Error", "");
    let report = doctor(ns, &[]);
    api::call("DELETE", &format!("{CRDS}/rayclusters.cluster.ray.io"), api::JSON, &Value::Null);

    assert_eq!(
        (report.exit, report.codes()),
        (1, vec!["crd-missing", "operator-failing", "legacy-crd"])
    );
    report.finding("crd-missing", "rayjobs.ray.io; KubeRay cannot start");
    assert_contains(
        &report.finding("operator-failing", "keeps failing")["evidence"].to_string(),
        "155 times",
    );

    let fields = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties";
    crd.install(&crd.shipped().with(&format!("{fields}/backoffLimit"), ()));
    let report = wait_doctor(ns, "legacy-crd", false);
    assert_eq!(
        report.finding("crd-outdated", "drops spec.backoffLimit from every RayJob")["severity"],
        "note"
    );
    assert!(!report.has("crd-missing"));
}

#[test]
fn the_training_operator_is_killed_by_its_probe_or_its_memory_limit() {
    let ns = &Namespace::fresh();
    let operator = Upstream::training_operator(ns);
    assert_eq!(doctor(ns, &[]).codes(), [""; 0]);

    operator.crash(137, "OOMKilled", "");
    doctor(ns, &[]).finding("operator-failing", "runs out of memory at its limit of 30Mi");

    operator.crash(
        2,
        "Error",
        "Waited for 1.04s due to client-side throttling, not priority and fairness",
    );
    raise_event(
        ns,
        &operator.pod(),
        "Killing",
        "Container manager failed liveness probe, will be restarted",
    );
    paste(
        doctor(ns, &[]).finding("operator-failing", "liveness probe kills it while it still lists"),
    );
    let probe = "/spec/template/spec/containers/0/livenessProbe/initialDelaySeconds";
    assert_eq!(*ns.get(DEPLOYMENT, operator.name).at(probe), 300);
}

#[test]
fn a_permission_that_the_operator_lacks_is_granted_by_the_fix_and_no_more() {
    let ns = &Namespace::fresh();
    let kuberay = Upstream::kuberay(ns);
    let user = format!("system:serviceaccount:{}:default", ns.name);
    let refusal = format!(
        r#"endpoints is forbidden: User \"{user}\" cannot list resource \"endpoints\" in API group \"\" in the namespace \"{}\""#,
        ns.name
    );
    kuberay.crash(1, "Error", &refusal);
    paste(doctor(ns, &[]).finding("operator-forbidden", "KubeRay may not list endpoints"));
    wait_doctor(ns, "operator-forbidden", false);
    let rule = json!({"apiGroups": [""], "resources": ["endpoints"], "verbs": ["list", "watch"]});
    assert_eq!(ns.get(ROLE, "kuberay-operator-list-endpoints")["rules"], json!([rule]));
}

#[test]
#[ignore = "slow"]
fn there_must_be_one_operator_and_no_more() {
    let ns = &Namespace::exclusive();
    // The operators of earlier tests were killed with their Leases held.
    for lease in api::get(
        "/apis/coordination.k8s.io/v1/leases?fieldSelector=metadata.name%3Dheliostat-leader",
    )
    .items("/items")
    {
        let path = format!("{}/{}", LEASE.path(lease.text("/metadata/namespace")), lease.name());
        api::call("DELETE", &path, api::JSON, &Value::Null);
    }
    assert_eq!(
        doctor(ns, &[]).finding("operator-absent", "no operator runs")["severity"],
        "warning"
    );
    ns.create(&ray_cluster("idle", 0).with("/spec/suspend", true));
    let other_family = Upstream::training_operator(ns);
    assert_eq!(
        doctor(ns, &[]).finding("operator-absent", "serves Ray workloads")["severity"],
        "error"
    );

    drop(other_family);
    let kuberay = Upstream::kuberay(ns);
    assert_eq!(doctor(ns, &[]).codes(), [""; 0]);
    ns.set(DEPLOYMENT, kuberay.name, "/spec/replicas", 0);
    paste(doctor(ns, &[]).finding("operator-absent", "serves Ray workloads"));

    let _ours = Upstream::install(ns, "heliostat", "example.com/heliostat:1", "--watch-namespace");
    paste(doctor(ns, &[]).finding("operator-duplicated", "and KubeRay"));
    assert_eq!(*ns.get(DEPLOYMENT, kuberay.name).at("/spec/replicas"), 0);
}

#[test]
fn an_operator_whose_settings_are_refused_is_quoted() {
    let ns = &Namespace::fresh();
    let ours = Upstream::install(ns, "heliostat", "example.com/heliostat:1", "--watch-namespace");
    ours.crash(2, "Error", &heliostat(&["operator", "--default-restart-scope=job"]).run().stderr);
    let report = doctor(ns, &[]);
    let finding = report.finding("operator-failing", "refuses one of its settings");
    assert_contains(&finding["evidence"].to_string(), "--default-restart-scope");
}
