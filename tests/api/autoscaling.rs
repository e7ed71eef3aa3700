//! The autoscaler's sidecar, its RBAC, and its failures.

use super::*;

fn autoscaled(name: &str) -> Value {
    ray_cluster(name, 0).with("/spec/enableInTreeAutoscaling", true)
}

fn may(ns: &Namespace, account: &str, verb: &str, resource: &str, name: &str) -> bool {
    let group = if resource == "rayclusters" { "ray.io" } else { "" };
    let action = json!({"namespace": ns.name, "verb": verb, "group": group, "resource": resource, "name": name});
    let review = json!({"spec": {"user": format!("system:serviceaccount:{}:{account}", ns.name), "resourceAttributes": action}});
    api::call("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", api::JSON, &review)["status"]
        ["allowed"]
        == true
}

#[test]
fn the_autoscaler_may_touch_only_its_own_cluster_and_head() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&autoscaled("scaled").with(
        "/spec/autoscalerOptions",
        json!({"version": "v2", "env": [{"name": "A", "value": "b"}]}),
    ));
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    assert_fields(&head["spec"], json!({"serviceAccountName": "scaled", "restartPolicy": "Never"}));
    let (ray, sidecar) =
        (head.at("/spec/containers/0"), head.named("/spec/containers", "autoscaler"));
    assert_contains(ray.text("/args/0"), " --no-monitor ");
    assert_eq!([ray.variable("RAY_enable_autoscaler_v2"), sidecar.variable("A")], ["true", "b"]);
    assert_eq!(sidecar["resources"]["requests"], json!({"cpu": "500m", "memory": "512Mi"}));
    assert_eq!(sidecar.named("/volumeMounts", "ray-logs"), ray.named("/volumeMounts", "ray-logs"));

    eventually("the grant", || may(ns, "scaled", "patch", "rayclusters", "scaled"), |may| *may);
    for (verb, resource, name) in [
        ("patch", "rayclusters", "other"),
        ("patch", "pods", "other"),
        ("delete", "pods", head.name()),
    ] {
        assert!(!may(ns, "scaled", verb, resource, name), "{verb} {resource} {name}");
    }
    ns.delete(POD, head.name());
    let next = ns
        .wait_list(POD, HEADS, "a new head", |heads| heads.iter().any(|it| it.uid() != head.uid()))
        .remove(0);
    eventually(
        "the grant to follow the head",
        || may(ns, "scaled", "patch", "pods", next.name()),
        |may| *may,
    );
}

#[test]
fn an_account_that_the_user_provides_is_used_and_not_created() {
    let Served { ns, operator: _operator } = &served();
    let account =
        |name| json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name}});
    ns.create(
        &autoscaled("named").with("/spec/headGroupSpec/template/spec/serviceAccountName", "mine"),
    );
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "named", "missing-reference").text("/summary"),
        "mine",
    );
    ns.create(&account("mine"));
    ns.create(&account("namesake"));
    ns.create(&autoscaled("namesake"));
    ns.wait_count(POD, HEADS, 2);
    eventually("the grant", || may(ns, "mine", "patch", "rayclusters", "named"), |may| *may);
    assert_eq!(ns.find(SERVICE_ACCOUNT, "named"), None);
}

#[test]
fn gitops_that_undoes_the_autoscalers_writes_is_named() {
    let Served { ns, operator } = &served();
    ns.create(&autoscaled("fought").with("/metadata/annotations/ray.io~1ippr", "{}"));
    ns.run_cluster("fought");
    let scale = |manager: &str, replicas: u32| {
        let patch =
            json!([{"op": "replace", "path": format!("{GROUP}/replicas"), "value": replicas}]);
        api::call(
            "PATCH",
            &format!("{}?fieldManager={manager}", ns.path(RAY_CLUSTER, "fought")),
            api::JSON_PATCH,
            &patch,
        );
        operator.settle(ns, RAY_CLUSTER, "fought");
        ns.get(RAY_CLUSTER, "fought")["status"]["diagnosis"].take()
    };
    assert_eq!([scale("python-requests", 2), scale("kubectl-edit", 1)], [Value::Null, Value::Null]);
    let diagnosis = scale("argocd-controller", 0);
    assert_eq!(diagnosis["code"], "competing-writers");
    assert_contains(diagnosis.text("/fix"), ".spec.workerGroupSpecs[].replicas");
    assert_eq!(scale("python-requests", 2), diagnosis);
}

#[test]
fn a_name_that_the_autoscaler_cannot_select_by_is_refused() {
    let Served { ns, operator: _operator } = &served();
    let [longest, too_long] = [63, 64].map(|length| "a".repeat(length));
    ns.create(&autoscaled(&too_long));
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, &too_long, "invalid-spec").text("/summary"),
        "at most 63",
    );
    ns.create(&autoscaled(&longest));
    ns.wait_count(POD, &format!("ray.io/cluster={longest}"), 1);
}
