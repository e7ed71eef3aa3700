//! A child that the API server refuses shows on the RayCluster and on its RayJob, until the cause
//! is gone.

use std::time::Instant;

use super::*;

const WORKER_COUNT: u32 = 20;

/// Returns the cluster as it was while refused.
fn assert_shown_until(
    served: &Served,
    job: Value,
    code: &str,
    quote: &str,
    remedy: impl FnOnce(&str),
) -> Value {
    let Served { ns, operator } = served;
    let began = Instant::now();
    ns.create(&job);
    let cluster = cluster_of(ns, job.name());
    for (kind, name) in [(RAY_CLUSTER, &*cluster), (RAY_JOB, job.name())] {
        assert_contains(ns.wait_diagnosis(kind, name, code).text("/summary"), quote);
        assert!(ns.wait_event(name, quote).starts_with("Warning"));
        operator.settle(ns, kind, name);
    }
    let refused = ns.get(RAY_CLUSTER, &cluster);
    // Refused requests grow only with time, under backoff, and not with the number of pods or
    // reconciles.
    let tries =
        operator.account.writes().iter().filter(|it| it.verb == "create" && it.code >= 400).count();
    assert!(tries as u64 <= 8 + began.elapsed().as_secs(), "{tries} refused requests");
    let warnings = operator.warnings();
    assert!(warnings.len() <= 3, "{warnings:#?}");

    remedy(&cluster);
    assert_eq!(*ns.run_cluster(&cluster).condition("ReplicaFailure"), Value::Null);
    ns.wait_until(RAY_CLUSTER, &cluster, "/status/diagnosis", ());
    assert_fields(
        &ns.wait_until(RAY_JOB, job.name(), STAGE, "Running")["status"],
        json!({"diagnosis": null, "message": null}),
    );
    refused
}

#[test]
fn pod_security_refuses_the_head() {
    const ENFORCE: &str = "pod-security.kubernetes.io/enforce";
    let served = &served();
    served.ns.set_label(ENFORCE, "restricted");
    let plain = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let dry_run =
        || api::send("POST", &(POD.path(&served.ns.name) + "?dryRun=All"), api::JSON, &plain);
    eventually("the label to take effect", dry_run, Result::is_err).unwrap_err();

    let lift = |_: &str| served.ns.set_label(ENFORCE, ());
    let cluster = assert_shown_until(
        served,
        ray_job("job", "true", WORKER_COUNT),
        "admission-denied",
        "violates PodSecurity",
        lift,
    );
    assert_fields(
        cluster.condition("ReplicaFailure"),
        json!({"status": "True", "reason": "FailedCreateHeadPod"}),
    );
}

#[test]
fn a_quota_refuses_the_workers() {
    let served @ Served { ns, .. } = &served();
    ns.create(&json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "few"}, "spec": {"hard": {"pods": "2"}}}));
    ns.wait_until(RESOURCE_QUOTA, "few", "/status/used/pods", "0");
    let lift = |_: &str| ns.delete(RESOURCE_QUOTA, "few");
    let cluster = assert_shown_until(
        served,
        ray_job("job", "true", WORKER_COUNT),
        "quota-exceeded",
        "exceeded quota: few",
        lift,
    );
    assert_fields(
        cluster.condition("ReplicaFailure"),
        json!({"status": "True", "reason": "FailedCreateWorkerPod"}),
    );
}

#[test]
fn an_invalid_service_is_refused() {
    let served = &served();
    let service = json!({"spec": {"type": "NodePort", "ports": [{"name": "dashboard", "port": 8265, "nodePort": 80}]}});
    let job = ray_job("job", "true", WORKER_COUNT)
        .with("/spec/rayClusterSpec/headGroupSpec/headService", service);
    let correct = |cluster: &str| {
        served.ns.patch(
            RAY_CLUSTER,
            cluster,
            json!({"spec": {"headGroupSpec": {"headService": null}}}),
        );
    };
    assert_shown_until(served, job, "child-rejected", "spec.ports[0].nodePort", correct);
}
