//! Which objects the operator may adopt, change or delete.

use super::*;

fn head_service(name: &str) -> Value {
    let labels = json!({"ray.io/cluster": name, "ray.io/node-type": "head"});
    let spec = json!({"selector": labels, "ports": [{"name": "gcs-server", "port": 6379}]});
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": format!("{name}-head-svc"), "labels": labels}, "spec": spec})
}

#[test]
fn a_workload_managed_by_another_gets_no_write() {
    let Served { ns, operator } = &served();
    for (kind, workload) in
        [(RAY_CLUSTER, ray_cluster("theirs", 1)), (RAY_JOB, ray_job("theirs", "", 1))]
    {
        ns.create(&workload.with("/spec/managedBy", "kueue.x-k8s.io/multikueue"));
        operator.settle(ns, kind, "theirs");
    }
    assert_eq!(operator.account.writes(), []);
    assert_eq!(ns.events("theirs"), [""; 0]);

    ns.create(&ray_cluster("ours", 0).with("/spec/managedBy", "ray.io/kuberay-operator"));
    ns.wait_count(POD, HEADS, 1);
}

#[test]
fn an_owned_child_without_our_label_is_adopted() {
    let ns = &Namespace::fresh();
    let cluster = ns.create(&ray_cluster("old", 1));
    let service =
        ns.create(&head_service("old").with("/metadata/ownerReferences", owned_by(&cluster)));
    let operator = Operator::start(ns);
    assert_eq!(ns.run_cluster("old").at("/status/head/serviceIP"), service.at("/spec/clusterIP"));
    let adopted = ns.get(SERVICE, service.name());
    assert_eq!((adopted.uid(), adopted.label("heliostat.dev/managed")), (service.uid(), "true"));
    assert_eq!(operator.warnings(), [] as [Value; 0]);
}

#[test]
fn a_foreign_object_with_a_childs_name_is_reported_and_left_alone() {
    let Served { ns, operator: _operator } = &served();
    let foreign = ns.create(&head_service("new"));
    ns.create(&ray_cluster("new", 1));
    let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, "new", "child-rejected");
    assert_contains(diagnosis.text("/summary"), "Service new-head-svc: the name is taken");
    assert_eq!(ns.get(SERVICE, foreign.name()), foreign);
    assert_eq!(ns.list(POD, "").len(), 0, "workers would join whatever that Service leads to");

    ns.delete(SERVICE, foreign.name());
    assert_eq!(*ns.run_cluster("new").at("/status/diagnosis"), Value::Null);
}
