use super::*;

#[test]
fn evictions_restart_the_whole_job_and_spend_no_retry() {
    let fleet = &Fleet::new();
    let mut pods = fleet.run_ranks(job("job", 1), &["a", "b"]);
    for _ in 0..3 {
        fleet.evict(&pods[0]);
        fleet.stop_pod(&pods[0], 0);
        assert_contains(fleet.wait_stage("job", "Restarting").text("/message"), "from node a");
        pods.iter().for_each(|pod| fleet.confirm_deletion(pod));
        pods = pods.iter().map(|pod| fleet.wait_replaced(pod)).collect();
        pods.iter().zip(["a", "b"]).for_each(|(pod, node)| fleet.start_pod(pod, node));
        fleet.wait_stage("job", "Running");
    }
    let note = fleet.ns.wait_diagnosis_with(PYTORCH_JOB, "job", "preempted", "job-master-0");
    assert_eq!(note["severity"], "note");
}

#[test]
#[ignore = "slow"]
fn a_finished_rank_outlives_its_pod_and_the_operator_and_a_vanished_one_does_not_run_twice() {
    let fleet = &mut Fleet::new();
    let pods = fleet.run_ranks(job("job", 1), &["a", "b"]);
    let once = fleet.run_ranks(job("once", 0).with("/spec/runPolicy/backoffLimit", 0), &["c"]);
    fleet.ns.end_pod(&pods[1], 0, "");
    fleet.ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Worker/succeeded", 1);
    fleet.operator.stop();
    [&pods[1], &once[0]].into_iter().for_each(|pod| fleet.remove(pod));
    fleet.operator = Operator::start_with(&fleet.operator.account, |command| command);

    assert_contains(fleet.wait_stage("once", "Failed").text("/message"), "was removed before");
    fleet.operator.settle(&fleet.ns, PYTORCH_JOB, "job");
    assert_eq!(uids(&fleet.ns.list(POD, RANKS)), [pods[0].uid()]);
    fleet.ns.end_pod(&pods[0], 0, "");
    assert_eq!(fleet.wait_stage("job", "Succeeded")["message"], "The PyTorchJob has succeeded.");
}

#[test]
#[ignore = "slow"]
fn a_lost_rank_is_replaced_after_its_peer_has_stopped_with_or_without_access_to_nodes() {
    for values in ["singleNamespaceInstall=false", "singleNamespaceInstall=true"] {
        let fleet = &Fleet::with_chart_values(values);
        let pods = fleet.run_ranks(job("job", 1), &["a", "b"]);
        silence("b");
        let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": now()});
        let conditions = json!([unready, {"type": "ContainersReady", "status": "True"}]);
        fleet.ns.set_pod_status(&pods[1], json!({"conditions": conditions}));
        let plan = "pod job-worker-0: given up at 2";
        let finding = fleet.ns.wait_diagnosis_with(PYTORCH_JOB, "job", "node-lost", plan);
        assert_contains(finding.text("/summary"), "node b");

        fleet.ns.wait_diagnosis_with(PYTORCH_JOB, "job", "node-lost", "other ranks have stopped");
        assert_eq!(fleet.ns.get(POD, pods[1].name()).uid(), pods[1].uid());
        fleet.confirm_deletion(&pods[0]);
        fleet.wait_replaced(&pods[1]);
    }
}

#[test]
fn a_job_that_is_wholly_on_a_silent_node_waits_for_a_reason() {
    let fleet = &Fleet::new();
    let ns = &fleet.ns;
    let storage = json!({"requests": {"storage": "1Gi"}});
    ns.create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "data"},
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": storage},
    }));
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let hasty = |name| job(name, 0).with(NODE_LOSS_TIMEOUT, "1s");
    let writer =
        hasty("writer").with("/spec/pytorchReplicaSpecs/Master/template/spec/volumes", volumes);
    let [patient, hasty, writer] = [job("patient", 0), hasty("hasty"), writer]
        .map(|job| fleet.run_ranks(job, &["a"]).remove(0));

    silence("a");
    fleet.wait_replaced(&hasty);
    ns.wait_diagnosis_with(PYTORCH_JOB, "patient", "node-lost", "when the toleration ends");
    ns.wait_diagnosis_with(PYTORCH_JOB, "writer", "node-lost", "data is ReadWriteOnce");

    set_condition("a", "Ready", "True");
    for (job, pod) in [("patient", &patient), ("writer", &writer)] {
        ns.wait_for(PYTORCH_JOB, job, "the node to be back", |it| {
            it.text("/status/diagnosis/code") != "node-lost"
        });
        fleet.assert_untouched(pod);
    }

    api::call("DELETE", &format!("{NODES}/a"), api::JSON, &Value::Null);
    fleet.wait_replaced(&patient);
    fleet.wait_replaced(&writer);
}

#[test]
#[ignore = "slow"]
fn nothing_is_given_up_while_most_nodes_are_silent() {
    let fleet = &Fleet::new();
    let pods = fleet.run_ranks(job("job", 0).with(NODE_LOSS_TIMEOUT, "1s"), &["a"]);
    ["b", "a"].into_iter().for_each(silence);
    fleet.ns.wait_diagnosis_with(PYTORCH_JOB, "job", "node-lost", "most nodes are silent");
    fleet.operator.settle(&fleet.ns, PYTORCH_JOB, "job");
    fleet.assert_untouched(&pods[0]);
    set_condition("b", "Ready", "True");
    fleet.wait_replaced(&pods[0]);
}
