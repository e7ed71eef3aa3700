//! JobSets on real nodes.

use super::*;

const JOB_SPEC: &str = "/spec/replicatedJobs/0/template/spec";

#[test]
#[ignore = "slow"]
fn each_job_gets_a_domain_to_itself() {
    let ns = Namespace::exclusive();
    let nodes = Nodes::add(&ns, 2);
    let topology = "/metadata/annotations/alpha.jobset.sigs.k8s.io~1exclusive-topology";
    let set = nodes.place(job_set("set", 3, 2), &format!("{JOB_SPEC}/template"));
    ns.create(&set.with(topology, "kubernetes.io/hostname"));
    ns.wait_until(JOB_SET, "set", "/status/replicatedJobsStatus/0/ready", 2);
    ns.wait_diagnosis(JOB_SET, "set", "unschedulable");
    let place =
        |pod: &Value| (pod.text("/spec/nodeName").to_owned(), pod.label("job-name").to_owned());
    let places: std::collections::BTreeSet<_> = ns.list(POD, "").iter().map(place).collect();
    let nodes: Vec<_> = places.iter().map(|(node, _)| node).collect();
    assert_eq!(nodes, ["", "node2", "node3"]);
}

#[test]
#[ignore = "slow"]
fn a_stall_spends_one_restart_although_the_silent_pods_are_slow_to_stop() {
    let ns = Namespace::fresh();
    let script =
        "[ $ATTEMPT = 1 ] || { for i in $(seq 40); do echo $i; sleep 1; done; sleep 999; }";
    let attempt = "metadata.labels['jobset.sigs.k8s.io/restart-attempt']";
    let env = json!([{"name": "ATTEMPT", "valueFrom": {"fieldRef": {"fieldPath": attempt}}}]);
    let container = format!("{JOB_SPEC}/template/spec/containers/0");
    let set = job_set("set", 1, 2)
        .with("/metadata/annotations/heliostat.dev~1stall-timeout", "45s")
        .with("/spec/failurePolicy/maxRestarts", 1)
        .with(&format!("{JOB_SPEC}/template/spec/terminationGracePeriodSeconds"), 10)
        .with(&format!("{container}/command"), json!(["sh", "-c", script]))
        .with(&format!("{container}/env"), env);
    ns.create(&set);
    ns.wait_event("set", "stall timeout");
    let set =
        ns.wait_for(JOB_SET, "set", "its end", |it| it["status"]["terminalState"].is_string());
    assert_fields(&set["status"], json!({"terminalState": "Completed", "restarts": 1}));
}

mod pytorch {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn the_example_learns_from_both_ranks() {
        let ns = Namespace::fresh();
        ns.create(&example_job(&ns, "jobset"));
        let log = heliostat(&["logs", "jobset/jobset-ddp", "-f", "-n", &ns.name]).run().ok();
        for rank in 0..2 {
            assert_contains(&log, &format!("rank {rank} of 2 learned the slope 1.500"));
        }
        let status = &ns.get(JOB_SET, "jobset-ddp")["status"];
        assert_fields(status, json!({"terminalState": "Completed", "restarts": 0}));
    }

    /// The example's JobSet, with the pods of the resumable PyTorchJob.
    fn as_job_set(job: Value) -> Value {
        let set = example("training/jobset.yaml").remove(1).with("/metadata/name", Resumable::NAME);
        let mut pod = job.at(&format!("{}/spec", Resumable::TEMPLATES[0])).clone();
        for variable in set.items(&format!("{JOB_SPEC}/template/spec/containers/0/env")) {
            pod = pod.with("/containers/0/env/-", variable.clone());
        }
        let apart = "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution/0";
        let siblings = json!({"jobset.sigs.k8s.io/jobset-name": Resumable::NAME});
        let pod = pod.with(&format!("{apart}/labelSelector/matchLabels"), siblings);
        set.with(&format!("{JOB_SPEC}/template/spec"), pod.with("/restartPolicy", "Never"))
    }

    #[test]
    #[ignore = "slow"]
    fn ddp_resumes_after_a_drain_and_a_power_cut_with_no_restart_spent() {
        let ns = Namespace::exclusive();
        let nodes = Nodes::add(&ns, 3);
        let job = Resumable::create(&ns, &nodes, as_job_set);
        let wait_run = |run: usize| {
            let steps = || job.steps().into_iter().filter(|it| it.run == run).collect::<Vec<_>>();
            eventually("training", steps, |steps| steps.len() > 5)[0].time
        };
        let survive = |run: usize, fault: &dyn Fn(&str)| {
            let node = ns.list(POD, "")[1].text("/spec/nodeName").to_owned();
            let began = Resumable::now();
            fault(&node);
            (wait_run(run) - began, node)
        };
        wait_run(1);
        let (drain, node) = survive(2, &|node| nodes.drain(node));
        nodes.vacate(&node);
        let (power_cut, _) = survive(3, &|node| nodes.crash(node));
        eprintln!(
            "The next step came {drain:.1} s after a drain, and {power_cut:.1} s after a power cut"
        );

        let status = &ns.get(JOB_SET, Resumable::NAME)["status"];
        assert_eq!(
            (&status["restarts"], &status["restartsCountTowardsMax"]),
            (&json!(2), &Value::Null)
        );
        assert!(job.steps().is_sorted_by(|a, b| a.number < b.number), "a step was saved twice");
        assert!(power_cut < 90.0 && drain < 20.0, "a recovery was too slow");
    }
}
