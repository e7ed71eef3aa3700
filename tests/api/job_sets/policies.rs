use super::*;

#[test]
fn jobs_start_when_their_dependencies_are_met_and_the_targets_decide_the_success() {
    let Served { ns, operator } = &served();
    let after = |name: &str, status: &str| json!([{"name": name, "status": status}]);
    let set = stages("set", ["data", "server", "client"])
        .with(&format!("{SPEC}/ttlSecondsAfterFinished"), 0)
        .with("/spec/replicatedJobs/1/dependsOn", after("data", "Complete"))
        .with("/spec/replicatedJobs/2/dependsOn", after("server", "Ready"))
        .with(
            "/spec/successPolicy",
            json!({"operator": "All", "targetReplicatedJobs": ["client"]}),
        );
    ns.create(&set);
    let data = pod_of(ns, "set-data-0");
    ns.run_pod(&data);
    ns.wait_until(JOB_SET, "set", "/status/replicatedJobsStatus/0/ready", 1);
    assert_eq!(names(&ns.list(JOB, "")), ["set-data-0"]);

    ns.end_pod(&data, 0, "");
    let server = pod_of(ns, "set-server-0");
    operator.settle(ns, JOB_SET, "set");
    assert_eq!(names(&ns.list(JOB, "")), ["set-data-0", "set-server-0"]);
    ns.run_pod(&server);
    ns.end_pod(&pod_of(ns, "set-client-0"), 0, "");
    assert_eq!(wait_condition(ns, "set", "Completed")["reason"], "AllJobsCompleted");
    ns.wait_list(JOB, "", "only the client", |jobs| names(jobs) == ["set-client-0"]);

    ns.set(JOB_SET, "set", "/spec/ttlSecondsAfterFinished", 0);
    ns.wait_gone(JOB_SET, "set");
}

#[test]
fn a_failed_job_restarts_all_jobs_until_the_restarts_are_used_up() {
    let Served { ns, .. } = &served();
    let rules =
        json!([{"action": "RestartJobSetAndIgnoreMaxRestarts", "targetReplicatedJobs": ["flaky"]}]);
    let policy = json!({"maxRestarts": 1, "restartStrategy": "BlockingRecreate", "rules": rules});
    ns.create(&stages("set", ["flaky", "main"]).with("/spec/failurePolicy", policy));
    for (attempt, culprit) in [(0, 0), (1, 1), (2, 1)] {
        ns.end_pod(&wait_pods(ns, "set", attempt, 2)[culprit], 1, "ValueError: no data");
    }
    let failed = wait_condition(ns, "set", "Failed");
    assert_eq!(failed["reason"], "ReachedMaxRestarts");
    assert_contains(failed.text("/message"), "(first failed job: set-main-0)");
    let status = &ns.get(JOB_SET, "set")["status"];
    assert_fields(
        status,
        json!({"restarts": 2, "restartsCountTowardsMax": 1, "terminalState": "Failed"}),
    );
    assert_contains(status.text("/diagnosis/summary"), "pod set-main-0-0-");
    assert_contains(status.text("/diagnosis/summary"), "ValueError");
    ns.wait_event("set", "RestartJobSetAndIgnoreMaxRestartsFailurePolicyAction");
    ns.wait_list(POD, "", "only the failed pod", |pods| {
        pods.len() == 1 && pods[0].name().starts_with("set-main")
    });

    let report = heliostat(&["doctor", "jobset/set", "-n", &ns.name]).run();
    assert_eq!(report.code, Some(1));
    assert_contains(&report.stdout, "ValueError: no data");
}
