//! The diagnosis that the operator writes to a workload's status, its latency, and its API cost.

use std::time::{Duration, Instant};

use super::*;

#[test]
fn a_refusal_reaches_the_job_its_column_an_event_and_the_metric_within_two_seconds() {
    let Served { ns, operator } = &served();
    restrict(ns);
    // The best of three, since other tests share the processor.
    let delays = ["a", "b", "c"].map(|name| {
        let began = Instant::now();
        ns.create(&ray_job(name, "true", 1));
        ns.wait_diagnosis(RAY_JOB, name, "admission-denied");
        began.elapsed()
    });
    assert!(delays.iter().any(|delay| *delay < Duration::from_secs(2)), "{delays:?}");

    let job = ns.get(RAY_JOB, "a");
    assert!(job.text("/status/message").starts_with("admission-denied: "), "{job}");
    assert!(ns.wait_event("a", "violates PodSecurity").starts_with("Warning"));
    assert_contains(&ns.kubectl(&["get", "rayjob", "a"]).run().ok(), "violates PodSecurity");
    let series = format!(
        "heliostat_diagnoses{{kind=\"RayJob\",namespace=\"{}\",code=\"admission-denied\"",
        ns.name
    );
    eventually("the metric", || operator.metric(&series), |count| *count == 3.0);

    paste(job.at("/status/diagnosis"));
    ns.wait_count(POD, RAY_PODS, 2);
    ns.wait_until(RAY_JOB, "a", "/status/diagnosis", ());
    eventually("the metric to fall", || operator.metric(&series), |count| *count == 2.0);
}

#[test]
fn two_hundred_pods_with_one_cause_make_one_finding() {
    let Served { ns, operator } = &served();
    ns.create(&ray_cluster("wide", 200).with(&format!("{GROUP}/maxReplicas"), 200));
    for pod in ns.wait_count(POD, WORKERS, 200) {
        report_container(
            ns,
            &pod,
            "Pending",
            waiting("ImagePullBackOff", "Back-off pulling image"),
        );
    }
    let is_whole = |it: &Value| it.text("/status/diagnosis/summary").contains("and 199 more");
    ns.wait_for(RAY_CLUSTER, "wide", "all workers in one diagnosis", is_whole);
    doctor(ns, &[]).finding("image-unavailable", "and 199 more");
    assert!(queries(operator).len() < 20, "{:?}", queries(operator));
}

fn queries(operator: &Operator) -> Vec<Request> {
    let is_query = |it: &Request| {
        matches!((&*it.verb, &*it.resource), ("list", "events") | ("get", "pods" | "pods/log"))
    };
    operator.account.requests().into_iter().filter(is_query).collect()
}

#[test]
fn a_healthy_workload_costs_no_query() {
    let Served { ns, operator } = &served();
    ns.create(&ray_cluster("well", 2));
    ns.run_cluster("well");
    operator.settle(ns, RAY_CLUSTER, "well");
    assert_eq!(queries(operator), []);
    assert_eq!(*ns.get(RAY_CLUSTER, "well").at("/status/diagnosis"), Value::Null);
}

#[test]
fn an_overdue_pod_makes_no_progress_unless_it_is_pulling_its_image() {
    let Served { ns, operator } = &served();
    let head_of = |name: &str| {
        ns.create(&ray_cluster(name, 0));
        ns.wait_count(POD, &format!("ray.io/cluster={name}"), 1).remove(0)
    };
    let (pulling, unready) = (head_of("pulling"), head_of("unready"));
    raise_event(ns, &pulling, "Pulling", "Pulling image");
    report_container(ns, &pulling, "Pending", waiting("ContainerCreating", ""));
    report_container(
        ns,
        &unready,
        "Running",
        json!({"state": {"running": {"startedAt": LONG_AGO}}}),
    );

    let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, "unready", "no-progress");
    assert_contains(
        diagnosis.text("/summary"),
        "runs and is not ready; it is placed, has its image",
    );
    operator.settle(ns, RAY_CLUSTER, "pulling");
    assert_eq!(doctor(ns, &[]).finding("no-progress", "")["object"]["name"], "unready");
    ns.run_pod(&unready);
    ns.wait_until(RAY_CLUSTER, "unready", "/status/diagnosis", ());
}

#[test]
fn a_job_that_kueue_holds_is_queued_and_one_that_its_owner_suspended_is_not() {
    let Served { ns, .. } = &served();
    let suspended = |name| {
        ray_job(name, "true", 1)
            .with("/spec/suspend", true)
            .with("/spec/shutdownAfterJobFinishes", true)
    };
    ns.create(&suspended("paused"));
    ns.create(&suspended("held").with("/metadata/labels/kueue.x-k8s.io~1queue-name", "research"));
    let diagnosis = ns.wait_diagnosis(RAY_JOB, "held", "queued");
    assert_fields(
        &diagnosis,
        json!({"severity": "note", "summary": "waiting in Kueue's queue research"}),
    );
    assert_eq!(
        *ns.wait_until(RAY_JOB, "paused", STAGE, "Suspended").at("/status/diagnosis"),
        Value::Null
    );

    ns.set(RAY_JOB, "held", "/spec/suspend", false);
    ns.wait_until(RAY_JOB, "held", "/status/diagnosis", ());
}

#[test]
fn a_submitter_that_another_controller_suspends_is_queued() {
    let Served { ns, .. } = &served();
    ns.create(&ray_job("job", "true", 0));
    run_job(ns, "job");
    ns.wait_count(JOB, "", 1);
    ns.set(JOB, "job", "/spec/suspend", true);
    assert_contains(
        ns.wait_diagnosis(RAY_JOB, "job", "queued").text("/summary"),
        "suspended the submitter",
    );
    ns.set(JOB, "job", "/spec/suspend", false);
    ns.wait_until(RAY_JOB, "job", "/status/diagnosis", ());
}

#[test]
fn a_webhook_that_is_down_and_a_limit_range_are_named() {
    const WEBHOOKS: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let Served { ns, .. } = &served();
    let webhook = json!({
        "name": "gone.example.com",
        "clientConfig": {"service": {"namespace": ns.name, "name": "gone"}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
        "objectSelector": {"matchLabels": {"ray.io/cluster": "hooked"}},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    });
    api::call(
        "POST",
        WEBHOOKS,
        api::JSON,
        &json!({"metadata": {"name": ns.name}, "webhooks": [webhook]}),
    );
    let limits = json!([{"type": "Container", "max": {"memory": "3Gi"}}]);
    ns.create(&object("LimitRange", "modest").with("/spec/limits", limits));
    let hooked = ray_cluster("hooked", 0);
    let large =
        ray_cluster("large", 0).with(&format!("{HEAD_CONTAINER}/resources/limits/memory"), "4Gi");
    let foresee = || super::check_server::check(ns, &[&hooked, &large]);
    eventually("both to take effect", foresee, |it| {
        it.has("admission-denied") && it.has("quota-exceeded")
    });

    ns.create(&hooked);
    ns.create(&large);
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "hooked", "admission-denied").text("/fix"),
        "gone.example.com",
    );
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "large", "quota-exceeded").text("/summary"),
        "is 3Gi, but limit is 4Gi",
    );
    api::call("DELETE", &format!("{WEBHOOKS}/{}", ns.name), api::JSON, &Value::Null);
    ns.wait_until(RAY_CLUSTER, "hooked", "/status/diagnosis", ());
}
