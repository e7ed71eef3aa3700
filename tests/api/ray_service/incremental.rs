//! Incremental upgrades, with the test as the gateway's controller.

use super::*;

const GATEWAY: Kind = Kind("gateway.networking.k8s.io/v1", "gateways");
const ROUTE: Kind = Kind("gateway.networking.k8s.io/v1", "httproutes");
const TRAFFIC: &str = "/status/pendingServiceStatus/trafficRoutedPercent";

/// Installs Gateway API CRDs that keep every field and validate none.
fn install_gateway_api() {
    for (kind, plural) in [("Gateway", GATEWAY.1), ("HTTPRoute", ROUTE.1)] {
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": schema});
        let group = "gateway.networking.k8s.io";
        let crd = json!({
            "metadata": {"name": format!("{plural}.{group}"), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]},
        });
        api::call("POST", CRDS, api::JSON, &crd);
    }
}

fn service(head: &Head, application: &str) -> Value {
    let options = json!({"maxSurgePercent": 50, "stepSizePercent": 50, "intervalSeconds": 1, "gatewayClassName": "test"});
    head.service("shop", application)
        .with(
            "/spec/upgradeStrategy",
            json!({"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options}),
        )
        .with("/spec/rayClusterConfig/enableInTreeAutoscaling", true)
        .with("/spec/rayClusterDeletionDelaySeconds", 0)
}

/// Waits for the route to have these weights, and then marks it as accepted.
#[track_caller]
fn accept(ns: &Namespace, backends: &[(&str, i32)]) {
    let wanted: Vec<_> = backends
        .iter()
        .map(|(cluster, weight)| json!([format!("{cluster}-serve-svc"), weight]))
        .collect();
    let route = ns.wait_for(ROUTE, "shop-httproute", &format!("{wanted:?}"), |route| {
        route
            .items("/spec/rules/0/backendRefs")
            .iter()
            .map(|it| json!([it["name"], it["weight"]]))
            .eq(wanted.clone())
    });
    let condition = |name| json!({"type": name, "status": "True", "observedGeneration": route["metadata"]["generation"]});
    let parent = json!({"parentRef": {"name": "shop-gateway"}, "conditions": (["Accepted", "ResolvedRefs"].map(condition))});
    ns.patch(ROUTE, "shop-httproute/status", json!({"status": {"parents": [parent]}}));
}

#[test]
fn traffic_moves_in_steps_that_wait_for_the_gateway_and_can_be_taken_back() {
    let Served { operator, ns } = &mut served();
    let [one, two, three] = [(); 3].map(|()| Head::answering());
    ns.apply(&service(&one, "one"));
    ns.wait_diagnosis(RAY_SERVICE, "shop", "crd-missing");
    install_gateway_api();
    let first = &start(ns, &one, &service(&one, "one"));
    let conditions = ["Accepted", "Programmed"].map(|name| json!({"type": name, "status": "True"}));
    ns.patch(GATEWAY, "shop-gateway/status", json!({"status": {"conditions": conditions}}));
    accept(ns, &[(first, 100)]);

    ns.apply(&service(&two, "two"));
    let second = &two.run(ns, "shop");
    accept(ns, &[(first, 100), (second, 0)]);
    ns.wait_until(RAY_SERVICE, "shop", TRAFFIC, 50);
    operator.restart();
    operator.settle(ns, RAY_SERVICE, "shop");
    assert_eq!([&one.config()["target_capacity"], &two.config()["target_capacity"]], [100, 50]);
    accept(ns, &[(first, 50), (second, 50)]);
    let halved = json!({"applications": [{"name": "one"}], "target_capacity": 50});
    eventually("the old config at half capacity", || one.config(), |config| *config == halved);
    accept(ns, &[(first, 0), (second, 100)]);
    ns.wait_gone(RAY_CLUSTER, first);
    assert_eq!(
        ns.get(SERVICE, &format!("{second}-serve-svc")).text("/metadata/ownerReferences/0/name"),
        second
    );

    ns.apply(&service(&three, "three"));
    let third = &three.run(ns, "shop");
    accept(ns, &[(second, 100), (third, 0)]);
    ns.wait_until(RAY_SERVICE, "shop", TRAFFIC, 50);
    ns.apply(&service(&two, "two"));
    wait_condition(ns, "shop", "RollbackInProgress", "DesiredClusterSpecChanged");
    accept(ns, &[(second, 50), (third, 50)]);
    accept(ns, &[(second, 100), (third, 0)]);
    ns.wait_gone(RAY_CLUSTER, third);
    assert_eq!(ns.get(RAY_SERVICE, "shop").condition("RollbackInProgress"), &Value::Null);

    ns.set(RAY_SERVICE, "shop", "/spec/suspend", true);
    wait_condition(ns, "shop", "Suspended", "SuspendComplete");
    assert_eq!([GATEWAY, ROUTE, RAY_CLUSTER].map(|kind| ns.list(kind, "").len()), [0; 3]);
}
