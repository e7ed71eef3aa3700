//! The children of a RayCluster.

use super::*;

#[test]
fn a_cluster_gets_a_service_a_head_and_workers() {
    let Served { ns, operator: _operator } = &served();
    let cluster = ns.create(&ray_cluster("small", 2));
    let (workers, head) = (ns.wait_count(POD, WORKERS, 2), ns.wait_count(POD, HEADS, 1).remove(0));
    let service = ns.get(SERVICE, "small-head-svc");

    for child in [&service, &head, &workers[0], &workers[1]] {
        assert_fields(child.at("/metadata/ownerReferences"), owned_by(&cluster));
        assert_eq!(child.label("ray.io/cluster"), "small");
    }
    assert_fields(&service["spec"], json!({"clusterIP": "None", "publishNotReadyAddresses": true}));
    assert_eq!(
        ports(&service),
        ["client=10001", "dashboard=8265", "gcs-server=6379", "metrics=8080", "serve=8000"]
    );
    assert_eq!(names(&ns.list(POD, &selector_of(&service))), [head.name()]);

    assert!(
        head.name().starts_with("small-head-")
            && workers[0].name().starts_with("small-workers-worker-")
    );
    assert_contains(head.text("/spec/containers/0/args/0"), "ray start --head ");
    let address = format!("--address=small-head-svc.{}.svc.cluster.local:6379 ", ns.name);
    assert_contains(workers[0].text("/spec/containers/0/args/0"), &address);
    assert_fields(
        &workers[0]["spec"],
        json!({
            "initContainers": [{"name": "wait-gcs-ready", "image": RAY_IMAGE}],
            "containers": [{"readinessProbe": {"httpGet": {"port": 52365}}}],
        }),
    );
    assert_eq!(
        head.named("/spec/volumes", "shared-mem")["emptyDir"],
        json!({"medium": "Memory", "sizeLimit": "2Gi"})
    );
}

#[test]
fn a_head_with_its_own_port_8080_a_node_port_and_an_ingress_gets_a_valid_service() {
    let Served { ns, operator } = &served();
    let own = json!([{"name": "http", "containerPort": 8080}, {"name": "dashboard", "containerPort": 8265}]);
    let cluster = ray_cluster("own", 1)
        .with(&format!("{HEAD_CONTAINER}/ports"), own)
        .with("/spec/headGroupSpec/serviceType", "NodePort")
        .with("/spec/headGroupSpec/enableIngress", true);
    ns.create(&cluster);
    let cluster = ns.run_cluster("own");

    let service = ns.get(SERVICE, "own-head-svc");
    assert_eq!(service["spec"]["type"], "NodePort");
    assert_eq!(ports(&service), ["dashboard=8265", "gcs-server=6379", "http=8080"]);
    let node_port = service.named("/spec/ports", "dashboard")["nodePort"].to_string();
    assert_eq!(cluster.text("/status/endpoints/dashboard"), node_port);
    let backend = json!({"name": "own-head-svc", "port": {"number": 8265}});
    assert_eq!(
        *ns.get(INGRESS, "own-head-ingress").at("/spec/rules/0/http/paths/0/backend/service"),
        backend
    );
    assert_fields(
        cluster.at("/status/diagnosis"),
        json!({"code": "port-conflict", "severity": "note"}),
    );
    assert_eq!(operator.warnings(), [] as [Value; 0]);
}

#[test]
fn the_ingress_is_kept_in_step() {
    let Served { ns, operator: _operator } = &served();
    let (name, cluster) =
        ("web-head-ingress", ray_cluster("web", 0).with("/spec/headGroupSpec/enableIngress", true));
    ns.apply(
        &cluster
            .clone()
            .with("/metadata/annotations", json!({"kubernetes.io/ingress.class": "a", "old": "1"})),
    );
    let first = ns.wait_until(INGRESS, name, "/spec/ingressClassName", "a");
    assert_fields(
        first.at("/metadata/annotations"),
        json!({"old": "1", "kubernetes.io/ingress.class": null}),
    );

    let options = json!({"host": "ray.example", "path": "/ray", "tls": [{"hosts": ["ray.example"], "secretName": "s"}]});
    ns.apply(&cluster.clone().with("/spec/headGroupSpec/ingressOptions", options));
    let edited = ns.wait_until(INGRESS, name, "/spec/rules/0/host", "ray.example");
    let spec =
        json!({"tls": [{"secretName": "s"}], "rules": [{"http": {"paths": [{"path": "/ray"}]}}]});
    assert_fields(
        &edited,
        json!({"metadata": {"uid": first.uid(), "annotations": {"old": null}}, "spec": spec}),
    );

    ns.apply(&cluster.with("/spec/headGroupSpec/enableIngress", false));
    ns.wait_gone(INGRESS, name);
}

#[test]
fn a_deleted_service_comes_back() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 0));
    let first = ns.wait_count(SERVICE, "", 1).remove(0);
    ns.delete(SERVICE, first.name());
    ns.wait_for(SERVICE, first.name(), "a new one", |service| service.uid() != first.uid());
}

#[test]
fn every_name_that_the_api_accepts_gives_children_that_it_accepts() {
    let Served { ns, operator } = &served();
    let longest = |end: &str| format!("{}{end}", "long-name.".repeat(25));
    let odd = [
        longest("one"),
        longest("two"),
        "a.b.c".to_owned(),
        "1st".to_owned(),
        "x".repeat(49) + ".y",
    ];
    for name in &odd {
        let cluster = ray_cluster(name, 1)
            .with("/metadata/annotations", json!({"ray.io/enable-serve-service": "true"}))
            .with("/spec/headGroupSpec/enableIngress", true)
            .with(&format!("{GROUP}/groupName"), "Odd_Group.1")
            .with(&format!("{GROUP}/numOfHosts"), 2);
        ns.create(&cluster);
        ns.run_cluster(name);
    }
    ns.wait_count(SERVICE, "", 3 * odd.len());
    ns.wait_count(INGRESS, "", odd.len());
    for service in ns.list(SERVICE, HEADS) {
        assert_eq!(ns.list(POD, &selector_of(&service)).len(), 1, "{service}");
    }
    for name in &odd {
        ns.wait_event(name, "CreatedHeadPod");
    }

    for name in [longest("job"), "2nd.job".to_owned()] {
        ns.create(&ray_job(&name, "true", 0));
        run_job(ns, &name);
    }
    ns.wait_count(POD, SUBMITTERS, 2);
    ns.wait_count(SERVICE, "ray.io/originated-from-crd=RayJob", 2);
    assert_eq!(operator.warnings(), [] as [Value; 0]);
}

/// The Service's ports as sorted `NAME=PORT` strings.
pub fn ports(service: &Value) -> Vec<String> {
    let mut ports: Vec<_> = service
        .items("/spec/ports")
        .iter()
        .map(|it| format!("{}={}", it.text("/name"), it["port"]))
        .collect();
    ports.sort();
    ports
}

fn selector_of(service: &Value) -> String {
    let pairs = service["spec"]["selector"].as_object().unwrap().iter();
    pairs.map(|(key, value)| format!("{key}={}", value.text(""))).collect::<Vec<_>>().join(",")
}
