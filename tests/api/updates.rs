//! What an edit to a running cluster does to its pods.

use super::*;

const STRATEGY: &str = "/metadata/annotations/heliostat.dev~1upgrade-strategy";
const IMAGE: &str = "/spec/workerGroupSpecs/0/template/spec/containers/0/image";

fn with_image<'a>(pods: &'a [Value], image: &'a str) -> impl Iterator<Item = &'a Value> {
    pods.iter().filter(move |pod| pod.text("/spec/containers/0/image") == image)
}

#[test]
fn an_edit_that_changes_no_pod_is_reported_and_the_printed_fix_rolls_it_out() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");
    let before = ns.list(POD, "");
    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/rayStartParams/num-cpus"), "4");
    let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, "small", "pods-outdated");
    assert_eq!(diagnosis["severity"], "warning");
    assert_contains(
        &ns.kubectl(&["get", "rayclusters"]).run().ok(),
        "spec.workerGroupSpecs[0].rayStartParams changed",
    );
    assert_eq!(uids(&ns.list(POD, "")), uids(&before));

    kubectl(&diagnosis.text("/fix").lines().last().unwrap().split(' ').skip(1).collect::<Vec<_>>())
        .run()
        .ok();
    ns.wait_list(POD, WORKERS, "a new worker", |pods| {
        pods.iter().any(|it| it.text("/spec/containers/0/args/0").contains("num-cpus=4"))
    });
    ns.wait_until(RAY_CLUSTER, "small", "/status/diagnosis", ());
    assert_eq!(ns.list(POD, HEADS)[0].uid(), before[0].uid());
}

#[test]
fn an_edit_that_the_head_service_does_not_get_is_reported_until_that_is_remade() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 0).with("/spec/headGroupSpec/serviceType", "NodePort"));
    ns.run_cluster("small");
    ns.set(RAY_CLUSTER, "small", "/spec/headGroupSpec/serviceType", "ClusterIP");
    let diagnosis = ns.wait_diagnosis(RAY_CLUSTER, "small", "pods-outdated");
    assert_contains(diagnosis.text("/fix"), "delete service small-head-svc");
    ns.delete(SERVICE, "small-head-svc");
    ns.wait_until(SERVICE, "small-head-svc", "/spec/type", "ClusterIP");
    ns.wait_until(RAY_CLUSTER, "small", "/status/diagnosis", ());
}

#[test]
fn an_idle_timeout_that_cannot_work_and_a_job_on_a_suspended_cluster_say_so() {
    let Served { ns, operator: _operator } = &served();
    ns.create(
        &ray_cluster("small", 0).with("/metadata/annotations/heliostat.dev~1idle-timeout", "1s"),
    );
    ns.run_cluster("small");
    assert_eq!(ns.wait_diagnosis(RAY_CLUSTER, "small", "ray-unreachable")["severity"], "warning");
    assert_eq!(*ns.get(RAY_CLUSTER, "small").at("/spec/suspend"), Value::Null);

    ns.set(RAY_CLUSTER, "small", "/spec/suspend", true);
    let job = ray_job("job", "true", 0).with("/spec/rayClusterSpec", ());
    ns.create(&job.with("/spec/clusterSelector", json!({"ray.io/cluster": "small"})));
    let says_so =
        |job: &Value| job.text("/status/message").contains("RayCluster small is suspended");
    ns.wait_for(RAY_JOB, "job", "the cause", says_so);
}

