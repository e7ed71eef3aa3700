//! RayJobs on nodes that crash, are drained or are wanted by another pod. Each job has one retry,
//! and must not spend it.

use std::time::Instant;

use heliostat_tests::*;

use crate::support::{JOB_HEAD, JOB_WORKER, NODE_LOSS_TIMEOUT, RayNamespace, SharedFolder};

const NAME: &str = "disrupted";

/// Applies `fault` to the node of the only pod of this type, and waits until the job reaches `gate`
/// once more. Returns the node.
#[track_caller]
fn survive(
    (ns, shared): (&Namespace, &SharedFolder),
    node_type: &str,
    gate: &str,
    (what, fault): (&str, &dyn Fn(&str)),
) -> String {
    let node = ns.node(node_type).text("/spec/nodeName").to_owned();
    let (runs, began) = (shared.runs(gate).len(), Instant::now());
    fault(&node);
    let look = || {
        let status = ns.get(RAY_JOB, NAME)["status"].take();
        let failures = status["failed"].as_u64().unwrap_or_default();
        assert!(failures == 0 && status["jobDeploymentStatus"] != "Failed", "{status:#}");
        shared.runs(gate).len()
    };
    eventually(&format!("the job to run again after {what}"), look, |&seen| seen > runs);
    eprintln!("The job ran again {} s after {what} of its {node_type}", began.elapsed().as_secs());
    assert_ne!(ns.node(node_type).text("/spec/nodeName"), node);
    node
}

#[test]
#[ignore = "slow"]
fn a_lost_worker_is_replaced_and_a_job_that_dies_of_it_runs_again() {
    let ns = Namespace::exclusive();
    let (nodes, shared) = (Nodes::add(&ns, 2), SharedFolder::new(&ns));
    shared.put("watch_actor.py", include_str!("files/watch_actor.py"));
    // The job survives the loss of one actor, but not of two.
    let entrypoint = "python /shared/watch_actor.py first || python /shared/watch_actor.py second";
    let job = shared.mount(shared.mount(ray_job(NAME, entrypoint, 1), JOB_HEAD), JOB_WORKER);
    let job = nodes.place(job, JOB_WORKER).with(NODE_LOSS_TIMEOUT, "10s");
    ns.create(&job.with("/spec/backoffLimit", 1));
    let cluster = ns.wait_running(NAME)["rayClusterName"].take();
    shared.wait_runs("first", 1);
    let power_cut: (_, &dyn Fn(&str)) = ("a power cut", &|node| nodes.crash(node));

    let node = survive((&ns, &shared), "worker", "second", power_cut);
    assert_eq!(ns.wait_running(NAME)["rayClusterName"], cluster);
    nodes.boot(&node);
    nodes.wait_schedulable(&node);

    survive((&ns, &shared), "worker", "first", power_cut);
    shared.open("first");
    let status = ns.wait_success(NAME);
    assert_ne!(status["rayClusterName"], cluster);
    assert_eq!(status["failed"], 0);
    assert_eq!([shared.runs("first").len(), shared.runs("second").len()], [2, 1]);
}

#[test]
#[ignore = "slow"]
fn a_job_runs_again_after_its_head_is_drained_preempted_and_lost() {
    let ns = Namespace::exclusive();
    let (nodes, shared) = (Nodes::add(&ns, 2), SharedFolder::new(&ns));
    let job = shared.mount(ray_job(NAME, &SharedFolder::gated("job", 0), 0), JOB_HEAD);
    let job = nodes.place(job, JOB_HEAD).with(NODE_LOSS_TIMEOUT, "20s");
    ns.create(&job.with("/spec/backoffLimit", 1));
    shared.wait_runs("job", 1);
    let survive = |what, fault: &dyn Fn(&str)| {
        ns.wait_running(NAME);
        survive((&ns, &shared), "head", "job", (what, fault))
    };

    let node = survive("a drain", &|node| nodes.drain(node));
    ns.wait_event(NAME, &format!("evicted from node {node}"));
    nodes.vacate(&node);

    let node = survive("a preemption", &|node| nodes.preempt(node));
    ns.wait_event(NAME, &format!("preempted on node {node}"));
    nodes.vacate(&node);

    survive("a power cut", &|node| {
        nodes.crash(node);
        let lost = ns.wait_diagnosis_with(RAY_JOB, NAME, "node-lost", node);
        assert_contains(lost.text("/summary"), "when node-loss-timeout ends");
    });

    shared.open("job");
    assert_eq!(ns.wait_success(NAME)["failed"], 0);
    assert_eq!(shared.runs("job").len(), 4);
    ns.wait_count(RAY_CLUSTER, "", 1);
}
