//! Running next to a live upstream operator, and after one that has left its webhook behind.

use std::process::Command;

use super::*;

const WAITING: &str = "heliostat_upstream_operator";

/// A pod like KubeRay's that watches only `watched`, so that other tests are not affected.
fn kuberay(home: &Namespace, watched: &Namespace) -> Value {
    let arguments = ["--watch-namespace", &watched.name];
    let container =
        json!({"name": "kuberay-operator", "image": "mirror.example/operator", "args": arguments});
    let metadata =
        json!({"name": "kuberay", "labels": {"app.kubernetes.io/component": "kuberay-operator"}});
    home.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"containers": [container]}}))
}

fn cluster_wide(ns: &Namespace) -> Operator {
    Operator::start_with(
        &Account::with_chart_values(ns, "singleNamespaceInstall=false"),
        |command| command,
    )
}

#[test]
fn ray_waits_for_kuberay_to_go_while_training_is_served() {
    let ns = &Namespace::fresh();
    kuberay(ns, ns);
    ns.create(&ray_cluster("theirs", 0));
    let operator = Operator::start(ns);
    let warning = operator.wait_log("KubeRay is running");
    assert_eq!(warning.text("/seen"), format!("Pod {}/kuberay", ns.name));
    operator.settle(ns, RAY_CLUSTER, "theirs");
    assert_eq!(
        (operator.account.writes(), operator.metric(&format!("{WAITING}{{"))),
        (vec![], 1.0)
    );

    let job = ns.create(&example("training/pytorch.yaml").remove(1));
    ns.wait_for(PYTORCH_JOB, job.name(), "a status", |job| job["status"].is_object());
    let lists = || {
        operator
            .account
            .requests()
            .iter()
            .filter(|it| it.verb == "list" && it.resource == "leases")
            .count()
    };
    let so_far = lists();
    ns.delete(POD, "kuberay");
    ns.wait_count(POD, HEADS, 1);
    operator.wait_log("KubeRay is gone");
    assert_eq!((operator.metric(&format!("{WAITING}{{")), lists()), (0.0, so_far));
}

#[test]
fn a_flag_overrides_the_wait() {
    let ns = &Namespace::fresh();
    kuberay(ns, ns);
    let _operator = Operator::start_with(&Account::of(ns), |command| {
        command.arg("--ignore-upstream-operators")
    });
    ns.create(&ray_cluster("ours", 0));
    ns.wait_count(POD, HEADS, 1);
}

#[test]
fn a_pod_elsewhere_counts_only_if_it_may_do_an_operators_work() {
    let (ns, home) = (&Namespace::fresh(), &Namespace::fresh());
    kuberay(home, ns);
    let operator = cluster_wide(ns);
    ns.create(&ray_cluster("ours", 0));
    ns.wait_count(POD, HEADS, 1);
    assert_eq!(operator.warnings(), [] as [Value; 0]);

    let account = format!("{}:default", home.name);
    ns.kubectl(&[
        "create",
        "role",
        "kuberay",
        "--verb=patch",
        "--resource=rayclusters.ray.io/status",
    ])
    .run()
    .ok();
    ns.kubectl(&[
        "create",
        "rolebinding",
        "kuberay",
        "--role=kuberay",
        "--serviceaccount",
        &account,
    ])
    .run()
    .ok();
    // Keep touching the pod: each change triggers a new access review, and the authorizer sees a
    // new Role with a delay.
    let touch_and_look = || {
        let version = home.get(POD, "kuberay")["metadata"]["resourceVersion"].take();
        home.set(POD, "kuberay", "/metadata/labels/touched", version);
        operator.metric(&format!("{WAITING}{{"))
    };
    eventually("KubeRay to be believed", touch_and_look, |count| *count == 1.0);
    ns.create(&ray_cluster("theirs", 0));
    operator.settle(ns, RAY_CLUSTER, "theirs");
    assert_eq!(ns.get(RAY_CLUSTER, "theirs")["status"], Value::Null);
}

#[test]
fn an_operator_with_no_pod_shows_by_its_lease_until_that_lapses() {
    let Served { ns, operator } = &served();
    let renewed = |seconds_ago| {
        format!("{:.6}", jiff::Timestamp::now() - jiff::SignedDuration::from_secs(seconds_ago))
    };
    let spec = json!({"holderIdentity": "laptop", "renewTime": renewed(0)});
    let metadata = json!({"name": "ray-operator-leader"});
    ns.create(&json!({"apiVersion": LEASE.0, "kind": "Lease", "metadata": metadata, "spec": spec}));
    operator.wait_log("KubeRay is running");
    ns.create(&ray_cluster("theirs", 0));
    operator.settle(ns, RAY_CLUSTER, "theirs");
    assert_eq!(operator.account.writes(), []);
    ns.set(LEASE, "ray-operator-leader", "/spec/renewTime", renewed(14));
    ns.wait_count(POD, HEADS, 1);
}

#[test]
fn without_the_right_to_look_it_says_so_and_serves() {
    let ns = &Namespace::fresh();
    let account =
        Account::with_chart_values(ns, "singleNamespaceInstall=true,ignoreUpstreamOperators=true");
    let operator = Operator::start_with(&account, |command| command);
    assert_eq!(operator.wait_log("may not watch upstream")["reach"], "Nowhere");
    ns.create(&ray_cluster("ours", 0));
    ns.wait_count(POD, HEADS, 1);
}

#[test]
fn doctor_finds_the_webhook_that_the_training_operator_left() {
    // Exclusive, because every other test's `doctor` would report the webhook.
    let ns = &Namespace::exclusive();
    let name = "validator.training-operator.kubeflow.org";
    let rule = json!({"apiGroups": ["kubeflow.org"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["tfjobs"]});
    let webhook = json!({
        "name": "validator.tfjob.training-operator.kubeflow.org",
        "clientConfig": {"service": {"namespace": ns.name, "name": "training-operator"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "rules": [rule],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    let configurations = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    api::call(
        "POST",
        configurations,
        api::JSON,
        &json!({"metadata": {"name": name}, "webhooks": [webhook]}),
    );
    let finding = || {
        let report = heliostat(&["doctor", "-n", &ns.name, "-o", "json"]).run().json();
        report
            .items("/findings")
            .iter()
            .find(|it| it["code"] == "admission-denied")
            .cloned()
            .unwrap_or_default()
    };
    assert_contains(finding().text("/evidence/0"), "training-operator, which does not exist");
    let spec = json!({"selector": {"app": "gone"}, "ports": [{"port": 443}]});
    ns.create(&json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": "training-operator"}, "spec": spec}));
    let found = finding();
    assert_contains(found.text("/evidence/0"), "which has no ready pod");

    Command::new("bash").args(["-ec", found.text("/fix").lines().last().unwrap()]).run().ok();
    assert_eq!(finding(), Value::Null);
}