#[test]
fn a_bad_image_stops_the_roll_and_reverting_finishes_it() {
    let Served { ns, operator } = &served();
    let cluster =
        ray_cluster("rolled", 4).with("/spec/workerGroupSpecs/-", worker_group("others", 1));
    ns.create(
        &cluster
            .with(STRATEGY, "RollingUpdate")
            .with("/metadata/annotations/heliostat.dev~1max-unavailable", "50%"),
    );
    ns.run_cluster("rolled");
    let untouched = ns.list(POD, "ray.io/group!=workers");

    ns.set(RAY_CLUSTER, "rolled", IMAGE, "bad");
    ns.wait_list(POD, WORKERS, "the first step", |pods| with_image(pods, "bad").count() == 2);
    operator.settle(ns, RAY_CLUSTER, "rolled");
    let survivors: Vec<_> =
        with_image(&ns.list(POD, "ray.io/group=workers"), RAY_IMAGE).cloned().collect();
    assert_eq!(survivors.len(), 2);

    ns.set(RAY_CLUSTER, "rolled", IMAGE, RAY_IMAGE);
    let workers = ns.wait_list(POD, "ray.io/group=workers", "the earlier image", |pods| {
        with_image(pods, RAY_IMAGE).count() == 4
    });
    assert!(uids(&survivors).iter().all(|uid| uids(&workers).contains(uid)));
    assert_eq!(uids(&ns.list(POD, "ray.io/group!=workers")), uids(&untouched));
    ns.wait_until(RAY_CLUSTER, "rolled", "/status/diagnosis", ());
}

#[test]
fn admission_a_restart_scaling_and_a_bad_annotation_replace_nothing() {
    let Served { ns, operator } = &mut served();
    let limits =
        json!({"limits": [{"type": "Container", "default": {"ephemeral-storage": "1Gi"}}]});
    ns.create(&json!({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "mutating"}, "spec": limits}));
    ns.create(&ray_cluster("steady", 1).with(STRATEGY, "RollingUpdate"));
    ns.run_cluster("steady");
    let before = ns.list(POD, "");
    assert_eq!(before[0].text("/spec/containers/0/resources/limits/ephemeral-storage"), "1Gi");

    operator.restart();
    ns.set(RAY_CLUSTER, "steady", &format!("{GROUP}/maxReplicas"), 7);
    operator.settle(ns, RAY_CLUSTER, "steady");
    let edit = json!([{"op": "add", "path": STRATEGY, "value": "Rolling"}, {"op": "add", "path": IMAGE, "value": "new"}]);
    ns.patch(RAY_CLUSTER, "steady", edit);
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "steady", "invalid-spec").text("/summary"),
        "upgrade-strategy",
    );
    operator.settle(ns, RAY_CLUSTER, "steady");
    assert_eq!(uids(&ns.list(POD, "")), uids(&before));
}

#[test]
fn recreate_replaces_every_pod_at_once() {
    const HASH: &str = "/metadata/annotations/ray.io~1upgrade-strategy-recreate-hash";
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 2).with("/spec/upgradeStrategy/type", "Recreate"));
    ns.run_cluster("small");
    let before = ns.list(POD, "");
    ns.set(RAY_CLUSTER, "small", IMAGE, "new");
    let is_new = |pod: &Value| !uids(&before).contains(&pod.uid());
    let after =
        ns.wait_list(POD, "", "three new pods", |pods| pods.len() == 3 && pods.iter().all(is_new));
    assert_ne!(after[0].text(HASH), before[0].text(HASH));
}

#[test]
fn a_head_that_cannot_be_asked_about_its_work_stays_and_says_how_to_replace_it() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_cluster("small", 0).with(STRATEGY, "RollingUpdate"));
    ns.run_cluster("small");
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    ns.set(RAY_CLUSTER, "small", "/spec/headGroupSpec/labels", json!({"edition": "2"}));
    let since = "/metadata/annotations/heliostat.dev~1draining-since";
    ns.wait_for(POD, head.name(), "its wait", |pod| !pod.text(since).is_empty());
    ns.set(POD, head.name(), since, "2020-01-01T00:00:00Z");
    let warns = |it: &Value| {
        it.text("/status/diagnosis/severity") == "warning"
            && it.text("/status/reason").contains("cannot be asked")
    };
    let fix = ns
        .wait_for(RAY_CLUSTER, "small", "a warning", warns)
        .text("/status/diagnosis/fix")
        .to_owned();
    kubectl(&fix.lines().last().unwrap().split(' ').skip(1).collect::<Vec<_>>()).run().ok();
    ns.wait_list(POD, HEADS, "a new head", |heads| {
        heads.iter().any(|it| it.text("/metadata/labels/edition") == "2")
    });
}
