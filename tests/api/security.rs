//! Tokens, certificates, network policies and Routes. No pod is created before the objects that
//! protect it exist.

use super::*;

#[test]
fn a_token_is_made_once_and_reaches_every_container_that_needs_it() {
    let Served { ns, operator } = &mut served();
    let job = ray_job("job", "true", 1).with("/spec/rayClusterSpec/enableInTreeAutoscaling", true);
    ns.create(&job.with("/spec/rayClusterSpec/authOptions", json!({})));
    let cluster = run_job(ns, "job");
    let token = ns.get(SECRET, &cluster)["data"]["auth_token"].take();
    assert_eq!(token.as_str().unwrap().len(), 60, "32 bytes, in base64 twice");
    for pod in ns.wait_count(POD, "", 3) {
        for container in pod.items("/spec/containers") {
            assert_eq!(container.variable("RAY_AUTH_MODE"), "token");
            assert_eq!(
                container.variable("RAY_AUTH_TOKEN")["secretKeyRef"],
                json!({"name": cluster, "key": "auth_token"})
            );
        }
    }
    operator.restart();
    ns.set(RAY_CLUSTER, &cluster, &format!("{GROUP}/replicas"), 2);
    ns.wait_count(POD, WORKERS, 2);
    assert_eq!(ns.get(SECRET, &cluster)["data"]["auth_token"], token);
    assert!(
        operator
            .account
            .requests()
            .iter()
            .all(|it| it.resource != "secrets" || matches!(&*it.verb, "get" | "create"))
    );
}

#[test]
fn a_ray_that_needs_a_token_gets_one_unless_its_head_says_otherwise() {
    for mode in ["token", "disabled"] {
        let Served { ns, operator: _operator } = &served();
        let head = "/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0";
        let own = (mode == "disabled").then(|| json!([{"name": "RAY_AUTH_MODE", "value": mode}]));
        ns.create(
            &ray_job("job", "true", 1)
                .with("/spec/rayClusterSpec/enableInTreeAutoscaling", true)
                .with("/spec/rayClusterSpec/rayVersion", ())
                .with(&format!("{head}/image"), "rayproject/ray:2.61.0-py311")
                .with(&format!("{head}/env"), own),
        );
        let cluster = run_job(ns, "job");
        let secret = (mode == "token").then_some(&*cluster);
        assert_eq!(names(&ns.list(SECRET, "")), Vec::from_iter(secret));
        for container in
            ns.wait_count(POD, "", 3).iter().flat_map(|pod| pod.items("/spec/containers"))
        {
            assert_eq!(container.variable("RAY_AUTH_MODE"), mode);
            assert_eq!(
                container.variable("RAY_AUTH_TOKEN")["secretKeyRef"]["name"].as_str(),
                secret
            );
        }
    }
}

#[test]
fn a_token_of_the_users_or_of_kubernetes_needs_no_secret_of_ours() {
    let Served { ns, operator: _operator } = &served();
    ns.create(
        &ray_cluster("own", 0)
            .with("/spec/authOptions", json!({"mode": "token", "secretName": "mine"})),
    );
    ns.create(
        &ray_cluster("projected", 0)
            .with("/spec/authOptions", json!({"mode": "token", "enableK8sTokenAuth": true})),
    );
    let heads = ns.wait_count(POD, HEADS, 2);
    assert_eq!(
        heads[0].at("/spec/containers/0").variable("RAY_AUTH_TOKEN")["secretKeyRef"]["name"],
        "mine"
    );
    assert_eq!(heads[1].at("/spec/containers/0").variable("RAY_ENABLE_K8S_TOKEN_AUTH"), "true");
    assert_eq!(
        heads[1]
            .named("/spec/volumes", "ray-token")
            .at("/projected/sources/0/serviceAccountToken/path"),
        "token"
    );
    assert_eq!(ns.list(SECRET, "").len(), 0);
}

