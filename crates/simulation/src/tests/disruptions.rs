//! The invariants about disruptions and lost nodes.

use super::*;
use crate::user::{BAD_NODE, NEIGHBOUR};

/// A collective job with two ranks, `rank-N` on `node-N`.
fn pair(backoff_limit: u8, training_time: Option<Millis>) -> Rogue {
    let mut rogue = Rogue::facing(CoveragePoint::JaxJob, |spec| {
        spec["jaxReplicaSpecs"]["Worker"]["replicas"] = json!(2);
        spec["runPolicy"]["backoffLimit"] = json!(backoff_limit);
    });
    (rogue.0.scenario.training_time, rogue.0.scenario.exits_cleanly) = (training_time, true);
    (0..2).for_each(|index| rogue.place(index, 0, json!({"nodeName": format!("node-{index}")})));
    rogue.record(json!({"placed": {"worker": "0-1"}}));
    rogue.wait(10 * SECOND);
    rogue
}

/// A `pair` some time after its first rank's node was cut off.
fn partitioned(time: Millis) -> Rogue {
    let mut rogue = pair(1, None);
    rogue.0.cut_off("node-0");
    rogue.wait(time);
    rogue
}

/// A `pair` whose first rank was preempted, and is gone.
fn preempted(backoff_limit: u8) -> Rogue {
    let mut rogue = pair(backoff_limit, None);
    let pod = rogue.0.server.get(NAMESPACE, PODS, "rank-0").unwrap().clone();
    rogue.0.kill(&pod, CoveragePoint::Preemption);
    rogue.wait(10 * SECOND);
    rogue
}

impl Rogue {
    fn place(&mut self, index: u8, attempt: u8, mut spec: Value) {
        let metadata = json!({
            "name": format!("rank-{index}"),
            "labels": {"training.kubeflow.org/replica-type": "worker", "training.kubeflow.org/replica-index": index.to_string()},
            "annotations": {"heliostat.dev/attempt": attempt.to_string()},
            "ownerReferences": [{"uid": self.0.server.get(NAMESPACE, "jaxjobs", NAME).unwrap().uid}],
        });
        spec["containers"] = json!([{"name": "main"}]);
        self.send("POST", PODS, json!({"metadata": metadata, "spec": spec}));
    }

    fn rerun(&mut self, attempt: u8) {
        self.place(0, attempt, json!({"nodeName": "node-2"}));
        self.wait(10 * SECOND);
    }

    fn record(&mut self, history: Value) {
        let annotations = json!({"heliostat.dev/history": history.to_string()});
        self.send("PATCH", "jaxjobs/demo", json!({"metadata": {"annotations": annotations}}));
    }

    fn force_delete(&mut self, name: &str) {
        self.send("DELETE", &format!("pods/{name}"), json!({"gracePeriodSeconds": 0}));
    }
}

#[test]
fn success_from_a_clean_exit_on_sigterm_is_caught() {
    preempted(1).violates(Invariant::NoFalseSuccess, |rogue| {
        rogue.record(json!({"finished": {"worker": "0"}}))
    });
    preempted(1).violates(Invariant::NoFalseSuccess, |rogue| {
        rogue.set_status("jaxjobs", holding("Succeeded"))
    });
    ray_job().violates(Invariant::NoFalseSuccess, |rogue| {
        rogue.set_status("rayjobs", json!({"jobStatus": "SUCCEEDED"}))
    });
}

#[test]
fn a_retry_spent_without_a_failure_is_caught() {
    preempted(1).violates(Invariant::NoRetrySpent, |rogue| rogue.record(json!({"restarts": 1})));
    preempted(1)
        .violates(Invariant::NoRetrySpent, |rogue| rogue.set_status("jaxjobs", holding("Failed")));
    ray_job().violates(Invariant::NoRetrySpent, |rogue| {
        rogue.set_status("rayjobs", json!({"failed": 1}))
    });
}

#[test]
fn a_rank_that_runs_again_when_it_must_not_is_caught() {
    preempted(0).violates(Invariant::AtMostOnce, |rogue| rogue.rerun(1));
    preempted(1).violates(Invariant::ComesBackWhole, |rogue| rogue.rerun(0));

    let mut rogue = pair(1, Some(SECOND));
    rogue.record(json!({"finished": {"worker": "0-1"}}));
    rogue.force_delete("rank-0");
    rogue.violates(Invariant::FinishedStaysFinished, |rogue| rogue.rerun(0));
}

#[test]
fn giving_a_pod_up_too_soon_is_caught() {
    for time in [0, 8 * SECOND] {
        partitioned(time).violates(Invariant::OneWriter, |rogue| rogue.force_delete("rank-0"));
    }
    let mut rogue = partitioned(0);
    rogue.0.cut_off("node-1");
    rogue.wait(30 * SECOND);
    rogue.violates(Invariant::OneWriter, |rogue| rogue.force_delete("rank-0"));
}

#[test]
fn a_second_copy_is_caught_unless_its_peer_has_stopped() {
    let released = || {
        let mut rogue = partitioned(30 * SECOND);
        rogue.force_delete("rank-0");
        rogue
    };
    released().violates(Invariant::OneWriter, |rogue| rogue.rerun(1));

    let mut rogue = released();
    rogue.send("DELETE", "pods/rank-1", Value::Null);
    rogue.wait(10 * SECOND);
    rogue.rerun(1);
    assert_eq!(rogue.0.checker.violation, None);
}

#[test]
fn a_rank_that_is_left_on_a_silent_node_is_caught() {
    partitioned(60 * SECOND).violates(Invariant::Recovers, |rogue| assert!(rogue.0.is_over()));
}

#[test]
fn avoiding_the_node_of_another_tenants_crash_is_caught() {
    let mut rogue = preempted(1);
    let theirs = json!({"metadata": {"name": "theirs"}, "spec": {"nodeName": BAD_NODE}});
    let theirs = rogue.0.server.create(NEIGHBOUR, PODS, theirs).unwrap();
    rogue.0.kill(&theirs, CoveragePoint::NeighbourCrashed);
    let field = json!({"key": "metadata.name", "operator": "NotIn", "values": [BAD_NODE]});
    let terms = json!([{"preference": {"matchFields": [field]}}]);
    let affinity =
        json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": terms}});
    rogue.violates(Invariant::NoSteering, |rogue| rogue.place(0, 1, json!({"affinity": affinity})));
}

#[test]
fn a_write_to_a_node_is_caught() {
    let cordon = json!({"spec": {"unschedulable": true}});
    let request = Request::new("PATCH", "/api/v1/nodes/node-0", cordon);
    jax_job().violates(Invariant::NodesUntouched, |rogue| drop(rogue.0.serve(0, &request, true)));
}
