//! Helm operations while a job keeps running, and the operator cut off from the API server.

use std::fs;

use heliostat_tests::{
    Json, Namespace, POD, RAY_CLUSTER, RAY_JOB, Run, Value, api, assert_contains, eventually,
    heliostat, ray_cluster,
};

use crate::support::{
    Firewall, HEAD, RayNamespace, Release, SharedFolder, cluster_folder, on_cluster,
};

#[test]
#[ignore = "slow"]
fn upgrading_to_the_proxy_and_uninstalling_disturb_no_workload() {
    let ns = Namespace::exclusive();
    let shared = SharedFolder::new(&ns);
    ns.create(&shared.mount(ray_cluster("steady", 1), HEAD));
    ns.create(&on_cluster("steady", "long", "HTTPMode", &SharedFolder::gated("long", 0)));
    ns.wait_running("long");
    let before = identities(&ns);

    let mut release = Release::installed();
    release.upgrade("useKubernetesProxy=true");
    ns.create(&on_cluster("steady", "proxied", "HTTPMode", "true"));
    let status = ns.wait_success("proxied");
    let audit = fs::read_to_string(cluster_folder().join("log/audit.log")).unwrap();
    let poll = ns.dashboard_path(&format!("/api/jobs/{}", status.text("/jobId")));
    assert!(audit.contains(&poll), "the operator never asked the API server for {poll}");
    assert_eq!(identities(&ns), before);

    release.uninstall();
    assert_eq!(identities(&ns), before);

    release.restore();
    shared.open("long");
    ns.wait_success("long");
    assert_eq!(shared.runs("long").len(), 1);
    assert_eq!(identities(&ns), before);
}

#[test]
#[ignore = "slow"]
fn an_operator_whose_packets_vanish_turns_unready_and_doctor_says_why() {
    let ns = Namespace::exclusive();
    let pod = || {
        api::get(&(POD.path("heliostat-system") + "?fieldSelector=status.phase=Running"))["items"]
            [0]
        .take()
    };
    let wait_ready = |status| {
        eventually("the operator's readiness", pod, |it| it.condition("Ready")["status"] == status)
    };
    let before = wait_ready("True");

    let firewall = Firewall::dropping(&format!(
        "INPUT -p tcp -s {} --dport 6443",
        before.text("/status/podIP")
    ));
    wait_ready("False");
    let report = heliostat(&["doctor", "-n", &ns.name]).run();
    assert_contains(&report.stdout, "error[operator-failing]: Heliostat cannot watch ");
    assert_eq!(report.code, Some(1));

    drop(firewall);
    let container = "/status/containerStatuses/0/containerID";
    assert_eq!(wait_ready("True").at(container), before.at(container));
    ns.create(&ray_cluster("after", 0).with("/spec/suspend", true));
    ns.wait_until(RAY_CLUSTER, "after", "/status/state", "suspended");
}

/// What would change if a CRD, a workload or a Ray pod were deleted, replaced or restarted.
fn identities(ns: &Namespace) -> Vec<[Value; 3]> {
    let crd = |plural| {
        api::get(&format!(
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.ray.io"
        ))
    };
    let mut objects = vec![
        crd("rayclusters"),
        crd("rayjobs"),
        ns.get(RAY_CLUSTER, "steady"),
        ns.get(RAY_JOB, "long"),
    ];
    objects.extend(ns.wait_count(POD, "ray.io/is-ray-node", 2));
    let fields =
        ["/metadata/uid", "/metadata/deletionTimestamp", "/status/containerStatuses/0/containerID"];
    objects.iter().map(|object| fields.map(|field| object.at(field).clone())).collect()
}