#[test]
fn pods_wait_for_certificates_which_then_list_their_addresses() {
    serve_cert_managers_kinds();
    let Served { ns, operator } = &served();
    let cluster = ns.create(&ray_cluster("tls", 1).with("/spec/tlsOptions/enabled", true));
    let certificates = ns.wait_count(CERTIFICATE, "", 3);
    assert_eq!(
        names(&certificates),
        ["ray-ca-certificate-tls", "ray-head-cert-tls", "ray-worker-cert-tls"]
    );
    for certificate in &certificates {
        assert_eq!(
            ns.get(SECRET, certificate.text("/spec/secretName"))
                .at("/metadata/ownerReferences/0/uid"),
            cluster.uid()
        );
    }
    let issue = |it: &Value| {
        ns.patch(CERTIFICATE, &format!("{}/status", it.name()), json!({"status": {"revision": 1}}))
    };
    issue(&certificates[1]);
    operator.settle(ns, RAY_CLUSTER, "tls");
    assert_eq!(ns.list(POD, "").len(), 0);

    issue(&certificates[2]);
    ns.run_cluster("tls");
    ns.wait_until(
        CERTIFICATE,
        "ray-worker-cert-tls",
        "/spec/ipAddresses",
        json!(["127.0.0.1", POD_IP]),
    );
    let worker = ns.list(POD, WORKERS).remove(0);
    assert_eq!(worker.text("/spec/initContainers/0/name"), "wait-for-tls-ip-san");
    assert_eq!(
        worker.named("/spec/volumes", "ray-tls").text("/secret/secretName"),
        "ray-worker-secret-tls"
    );
}

#[test]
fn policies_follow_the_spec_and_a_foreign_one_keeps_pods_from_starting() {
    let Served { ns, operator: _operator } = &served();
    let dns = json!({"ports": [{"port": 53, "protocol": "UDP"}]});
    ns.create(
        &ray_job("job", "true", 0)
            .with("/spec/rayClusterSpec/networkPolicy/worker/egressRules", json!([dns])),
    );
    let cluster = cluster_of(ns, "job");
    let own_pods = json!([{"podSelector": {"matchLabels": {"ray.io/cluster": cluster}}}]);
    let policies = ns.wait_count(NETWORK_POLICY, "", 2);
    assert_fields(
        &policies[0]["spec"],
        json!({"ingress": [{"from": own_pods}, {"ports": [{"port": 8265}]}], "egress": [{"to": own_pods}]}),
    );
    assert_fields(
        &policies[1]["spec"],
        json!({"ingress": [{"from": own_pods}], "egress": [{"to": own_pods}, dns]}),
    );

    ns.set(NETWORK_POLICY, policies[0].name(), "/spec/ingress", json!([{}]));
    ns.wait_until(NETWORK_POLICY, policies[0].name(), "/spec", policies[0]["spec"].clone());

    let edit = json!({"spec": {"networkPolicy": {"mode": "DenyAllIngress", "worker": null}}});
    ns.patch(RAY_CLUSTER, &cluster, edit);
    ns.wait_until(
        NETWORK_POLICY,
        &format!("{cluster}-workers-workers"),
        "/spec/policyTypes",
        json!(["Ingress"]),
    );
    ns.patch(RAY_CLUSTER, &cluster, json!({"spec": {"networkPolicy": null}}));
    ns.wait_count(NETWORK_POLICY, "", 0);

    ns.create(&json!({"apiVersion": NETWORK_POLICY.0, "kind": "NetworkPolicy", "metadata": {"name": "taken-head"}, "spec": {"podSelector": {}}}));
    ns.create(&ray_cluster("taken", 0).with("/spec/networkPolicy", json!({})));
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "taken", "child-rejected").text("/summary"),
        "NetworkPolicy taken-head",
    );
    assert_eq!(ns.list(POD, "ray.io/cluster=taken").len(), 0);
}

#[test]
fn on_openshift_a_route_stands_in_for_the_ingress() {
    const ROUTE: Kind = Kind("route.openshift.io/v1", "routes");
    let ns = &Namespace::exclusive();
    serve_foreign_kind(ROUTE, "Route");
    let operator = Operator::start(ns);
    ns.create(&ray_cluster("shift", 0).with("/spec/headGroupSpec/enableIngress", true));
    let route = ns.wait_count(ROUTE, "ray.io/cluster=shift", 1).remove(0);
    assert_fields(
        &route["spec"],
        json!({"to": {"name": "shift-head-svc"}, "port": {"targetPort": 8265}}),
    );
    assert_eq!(ns.list(INGRESS, "").len(), 0);
    ns.set(RAY_CLUSTER, "shift", "/spec/headGroupSpec/enableIngress", false);
    ns.wait_count(ROUTE, "", 0);

    drop(operator);
    api::call("DELETE", &format!("{CRDS}/routes.route.openshift.io"), api::JSON, &Value::Null);
    eventually("the kind to go", || api::find("/apis/route.openshift.io/v1"), Option::is_none);
}
