//! Objects that break a rule or cannot be read.

use super::*;

/// Asserts that the status and an Event name `field`, and that the object can be deleted.
fn assert_rejected(ns: &Namespace, kind: Kind, name: &str, field: &str) {
    let diagnosis = ns.wait_diagnosis(kind, name, "invalid-spec");
    assert_contains(diagnosis.text("/summary"), field);
    assert_ne!(diagnosis.text("/fix"), "");
    assert_contains(&ns.wait_event(name, "Warning Invalid"), field);
    ns.delete(kind, name);
    ns.wait_gone(kind, name);
}

#[test]
fn an_invalid_object_names_its_field_and_disturbs_no_other() {
    let Served { ns, operator } = &served();
    ns.create(&ray_cluster("bounds", 1).with(&format!("{GROUP}/minReplicas"), 200));
    ns.create(
        &ray_cluster("empty", 1).with("/spec/headGroupSpec/template/spec/containers", json!([])),
    );
    ns.create(&ray_cluster("no-spec", 1).with("/spec", ()));
    ns.create(&ray_job("env", "true", 1).with("/spec/runtimeEnvYAML", "pip: [unclosed"));
    ns.create(&ray_cluster("good", 0));
    ns.run_cluster("good");

    assert_rejected(ns, RAY_CLUSTER, "bounds", "spec.workerGroupSpecs[0].minReplicas");
    assert_rejected(ns, RAY_CLUSTER, "empty", "spec.headGroupSpec.template.spec.containers");
    assert_rejected(ns, RAY_CLUSTER, "no-spec", "spec is missing");
    ns.wait_until(RAY_JOB, "env", STAGE, "ValidationFailed");
    assert_rejected(ns, RAY_JOB, "env", "spec.runtimeEnvYAML");
    let created = operator
        .account
        .writes()
        .into_iter()
        .filter(|it| it.verb == "create" && it.resource != "runs");
    assert_eq!(created.filter(|it| !it.name.starts_with("good-")).collect::<Vec<_>>(), []);
}

/// Such an object can be left over from an older, looser CRD schema.
#[test]
fn an_undecodable_object_names_its_field_and_disturbs_no_other() {
    let ns = &Namespace::exclusive();
    let crds = ["rayclusters", "rayjobs"].map(|plural| Crd::borrow(ns, plural));
    for crd in &crds {
        let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        crd.install(&crd.shipped().with("/spec/versions/0/schema/openAPIV3Schema", anything));
    }
    ns.create(&ray_cluster("listed", 1).with(&format!("{GROUP}/replicas"), "many"));
    let _operator = Operator::start(ns);
    ns.create(
        &ray_cluster("watched", 1)
            .with(&format!("{HEAD_CONTAINER}/ports"), json!([{"containerPort": "web"}])),
    );
    let finalizers = json!(["ray.io/rayjob-finalizer"]);
    ns.create(
        &ray_job("job", "", 0)
            .with("/spec/entrypoint", json!(["a"]))
            .with("/metadata/finalizers", finalizers),
    );
    ns.create(&ray_cluster("good", 0));
    ns.patch(RAY_CLUSTER, "good/status", json!({"status": {"conditions": "garbled"}}));
    ns.run_cluster("good");

    assert_rejected(ns, RAY_CLUSTER, "listed", "spec.workerGroupSpecs[0].replicas");
    assert_rejected(ns, RAY_CLUSTER, "watched", "containers[0].ports[0].containerPort");
    assert_rejected(ns, RAY_JOB, "job", "spec.entrypoint");
}

#[test]
fn an_invalid_edit_to_something_running_deletes_nothing() {
    let Served { ns, operator } = &served();
    let (cluster, job) = (ray_cluster("small", 2), ray_job("job", "true", 0));
    ns.apply(&cluster);
    ns.apply(&job);
    ns.run_cluster("small");
    run_job(ns, "job");

    ns.apply(&cluster.clone().with(&format!("{GROUP}/groupName"), "not a label"));
    ns.apply(&job.clone().with("/spec/suspend", true));
    for (kind, name) in [(RAY_CLUSTER, "small"), (RAY_JOB, "job")] {
        ns.wait_diagnosis(kind, name, "invalid-spec");
        operator.settle(ns, kind, name);
    }
    ns.apply(&cluster);
    ns.apply(&job);
    assert_eq!(
        ns.wait_until(RAY_CLUSTER, "small", "/status/diagnosis", ()).text("/status/state"),
        "ready"
    );
    assert_eq!(ns.wait_until(RAY_JOB, "job", "/status/diagnosis", ()).text(STAGE), "Running");
    assert_eq!(
        operator.account.writes().into_iter().filter(|it| it.verb == "delete").collect::<Vec<_>>(),
        []
    );
}
