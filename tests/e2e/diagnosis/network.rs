use jiff::{SignedDuration, Timestamp};

use super::*;

/// Runs a job on real Ray behind a firewall, and then without it. Returns the job's diagnosis, and
/// what a probe saw.
fn diagnosed_and_cured(ns: &Namespace, rule: &str, code: &str, text: &str) -> (Value, String) {
    let firewall = Firewall::dropping(rule);
    ns.create(&ray_job("job", "true", 1).with("/spec/submissionMode", "HTTPMode"));
    let diagnosis = expect(ns, RAY_JOB, "job", code, text);
    let job = ns.get(RAY_JOB, "job");
    assert!(job.text("/status/message").starts_with(code), "{job}");

    let cluster = ns.get(RAY_CLUSTER, job.text("/status/rayClusterName"));
    let time = |time: &Value| time.as_str().unwrap().parse::<Timestamp>().unwrap();
    let delay = time(&diagnosis["since"])
        .duration_since(time(&cluster.condition("HeadPodReady")["lastTransitionTime"]));
    assert!(delay <= SignedDuration::from_secs(30), "diagnosed {delay:#} after the head was ready");

    let finding = doctor(ns, &[], code);
    assert_eq!(
        (finding.text("/object/kind"), &finding["summary"]),
        ("RayJob", &diagnosis["summary"])
    );
    let probed = doctor(ns, &["--probe"], code)["evidence"].to_string();
    assert_eq!(ns.list(POD, "").len(), 2);

    drop(firewall);
    expect_recovery(ns, cluster.name());
    let job = ns.wait_until(RAY_JOB, "job", "/status/jobDeploymentStatus", "Complete");
    assert_eq!(*job.at("/status/diagnosis"), Value::Null);
    (diagnosis, probed)
}

#[test]
#[ignore = "slow"]
fn dns_packets_are_dropped() {
    let ns = Namespace::exclusive();
    let (diagnosis, probed) = diagnosed_and_cured(
        &ns,
        "INPUT -p udp --dport 53",
        "dns-failure",
        "time out, although the head is up",
    );
    assert!(diagnosis.text("/fix").contains("masquerade"), "{diagnosis}");
    assert!(probed.contains("head-svc: timeout") && probed.contains(":6379: ok"), "{probed}");
}

#[test]
#[ignore = "slow"]
fn the_gcs_port_is_dropped() {
    let ns = Namespace::exclusive();
    for (name, node_type) in [("around-heads", "head"), ("elsewhere", "database")] {
        let spec = json!({"podSelector": {"matchLabels": {"ray.io/node-type": node_type}}});
        ns.create(&json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": {"name": name}, "spec": spec}));
    }
    let (diagnosis, probed) = diagnosed_and_cured(
        &ns,
        "FORWARD -p tcp --dport 6379",
        "peer-unreachable",
        "port 6379 does not answer",
    );
    assert!(
        diagnosis.text("/summary").ends_with("selected by NetworkPolicy around-heads"),
        "{diagnosis}"
    );
    assert!(probed.contains("head-svc: ok") && probed.contains(":6379: timeout"), "{probed}");
}

/// The heads are ready and run no Ray, so a worker whose DNS works is refused at the port.
#[test]
#[ignore = "slow"]
fn a_wrong_resolver_a_mesh_and_a_closed_port_are_told_apart() {
    let ns = Namespace::fresh();
    let with_worker = |name| idle(name).with("/spec/workerGroupSpecs/0/replicas", 1);
    let worker = |field| format!("/spec/workerGroupSpecs/0/template/spec/{field}");
    let sidecar =
        |name| json!({"name": name, "image": "lab/busybox:1", "command": ["sleep", "9999"]});
    ns.create(&with_worker("node-resolver").with(&worker("dnsPolicy"), "Default"));
    ns.create(&with_worker("meshed").with(&worker("containers/-"), sidecar("istio-proxy")));
    ns.create(&with_worker("closed").with(&worker("containers/-"), sidecar("log-shipper")));

    let diagnosis = expect(&ns, RAY_CLUSTER, "node-resolver", "dns-failure", "dnsPolicy Default");
    assert!(diagnosis.text("/fix").contains("dnsPolicy: ClusterFirst"), "{diagnosis}");
    expect(&ns, RAY_CLUSTER, "meshed", "mesh-interference", "runs before istio-proxy");
    expect(&ns, RAY_CLUSTER, "closed", "peer-unreachable", "refuses port 6379; no NetworkPolicy");
}
