//! RayService. The tests play the kubelet, Ray and the gateway.

pub mod head;
mod incremental;

use head::{BROKEN, Head};

use super::*;

const ACTIVE: &str = "/status/activeServiceStatus/rayClusterName";
const PENDING: &str = "/status/pendingServiceStatus/rayClusterName";
const SELECTED: &str = "/spec/selector/ray.io~1cluster";

/// An operator outside the cluster reaches heads through the API server.
const CHART_VALUES: &str = "singleNamespaceInstall=true,useKubernetesProxy=true";

fn served() -> Served {
    let ns = Namespace::fresh();
    Served {
        operator: Operator::start_with(&Account::with_chart_values(&ns, CHART_VALUES), |command| {
            command
        }),
        ns,
    }
}

#[track_caller]
fn wait_condition(ns: &Namespace, service: &str, condition: &str, reason: &str) -> Value {
    ns.wait_for(RAY_SERVICE, service, &format!("{condition}: {reason}"), |it| {
        it.condition(condition)["reason"] == reason
    })
}

/// Applies the service, waits until it is ready, and returns its cluster's name.
#[track_caller]
fn start(ns: &Namespace, head: &Head, service: &Value) -> String {
    ns.apply(service);
    let cluster = head.run(ns, service.name());
    wait_condition(ns, service.name(), "Ready", "NonZeroServeEndpoints");
    cluster
}

#[test]
fn an_upgrade_moves_both_services_and_keeps_their_addresses() {
    let Served { operator, ns } = &served();
    let service = |head: &Head, application| {
        head.service("shop", application)
            .with("/spec/rayClusterConfig/headGroupSpec/headService/metadata/name", "fixed")
            .with("/spec/serveService/spec/type", "NodePort")
            .with("/spec/rayClusterDeletionDelaySeconds", 0)
    };
    let (old, new) = (Head::answering(), Head::answering());
    let first = start(ns, &old, &service(&old, "one"));
    let addresses = || {
        let serve = ns.get(SERVICE, "shop-serve-svc");
        json!([
            serve.at("/spec/clusterIP"),
            serve.at("/spec/ports/0/nodePort"),
            ns.get(SERVICE, "fixed").at("/spec/clusterIP")
        ])
    };
    let before = addresses();

    ns.apply(&service(&new, BROKEN));
    let second = new.run(ns, "shop");
    let diagnosis = ns.wait_diagnosis(RAY_SERVICE, "shop", "serve-unhealthy");
    let told = json!([
        ns.get(RAY_SERVICE, "shop")["status"],
        ns.wait_event("shop", "ImportError"),
        operator.log()
    ])
    .to_string();
    assert!(
        diagnosis.text("/summary").ends_with("ImportError") && !told.contains("no model"),
        "{told}"
    );
    assert_eq!(operator.metric("kuberay_service_condition_upgrade_in_progress"), 1.0);
    assert_eq!(ns.get(SERVICE, "shop-serve-svc").text(SELECTED), first);

    ns.apply(&service(&new, "two"));
    ns.wait_gone(RAY_CLUSTER, &first);
    let upgraded = wait_condition(ns, "shop", "UpgradeInProgress", "NoPendingCluster");
    assert_fields(
        &upgraded["status"],
        json!({"serviceStatus": "Running", "numServeEndpoints": 1, "diagnosis": null}),
    );
    assert_eq!(
        upgraded.condition("Ready")["observedGeneration"],
        upgraded["metadata"]["generation"]
    );
    for name in ["fixed", "shop-serve-svc"] {
        ns.wait_until(SERVICE, name, SELECTED, &*second);
    }
    assert_eq!((addresses(), old.config()), (before, json!({"applications": [{"name": "one"}]})));

    ns.delete(RAY_SERVICE, "shop");
    ns.wait_gone(RAY_SERVICE, "shop");
    assert_eq!(ns.list(RAY_CLUSTER, "").len(), 0);
}

