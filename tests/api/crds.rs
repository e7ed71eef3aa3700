//! The CRDs themselves.

use super::*;

#[test]
fn the_examples_are_accepted() {
    let ns = Namespace::fresh();
    for manifest in
        [example("ray-cluster.yaml"), example("ray-job.yaml"), vec![ray_job("job", "true", 1)]]
            .concat()
    {
        assert_ne!(ns.create(&manifest).uid(), "");
    }
    let misspelt =
        ns.try_create(&ray_cluster("typo", 1).with("/spec/suspended", true)).unwrap_err();
    assert!(misspelt.message.contains("spec.suspended"), "{misspelt:?}");
}

#[test]
fn kubectl_explains_fields() {
    let _ns = Namespace::fresh();
    for field in ["raycluster.spec.workerGroupSpecs.numOfHosts", "rayjob.spec.submissionMode"] {
        // The server publishes a new CRD's schema a moment after it serves the kind.
        let text = eventually(
            "the schema",
            || kubectl(&["explain", field]).run(),
            |it| it.code == Some(0),
        )
        .stdout;
        let description = text.split_once("DESCRIPTION:").unwrap().1.trim();
        assert!(description.len() > 20 && !description.contains("<empty>"), "{text}");
    }
}

#[test]
fn plain_kubectl_apply_installs_them() {
    let ns = Namespace::exclusive();
    let crds = ["rayclusters", "rayjobs"].map(|plural| Crd::borrow(&ns, plural));
    crds.iter().for_each(Crd::remove);
    let printed = kubectl(&["apply", "-f", "-"]).run_with_input(&heliostat(&["crds"]).run().ok());
    assert_eq!(printed.stderr, "");
    assert_contains(&printed.ok(), "rayclusters.ray.io created");
    crds.iter().for_each(|crd| crd.wait_until_served(true));
}

/// Old Ray autoscalers write through `v1alpha1`.
#[test]
fn a_write_through_v1alpha1_loses_nothing() {
    let ns = Namespace::fresh();
    let cluster = ray_cluster("small", 1)
        .with("/spec/authOptions/mode", "token")
        .with(&format!("{GROUP}/numOfHosts"), 2)
        .with(&format!("{GROUP}/labels/zone"), "a");
    let before = ns.create(&cluster);
    ns.set(Kind("ray.io/v1alpha1", "rayclusters"), "small", &format!("{GROUP}/replicas"), 5);
    assert_eq!(
        ns.get(RAY_CLUSTER, "small")["spec"],
        before.with(&format!("{GROUP}/replicas"), 5)["spec"]
    );
}

/// KubeRay's CRDs prune `status.diagnosis`.
#[test]
fn crds_that_prune_the_diagnosis_cause_no_write_loop_and_can_be_upgraded() {
    let ns = &Namespace::exclusive();
    let crds = ["rayclusters", "rayjobs"].map(|plural| Crd::borrow(ns, plural));
    for crd in &crds {
        let diagnosis =
            "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/diagnosis";
        crd.install(&crd.shipped().with(diagnosis, ()));
    }
    let operator = Operator::start(ns);
    ns.create(
        &ray_job("job", "true", 0)
            .with("/spec/rayClusterSpec/headGroupSpec/template/spec/serviceAccountName", "absent"),
    );
    let cluster = cluster_of(ns, "job");
    for (kind, name, field) in
        [(RAY_CLUSTER, &*cluster, "/status/reason"), (RAY_JOB, "job", "/status/message")]
    {
        let workload =
            ns.wait_for(kind, name, "the cause", |it| it.text(field).contains("missing-reference"));
        assert_eq!(*workload.at("/status/diagnosis"), Value::Null);
    }
    let settle = || {
        [(RAY_CLUSTER, &*cluster), (RAY_JOB, "job")]
            .map(|(kind, name)| operator.settle(ns, kind, name))
    };
    settle();
    // Count only accepted writes, because the refused pod is retried forever.
    let accepted =
        || operator.account.writes().into_iter().filter(|it| it.code < 400).collect::<Vec<_>>();
    let writes = accepted();
    settle();
    assert_eq!(accepted(), writes);

    assert_contains(&heliostat(&["crds", "--apply"]).run().ok(), "rayjobs.ray.io applied");
    let is_kept = || {
        let edit = json!({"status": {"diagnosis": {"code": "a", "severity": "note", "summary": "", "fix": "", "since": now()}}});
        api::call(
            "PATCH",
            &(ns.path(RAY_JOB, "job") + "/status?dryRun=All"),
            api::MERGE_PATCH,
            &edit,
        )["status"]
            .take()
    };
    eventually("the upgraded schema", is_kept, |status| status["diagnosis"].is_object());
}
