use super::*;

const RECONCILES: &str = "controller_runtime_reconcile_total";
const AVOIDED: &str = "/spec/affinity/nodeAffinity/preferredDuringSchedulingIgnoredDuringExecution/0/preference/matchFields/0/values/0";

#[test]
#[ignore = "slow"]
fn a_faulty_node_is_avoided_by_the_jobs_that_met_it_and_never_edited() {
    let fleet = &Fleet::new();
    let ns = &fleet.ns;
    let [first, _, elsewhere] = [("first", "a"), ("second", "a"), ("elsewhere", "b")]
        .map(|(name, node)| fleet.run_ranks(job(name, 0), &[node]).remove(0));
    let before = fleet.operator.metric(RECONCILES);
    (0..50).for_each(|_| set_condition("a", "Ready", "True"));
    set_condition("a", "GpuUnhealthy", "True");
    for job in ["first", "second"] {
        ns.wait_diagnosis_with(PYTORCH_JOB, job, "node-suspect", "a reported GpuUnhealthy=True");
    }
    assert!(fleet.operator.metric(RECONCILES) - before < 15.0, "heartbeats woke the jobs");
    let report = heliostat(&["doctor", "-A"]).run().stdout;
    assert_contains(&report, "warning[node-suspect]: 2 workloads suspect node a\n  --> Node a\n");

    for (pod, avoided) in [(first, "a"), (elsewhere, "")] {
        fleet.evict(&pod);
        fleet.confirm_deletion(&pod);
        assert_eq!(fleet.wait_replaced(&pod).text(AVOIDED), avoided);
    }
    let writes = fleet.operator.account.writes();
    assert!(!writes.iter().any(|write| write.resource.starts_with("nodes")), "{writes:?}");
}

/// A node as a cloud provider labels it.
fn cloud_node(index: usize) -> Value {
    let name = format!("ip-10-0-{}-{}.eu-west-1.compute.internal", index / 250, index % 250);
    let shared = (0..45).map(|label| {
        (format!("cloud.example.com/label-{label}"), json!(format!("pool-{}", index % 7)))
    });
    let own = ["kubernetes.io/hostname", "cloud.example.com/instance"]
        .map(|key| (key.to_owned(), json!(name)));
    let allocatable = json!({"cpu": "96", "memory": format!("{}Ki", 1_000_000_000 + index % 50), "pods": "110", "nvidia.com/gpu": "8"});
    json!({
        "metadata": {"name": name, "labels": shared.chain(own).collect::<Value>()},
        "status": {"allocatable": allocatable},
    })
}

#[test]
#[ignore = "slow"]
fn five_thousand_nodes_cost_under_10_mib_and_all_count_for_fit() {
    const MEMORY: &str = "process_resident_memory_bytes";
    let fleet = &Fleet::new();
    let gpus = "/spec/pytorchReplicaSpecs/Master/template/spec/containers/0/resources";
    let diagnose = |name: &str, count: usize| {
        fleet.ns.create(&job(name, 0).with(gpus, json!({"limits": {"nvidia.com/gpu": 9}})));
        let pod = fleet.ns.wait_count(POD, &format!("{RANKS}={name}"), 1).remove(0);
        let verdict = json!({"type": "PodScheduled", "status": "False", "message": "no node"});
        fleet.ns.set_pod_status(&pod, json!({"conditions": [verdict]}));
        let summary = format!("of {count} nodes");
        let finding = fleet.ns.wait_diagnosis_with(PYTORCH_JOB, name, "unschedulable", &summary);
        assert_eq!(finding["severity"], "error");
        fleet.ns.delete(PYTORCH_JOB, name);
    };
    diagnose("among-few", 3);
    let before = fleet.operator.metric(MEMORY);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let nodes = (3 + thread..5000).step_by(4).map(cloud_node);
            scope.spawn(|| nodes.for_each(|node| drop(api::call("POST", NODES, api::JSON, &node))));
        }
    });
    diagnose("among-many", 5000);
    let mebibytes = (fleet.operator.metric(MEMORY) - before) / f64::from(1 << 20);
    println!("5,000 nodes cost {mebibytes:.1} MiB");
    assert!(mebibytes < 10.0, "{mebibytes:.1} MiB");
}
