//! Counts the API requests for each workload. Unlike timings, counts do not depend on the machine.

use std::collections::BTreeMap;
use std::time::Instant;

use super::*;

/// Counts the requests after the first `earlier`, except watches, Leases and Events.
fn tally(operator: &Operator, earlier: usize) -> Value {
    let mut counts = BTreeMap::<String, u32>::new();
    for request in &operator.account.requests()[earlier..] {
        if request.verb != "watch" && !matches!(&*request.resource, "leases" | "events") {
            *counts
                .entry(format!("{} {} {}", request.verb, request.resource, request.code))
                .or_default() += 1;
        }
    }
    json!(counts)
}

/// The requests for a workload, once another of its kind has opened every watch.
fn cost(kind: Kind, manifest: fn(&str, u32) -> Value, workers: u32) -> Value {
    let Served { ns, operator } = &served();
    let create = |name, workers, pods| {
        ns.create(&manifest(name, workers));
        ns.wait_count(POD, "", pods);
        ns.wait_for(kind, name, "a status", |it| it["status"].is_object());
        operator.settle(ns, kind, name);
    };
    create("first", 1, 2);
    ns.delete(kind, "first");
    ns.wait_count(POD, "", 0);
    let has_record = |writes: &Vec<Request>| writes.iter().any(|write| write.resource == "runs");
    eventually("its record", || operator.account.writes(), has_record);
    let earlier = operator.account.requests().len();
    create("second", workers, workers as usize + 1);
    tally(operator, earlier)
}

#[test]
fn a_cluster_costs_its_children_and_one_status() {
    let expected =
        json!({"create pods 201": 10, "create services 201": 1, "patch rayclusters/status 200": 1});
    assert_eq!(cost(RAY_CLUSTER, ray_cluster, 9), expected);
}

#[test]
fn a_burst_of_clusters_costs_few_events_and_each_still_gets_its_status() {
    const CLUSTERS: usize = 100;
    let ns = &Namespace::fresh();
    (0..CLUSTERS).for_each(|number| drop(ns.create(&ray_cluster(&format!("c{number}"), 1))));
    let (began, mut operator) = (Instant::now(), Operator::start(ns));
    let has_status = |cluster: &Value| cluster.at("/status/desiredWorkerReplicas") == 1;
    eventually("every status", || ns.list(RAY_CLUSTER, ""), |all| all.iter().all(has_status));
    operator.stop();
    let writes = operator.account.writes();
    let count = |resource| writes.iter().filter(|write| write.resource == resource).count();
    assert_eq!([count("pods"), count("rayclusters/status")], [2 * CLUSTERS, CLUSTERS]);
    // Outside a burst, each cluster has three.
    let allowed = 51 + (began.elapsed().as_millis() / 100) as usize;
    assert!(count("events") <= allowed, "{} Events, not {allowed}", count("events"));
}

#[test]
fn workers_that_get_ready_together_share_status_writes() {
    let Served { ns, operator } = &served();
    ns.create(&ray_cluster("cluster", 40));
    let workers = ns.wait_count(POD, WORKERS, 40);
    ns.wait_until(RAY_CLUSTER, "cluster", "/status/desiredWorkerReplicas", 40);
    let (earlier, began) = (operator.account.writes().len(), Instant::now());
    workers[1..].iter().for_each(|pod| ns.run_pod(pod));
    ns.wait_until(RAY_CLUSTER, "cluster", "/status/readyWorkerReplicas", 39);
    let writes = operator.account.writes().split_off(earlier);
    assert!(writes.len() as u64 <= 1 + began.elapsed().as_secs(), "{writes:?}");
}

#[test]
fn ranks_that_start_together_share_status_writes() {
    let Served { ns, operator } = &served();
    ns.create(&sleeping_pytorch_job("job", 40));
    let pods = ns.wait_count(POD, "", 41);
    let (earlier, began) = (operator.account.writes().len(), Instant::now());
    pods[1..].iter().for_each(|pod| ns.run_pod(pod));
    ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Worker/active", 40);
    let mut writes = operator.account.writes().split_off(earlier);
    writes.retain(|write| write.resource == "pytorchjobs/status");
    assert!(writes.len() as u64 <= 2 + began.elapsed().as_secs(), "{writes:?}");
}

#[test]
fn a_training_job_costs_its_children_and_one_status() {
    let expected = json!({"create pods 201": 41, "create services 201": 41, "patch pytorchjobs/status 200": 1});
    assert_eq!(cost(PYTORCH_JOB, sleeping_pytorch_job, 40), expected);
}

#[test]
fn a_new_leader_keeps_the_pods_that_it_has_cached() {
    let Served { ns, operator: leader } = &mut served();
    leader.wait_log("leading");
    ns.create(&ray_cluster("large", 200).with(&format!("{GROUP}/maxReplicas"), 300));
    ns.wait_until(RAY_CLUSTER, "large", "/status/desiredWorkerReplicas", 200);
    ns.wait_count(POD, WORKERS, 200);
    let standby = Operator::start_with(&leader.account, |command| command);
    let earlier = standby.account.requests().len();
    leader.stop();
    ns.set(RAY_CLUSTER, "large", &format!("{GROUP}/replicas"), 201);
    ns.wait_count(POD, WORKERS, 201);
    standby.settle(ns, RAY_CLUSTER, "large");
    assert_fields(
        &tally(&standby, earlier),
        json!({"list pods 200": null, "patch pods/status 200": 1, "create pods 201": 1}),
    );
}
