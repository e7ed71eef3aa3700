use super::*;

#[test]
fn a_resumed_job_keeps_its_finished_pods_and_only_its_latest_placement() {
    let Served { ns, .. } = &served();
    let selector = format!("{POD_SPEC}/nodeSelector");
    ns.create(&job_set("set", 1, 2).with("/spec/suspend", true));
    wait_condition(ns, "set", "Suspended");
    let job = ns.wait_for(JOB, "set-workers-0", "suspension", |job| job["spec"]["suspend"] == true);

    ns.set(JOB_SET, "set", &selector, json!({"spot": "yes"}));
    ns.set(JOB_SET, "set", "/spec/suspend", false);
    let pods = wait_pods(ns, "set", 0, 2);
    assert_eq!(pods[1]["spec"]["nodeSelector"], json!({"spot": "yes"}));
    ns.end_pod(&pods[0], 0, "");
    ns.wait_until(JOB, job.name(), "/status/succeeded", 1);

    ns.set(JOB_SET, "set", "/spec/suspend", true);
    ns.wait_gone(POD, pods[1].name());
    ns.set(JOB_SET, "set", &selector, json!({"reserved": "yes"}));
    ns.set(JOB_SET, "set", "/spec/suspend", false);
    let resumed = wait_pods(ns, "set", 0, 2);
    assert_eq!(resumed[0].uid(), pods[0].uid());
    assert_eq!(resumed[1]["spec"]["nodeSelector"], json!({"reserved": "yes"}));

    ns.set(JOB_SET, "set", &format!("{POD_SPEC}/containers/0/image"), "other");
    ns.wait_diagnosis_with(JOB_SET, "set", "edit-not-applied", "replicatedJobs[0].template");
    assert_eq!(ns.get(JOB, job.name()).uid(), job.uid());
}

#[test]
fn the_schema_fills_in_the_defaults_and_refuses_a_change_of_shape() {
    let ns = &Namespace::fresh();
    let set = ns.create(&stages("set", ["a", "b"]));
    let defaults = json!({
        "network": {"enableDNSHostnames": true, "publishNotReadyAddresses": true},
        "successPolicy": {"operator": "All"},
        "startupPolicy": {"startupPolicyOrder": "AnyOrder"},
    });
    assert_fields(&set["spec"], defaults);
    assert_eq!(set.at(&format!("{SPEC}/completionMode")), "Indexed");
    for (field, value, refusal) in [
        ("/spec/replicatedJobs/0/replicas", json!(2), "replicas is immutable"),
        ("/spec/replicatedJobs/1/name", json!("c"), "cannot be added, removed or reordered"),
        ("/spec/failurePolicy/maxRestarts", json!(1), "failurePolicy is immutable"),
        ("/spec/managedBy", json!("example.com/other"), "managedBy is immutable"),
    ] {
        let edited = set.clone().with(field, value);
        let error = api::try_call("PUT", &ns.path(JOB_SET, "set"), api::JSON, &edited).unwrap_err();
        assert_contains(&error.message, refusal);
    }
}

#[test]
fn a_job_that_resumes_where_it_was_can_complete() {
    let Served { ns, .. } = &served();
    ns.create(&job_set("set", 1, 1));
    let first = pod_of(ns, "set-workers-0");
    ns.set(JOB_SET, "set", "/spec/suspend", true);
    ns.wait_gone(POD, first.name());
    ns.set(JOB_SET, "set", "/spec/suspend", false);
    ns.end_pod(&pod_of(ns, "set-workers-0"), 0, "");
    wait_condition(ns, "set", "Completed");
}