#[test]
fn edits_in_place_and_a_restart_keep_the_cluster_and_its_autoscaled_count() {
    let Served { operator, ns } = &mut served();
    let head = Head::answering();
    let cluster = start(ns, &head, &head.service("shop", "one"));
    ns.set(RAY_CLUSTER, &cluster, &format!("{GROUP}/replicas"), 3);
    ns.wait_count(POD, WORKERS, 3);
    operator.restart();

    ns.set(RAY_SERVICE, "shop", "/spec/rayClusterConfig/workerGroupSpecs/0/maxReplicas", 5);
    let edited = ns.wait_until(RAY_CLUSTER, &cluster, &format!("{GROUP}/maxReplicas"), 5);
    assert_eq!(edited.at(&format!("{GROUP}/replicas")), 3);

    ns.set(RAY_SERVICE, "shop", "/spec/serveConfigV2", "applications:\n- name: [");
    assert_contains(
        ns.wait_diagnosis(RAY_SERVICE, "shop", "invalid-spec").text("/summary"),
        "line 2",
    );
    operator.settle(ns, RAY_SERVICE, "shop");
    assert_eq!(ns.get(RAY_SERVICE, "shop").at("/status/serviceStatus"), "Running");
    assert_eq!(
        (head.config().text("/applications/0/name"), names(&ns.list(RAY_CLUSTER, ""))),
        ("one", vec![&*cluster])
    );
}

#[test]
fn a_hung_dashboard_delays_no_other_service() {
    let Served { operator: _operator, ns } = &served();
    let (hung, head) = (Head::hung(), Head::answering());
    ns.create(&hung.service("stuck", "one"));
    let stuck = hung.run(ns, "stuck");
    start(ns, &head, &head.service("shop", "one"));
    // The hanging call has not reached its 30 s timeout yet, or this annotation would be set.
    assert_eq!(
        ns.get(RAY_CLUSTER, &stuck).at("/metadata/annotations/heliostat.dev~1unreachable-since"),
        &Value::Null
    );
    assert_eq!(ns.get(RAY_SERVICE, "stuck").text(ACTIVE), "");
}

#[test]
fn a_pods_trouble_reaches_the_service_until_it_times_out_and_suspension_starts_it_anew() {
    let Served { operator: _operator, ns } = &served();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let head = Head::answering();
    ns.create(&head.service("shop", "one").with("/spec/rayClusterDeletionDelaySeconds", 0));
    ns.wait_diagnosis(RAY_SERVICE, "shop", "admission-denied");

    ns.set(
        RAY_SERVICE,
        "shop",
        "/metadata/annotations",
        json!({"ray.io/initializing-timeout": "1s"}),
    );
    ns.wait_event("shop", "Warning RayServiceInitializingTimeout");
    ns.wait_count(RAY_CLUSTER, "", 0);
    let given_up = wait_condition(ns, "shop", "Ready", "InitializingTimeout");
    assert_eq!(given_up.at("/status/diagnosis/code"), "admission-denied");
    let doctor = heliostat(&["doctor", "rayservice/shop", "-n", &ns.name]).run();
    assert_contains(
        &doctor.stdout,
        "error[admission-denied]: the service was not ready within its",
    );

    ns.set_label("pod-security.kubernetes.io/enforce", ());
    ns.patch(
        RAY_SERVICE,
        "shop",
        json!({"metadata": {"annotations": null}, "spec": {"suspend": true}}),
    );
    wait_condition(ns, "shop", "Suspended", "SuspendComplete");
    ns.set(RAY_SERVICE, "shop", "/spec/suspend", false);
    head.run(ns, "shop");
    wait_condition(ns, "shop", "Ready", "NonZeroServeEndpoints");
}

#[test]
fn the_example_passes_check_and_a_config_that_does_not_parse_or_moves_the_port_fails_it() {
    let check =
        |service: &Value| heliostat(&["check", "-f", "-"]).run_with_input(&service.to_string());
    let service = example("ray-service.yaml").remove(1);
    check(&service).ok();
    let moved = check(&service.clone().with("/spec/serveConfigV2", "http_options: {port: 9000}"));
    assert_eq!(moved.code, Some(1));
    assert_contains(&moved.stdout, "port 9000, but group headgroup is expected to serve on 8000");
    let broken = check(&service.with("/spec/serveConfigV2", "applications:\n- name: ["));
    assert_eq!(broken.code, Some(1));
    assert_contains(&broken.stdout, "line 2");
}
