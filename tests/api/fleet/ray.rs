use super::*;

impl Fleet {
    /// Runs a RayJob with its head on node `a` and its worker on `b`. Returns those two pods.
    fn run_ray_job(&self, job: Value) -> [Value; 2] {
        self.ns.create(&job);
        let cluster = cluster_of(&self.ns, job.name());
        let pods = [(HEADS, "a"), (WORKERS, "b")].map(|(selector, node)| {
            let selector = format!("{selector},ray.io/cluster={cluster}");
            let pod = self.ns.wait_count(POD, &selector, 1).remove(0);
            self.start_pod(&pod, node);
            pod
        });
        self.ns.wait_until(RAY_JOB, job.name(), STAGE, "Running");
        pods
    }

    fn cluster_name(&self, job: &str) -> String {
        self.ns.get(RAY_JOB, job).text("/status/rayClusterName").to_owned()
    }

    #[track_caller]
    fn wait_for_next_attempt(&self, job: &str, old_cluster: &str) -> Value {
        self.ns.wait_for(RAY_JOB, job, "a new cluster", |it| {
            !["", old_cluster].contains(&it.text("/status/rayClusterName"))
        })
    }
}

fn retried_job() -> Value {
    ray_job("job", "true", 1).with("/spec/backoffLimit", 1)
}

#[test]
#[ignore = "slow"]
fn a_lost_worker_is_replaced_and_a_lost_head_ends_the_attempt_for_free() {
    let fleet = &Fleet::new();
    let ns = &fleet.ns;
    let [head, worker] = fleet.run_ray_job(retried_job());
    let cluster = fleet.cluster_name("job");
    silence("b");
    let finding = ns.wait_diagnosis_with(RAY_JOB, "job", "node-lost", worker.name());
    assert_eq!(finding["severity"], "warning");
    ns.wait_list(POD, WORKERS, "a new worker", |pods| {
        pods.len() == 1 && pods[0].uid() != worker.uid()
    });
    set_condition("b", "Ready", "True");

    silence("a");
    let finding = ns.wait_diagnosis_with(RAY_JOB, "job", "node-lost", head.name());
    assert_eq!(finding["severity"], "error");
    // The time limit on an unreachable head does not run meanwhile.
    ns.wait_until(RAY_JOB, "job", "/status/jobStatusCheckFailureStartTime", ());
    fleet.assert_untouched(&head);
    api::call("DELETE", &format!("{NODES}/a"), api::JSON, &Value::Null);
    let job = fleet.wait_for_next_attempt("job", &cluster);
    assert_eq!(job.at("/status/failed").as_u64().unwrap_or_default(), 0);
}

#[test]
#[ignore = "slow"]
fn the_next_attempt_waits_for_an_evicted_head_and_a_job_without_retries_names_the_node() {
    let fleet = &Fleet::new();
    let ns = &fleet.ns;
    let [head, _] = fleet.run_ray_job(retried_job());
    let cluster = fleet.cluster_name("job");
    fleet.evict(&head);
    ns.wait_gone(RAY_CLUSTER, &cluster);
    fleet.operator.settle(ns, RAY_JOB, "job");
    assert_eq!(ns.get(RAY_JOB, "job").text(STAGE), "Retrying");
    fleet.remove(&head);
    let job = fleet.wait_for_next_attempt("job", &cluster);
    assert_eq!(job.at("/status/failed").as_u64().unwrap_or_default(), 0);

    let [head, _] = fleet.run_ray_job(ray_job("once", "true", 1));
    fleet.evict(&head);
    let failed = ns.wait_until(RAY_JOB, "once", STAGE, "Failed");
    assert_contains(failed.text("/status/message"), "was evicted from node a");
}

#[test]
#[ignore = "slow"]
fn evictions_of_the_submitter_do_not_end_the_job() {
    let fleet = &Fleet::new();
    let ns = &fleet.ns;
    fleet.run_ray_job(ray_job("job", "true", 1).with("/spec/submitterConfig/backoffLimit", 0));
    let submitter = ns.wait_count(POD, SUBMITTERS, 1).remove(0);
    fleet.start_pod(&submitter, "c");
    fleet.evict(&submitter);
    fleet.stop_pod(&submitter, 143);
    ns.wait_list(POD, SUBMITTERS, "a new submitter", |pods| {
        pods.iter().any(|it| it.uid() != submitter.uid())
    });
    assert_eq!(ns.get(RAY_JOB, "job").text(STAGE), "Running");
}
