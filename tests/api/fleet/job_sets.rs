use super::*;
use crate::job_sets::{wait_condition, wait_pods};

const JOB_SPEC: &str = "/spec/replicatedJobs/0/template/spec";

impl Fleet {
    /// Runs the two pods of an attempt on the nodes `a` and `b`.
    fn run_pair(&self, set: &str, attempt: u32) -> Vec<Value> {
        let pods = wait_pods(&self.ns, set, attempt, 2);
        pods.iter().zip(["a", "b"]).for_each(|(pod, node)| self.start_pod(pod, node));
        self.ns.wait_until(JOB_SET, set, "/status/replicatedJobsStatus/0/ready", 1);
        pods
    }
}

fn collective(name: &str) -> Value {
    job_set(name, 1, 2).with("/spec/failurePolicy/maxRestarts", 1)
}

#[test]
#[ignore = "slow"]
fn evictions_restart_a_job_set_and_spend_no_restart() {
    let fleet = &Fleet::new();
    fleet.ns.create(&collective("set"));
    for attempt in 0..2 {
        let pods = fleet.run_pair("set", attempt);
        fleet.evict(&pods[0]);
        assert_contains(
            wait_condition(&fleet.ns, "set", "RestartingJobSet").text("/message"),
            "from node a",
        );
        pods.iter().for_each(|pod| fleet.confirm_deletion(pod));
    }
    fleet.run_pair("set", 2);
    let status = &fleet.ns.get(JOB_SET, "set")["status"];
    assert_eq!(
        (&status["restartsCountTowardsMax"], status.text("/diagnosis/code")),
        (&Value::Null, "preempted")
    );
}

#[test]
fn a_pod_that_exits_with_0_when_it_is_evicted_does_not_complete_its_job_set() {
    let fleet = &Fleet::new();
    let policy = format!("{JOB_SPEC}/podReplacementPolicy");
    fleet.ns.create(&job_set("set", 1, 2).with(&policy, "Failed"));
    let pods = fleet.run_pair("set", 0);
    fleet.ns.end_pod(&pods[1], 0, "");
    fleet.evict(&pods[0]);
    fleet.stop_pod(&pods[0], 0);
    fleet.ns.wait_until(JOB, "set-workers-0", "/status/succeeded", 2);
    assert_contains(
        wait_condition(&fleet.ns, "set", "Failed").text("/message"),
        "evicted from node a",
    );
}

#[test]
#[ignore = "slow"]
fn a_lost_pod_is_given_up_after_its_peer_has_stopped() {
    let fleet = &Fleet::new();
    fleet.ns.create(&collective("set"));
    let pods = fleet.run_pair("set", 0);
    silence("b");
    fleet.ns.wait_diagnosis_with(JOB_SET, "set", "node-lost", "other ranks have stopped");
    assert_eq!(fleet.ns.list(POD, "").len(), 2);
    fleet.confirm_deletion(&pods[0]);
    wait_pods(&fleet.ns, "set", 1, 2);
    assert_eq!(fleet.ns.get(JOB_SET, "set")["status"]["restartsCountTowardsMax"], Value::Null);
}

#[test]
#[ignore = "slow"]
fn a_job_that_ignores_disruptions_gets_a_new_pod_for_a_lost_one() {
    let fleet = &Fleet::new();
    let ignore = json!([{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]}]);
    let set = job_set("set", 1, 2).with(&format!("{JOB_SPEC}/podFailurePolicy/rules"), ignore);
    fleet.ns.create(&set.with(NODE_LOSS_TIMEOUT, "1s"));
    let pods = fleet.run_pair("set", 0);
    silence("b");
    fleet.ns.wait_gone(POD, pods[1].name());
    assert_eq!(wait_pods(&fleet.ns, "set", 0, 2)[0].uid(), pods[0].uid());
    assert_eq!(fleet.ns.get(JOB, "set-workers-0")["status"]["failed"], Value::Null);
}

#[test]
fn pods_follow_their_leader_into_its_topology_domain() {
    let fleet = &Fleet::new();
    let rack = json!({"metadata": {"labels": {"example.com/rack": "r1"}}});
    api::call("PATCH", &format!("{NODES}/b"), api::MERGE_PATCH, &rack);
    let topology = "/metadata/annotations/alpha.jobset.sigs.k8s.io~1exclusive-topology";
    fleet.ns.create(&job_set("set", 1, 2).with(topology, "example.com/rack"));
    let is_gated = |pod: &Value| !pod.items("/spec/schedulingGates").is_empty();
    let pods = fleet
        .ns
        .wait_list(POD, "", "a leader", |pods| pods.len() == 2 && !pods.iter().all(is_gated));
    fleet.operator.settle(&fleet.ns, JOB_SET, "set");
    let (followers, leaders): (Vec<_>, Vec<_>) = pods.iter().partition(|pod| is_gated(pod));
    assert!(is_gated(&fleet.ns.get(POD, followers[0].name())));

    fleet.start_pod(leaders[0], "b");
    let follower = fleet.ns.wait_for(POD, followers[0].name(), "its release", |pod| !is_gated(pod));
    assert_eq!(follower["spec"]["nodeSelector"], json!({"example.com/rack": "r1"}));
}

#[test]
fn a_train_job_comes_back_whole_although_its_job_has_retries() {
    let fleet = &Fleet::new();
    let (ns, jobs) = (&fleet.ns, "/spec/template/spec/replicatedJobs");
    let node = torch_runtime().at(&format!("{jobs}/0")).clone();
    let data = node.clone().with("/name", "data").with("/template/metadata", ());
    let node = node.with("/dependsOn", json!([{"name": "data", "status": "Complete"}]));
    ns.create(&torch_runtime().with(jobs, json!([data, node])));
    ns.create(&train_job("job", 2));
    ns.end_pod(&wait_pods(ns, "job", 0, 1)[0], 0, "");
    let pods = wait_pods(ns, "job", 0, 3);
    pods[1..].iter().zip(["a", "b"]).for_each(|(pod, node)| fleet.start_pod(pod, node));
    fleet.evict(&pods[2]);
    pods[1..].iter().for_each(|pod| fleet.confirm_deletion(pod));
    assert!(names(&wait_pods(ns, "job", 1, 2)).iter().all(|it| it.starts_with("job-node")));
    fleet.assert_untouched(&pods[0]);
    ns.wait_diagnosis_with(TRAIN_JOB, "job", "preempted", "from node b");
}
