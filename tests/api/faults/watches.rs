//! Lists and watches that fail, fall silent, or resume on a server that was restored.

use std::time::Duration;

use super::*;
use heliostat_tests::proxy::{Proxy, Refusal};

const PODS_UP: &str = r#"heliostat_watch_up{resource="pods"}"#;
const RAY_PODS: &str = "labelSelector=ray.io%2Fnode-type";

fn etcd_is_away() -> Refusal {
    Refusal { code: 500, message: "etcdserver: request timed out", retry_after: 0 }
}

fn assert_tells_of_outage(operator: &Operator) {
    let look = || operator.http("health", "/readyz");
    let (code, _) = eventually("/readyz to tell", look, |(_, text)| {
        text.contains("cannot watch pods: etcdserver")
    });
    assert_eq!(
        (code, operator.metric(PODS_UP), operator.http("health", "/healthz").0),
        (503, 0.0, 200)
    );
    assert_contains(operator.wait_log("fails to list or watch pods;").text("/error"), "etcdserver");
}

fn assert_recovers(operator: &Operator) {
    eventually("/readyz", || operator.http("health", "/readyz"), |(code, _)| *code == 200);
    assert_eq!(operator.metric(PODS_UP), 1.0);
    operator.wait_log("the watches have recovered");
}

#[test]
fn a_first_list_that_keeps_failing_is_named() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    proxy.refuse(|request| request.contains(RAY_PODS).then(etcd_is_away));
    let operator = Operator::spawn(&proxy.account, |command| command);
    assert_tells_of_outage(&operator);
    proxy.heal();
    assert_recovers(&operator);
}

#[test]
fn nothing_is_deleted_while_a_watch_keeps_failing_and_other_kinds_are_served() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    let operator = proxy.start_operator();
    ns.create(&ray_cluster("small", 2));
    ns.run_cluster("small");
    let is_watch = |request: &str| request.contains(RAY_PODS) && request.contains("watch=true");
    let watches = proxy.arrivals(is_watch).len();
    proxy.refuse(move |request| is_watch(request).then(etcd_is_away));
    proxy.cut(RAY_PODS);
    eventually("a refused watch", || proxy.arrivals(is_watch).len(), |count| *count > watches);

    // The stale cache has two workers and the spec wants one. Scaling down from that cache could
    // delete the only worker that is left.
    let workers = ns.list(POD, WORKERS);
    ns.delete(POD, workers[0].name());
    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/replicas"), 1);
    ns.create(&sleeping_pytorch_job("other", 1));
    ns.wait_count(POD, "training.kubeflow.org/job-name=other", 2);
    assert_tells_of_outage(&operator);

    proxy.heal();
    assert_recovers(&operator);
    ns.wait_until(RAY_CLUSTER, "small", "/status/desiredWorkerReplicas", 1);
    assert_eq!(
        operator.account.writes().into_iter().filter(|it| it.verb == "delete").collect::<Vec<_>>(),
        []
    );
    assert_eq!(uids(&ns.list(POD, WORKERS)), [workers[1].uid()]);
}

#[test]
fn a_watch_that_is_closed_resumes_without_a_list() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    let _operator = proxy.start_operator();
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");
    let lists = || proxy.arrivals(|it| it.contains(RAY_PODS) && !it.contains("watch=true")).len();
    let earlier = lists();
    proxy.cut(RAY_PODS);
    ns.delete(POD, ns.list(POD, WORKERS)[0].name());
    ns.wait_count(POD, WORKERS, 1);
    assert_eq!(lists(), earlier);
}

#[test]
#[ignore = "slow"]
fn a_half_open_watch_is_replaced_and_the_others_go_on_without_a_list() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    let operator = proxy.start_operator();
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");
    let of_services =
        |part| proxy.arrivals(|it| it.contains("/services?") && it.contains(part)).len();
    let lists = of_services("limit=");
    proxy.silence(RAY_PODS);
    ns.delete(POD, ns.list(POD, WORKERS)[0].name());
    eventually_within(
        Duration::from_secs(55),
        "a new worker",
        || ns.list(POD, WORKERS).len(),
        |count| *count == 1,
    );
    assert!(of_services("watch=true") > 1);
    assert_eq!((of_services("limit="), operator.warnings()), (lists, vec![]));
}

#[test]
fn a_server_that_comes_back_at_an_earlier_version_is_listed_anew() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    proxy.run_ahead(true);
    let operator = proxy.start_operator();
    ns.create(&ray_cluster("small", 1));
    ns.run_cluster("small");

    proxy.run_ahead(false);
    proxy.cut("watch=true");
    ns.delete(POD, ns.list(POD, WORKERS)[0].name());
    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/replicas"), 3);
    ns.wait_count(POD, WORKERS, 3);
    ns.run_cluster("small");
    operator.settle(ns, RAY_CLUSTER, "small");
    assert_eq!(ns.list(POD, "").len(), 4);
}

#[test]
fn a_pod_replaced_behind_a_stale_watch_costs_no_other_pod_its_log() {
    let ns = &Namespace::fresh();
    let proxy = Proxy::new(ns);
    let _operator = proxy.start_operator();
    let is_stop_of = |request: &str, pod: &str| {
        request.starts_with("PATCH") && request.contains(&format!("/pods/{pod}"))
    };
    ns.create(&sleeping_pytorch_job("job", 1).with("/spec/runPolicy/cleanPodPolicy", "None"));
    ns.wait_count(POD, RANKS, 2).iter().for_each(|pod| ns.run_pod(pod));
    ns.wait_for(PYTORCH_JOB, "job", "Running", |job| job.condition("Running")["status"] == "True");

    proxy.silence("/pods?");
    ns.delete(POD, "job-worker-0");
    let spec = json!({"containers": [{"name": "main", "image": "none"}]});
    let metadata = json!({"name": "job-worker-0"});
    ns.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    proxy.refuse(move |request| is_stop_of(request, "job-master-0").then(etcd_is_away));
    ns.set(PYTORCH_JOB, "job", "/spec/runPolicy/activeDeadlineSeconds", 1);
    let deletions = || proxy.arrivals(|it| it.starts_with("DELETE") && it.contains("/pods/")).len();
    eventually(
        "the operator to act on the first refusal",
        || (proxy.arrivals(|it| is_stop_of(it, "job-worker-0")).len(), deletions()),
        |(stops, deletions)| *stops > 1 || *deletions > 0,
    );
    assert_eq!(deletions(), 0);

    proxy.heal();
    ns.wait_until(POD, "job-master-0", "/spec/activeDeadlineSeconds", 1);
}
