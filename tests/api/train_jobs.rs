//! TrainJobs, down to the pods that Kubernetes' Job controller creates.

use super::*;
use crate::job_sets::wait_pods;

const TRAINER: &str =
    "/spec/template/spec/replicatedJobs/0/template/spec/template/spec/containers/0";

#[track_caller]
fn wait_condition(ns: &Namespace, job: &str, r#type: &str) -> Value {
    ns.wait_for(TRAIN_JOB, job, r#type, |it| it.condition(r#type)["status"] == "True")
}

#[test]
fn a_job_waits_for_its_runtime_keeps_a_copy_and_follows_its_queue() {
    let Served { ns, operator } = &served();
    ns.create(&train_job("job", 2).with("/spec/suspend", true));
    ns.wait_diagnosis_with(TRAIN_JOB, "job", "missing-reference", "torch-distributed does not");
    let runtime = torch_runtime().with("/spec/template/spec/ttlSecondsAfterFinished", 0);
    let image = ns.create(&runtime).at(TRAINER)["image"].clone();
    ns.wait_until(TRAIN_JOB, "job", "/status/jobsStatus/0/suspended", 1);
    ns.set(TRAINING_RUNTIME, "torch-distributed", &format!("{TRAINER}/image"), "later");

    let pod = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "spot"}}}}});
    let template = json!({"spec": {"replicatedJobs": [{"name": "node", "template": pod}]}});
    let patch =
        json!({"manager": "example.com/queue", "trainingRuntimeSpec": {"template": template}});
    ns.patch(TRAIN_JOB, "job", json!({"spec": {"suspend": false, "runtimePatches": [patch]}}));
    let pods = wait_pods(ns, "job", 0, 2);
    assert_eq!(*pods[1].at("/spec/containers/0/image"), image);
    assert_eq!(pods[1]["spec"]["nodeSelector"], json!({"pool": "spot"}));

    pods.iter().for_each(|pod| ns.run_pod(pod));
    ns.wait_until(TRAIN_JOB, "job", "/status/jobsStatus/0/ready", 1);
    let report = heliostat(&["doctor", "trainjob/job", "-n", &ns.name, "-o", "json"]).run().json();
    assert!(!report["findings"].to_string().contains(r#""name":"job""#), "{report}");

    pods.iter().for_each(|pod| ns.end_pod(pod, 0, ""));
    let job = wait_condition(ns, "job", "Complete");
    assert_eq!(job.condition("Complete")["reason"], "AllJobsCompleted");
    assert_eq!(job.condition("Suspended")["reason"], "Resumed");
    assert_fields(
        job.at("/status/jobsStatus/0"),
        json!({"name": "node", "active": 0, "succeeded": 1}),
    );
    ns.wait_gone(JOB_SET, "job");
    operator.settle(ns, TRAIN_JOB, "job");
    assert_eq!(ns.find(JOB_SET, "job"), None);
}

#[test]
fn a_failure_keeps_its_cause_and_a_deadline_removes_the_job_set() {
    let Served { ns, .. } = &served();
    let spec = "/spec/template/spec/replicatedJobs/0/template/spec";
    let runtime = torch_runtime().with(&format!("{spec}/backoffLimit"), 0);
    ns.create(&runtime.with(&format!("{spec}/template/spec/restartPolicy"), "Never"));
    ns.create(&train_job("crashes", 1));
    ns.create(&train_job("late", 1).with("/spec/activeDeadlineSeconds", 3));

    ns.end_pod(
        &wait_pods(ns, "crashes", 0, 1)[0],
        1,
        "ModuleNotFoundError: No module named 'einops'",
    );
    let job = wait_condition(ns, "crashes", "Failed");
    assert_eq!(job.at("/status/diagnosis/code"), "missing-module");
    let report = heliostat(&["doctor", "trainjob/crashes", "-n", &ns.name]).run();
    assert_contains(&report.stdout, "error[missing-module]");
    assert!(!report.stdout.contains("missing-reference"), "{}", report.stdout);
    assert_contains(
        &heliostat(&["status", "trainjob/crashes", "-n", &ns.name]).run().stdout,
        "crashes-node-0-0-",
    );

    assert_eq!(
        wait_condition(ns, "late", "Failed").condition("Failed")["reason"],
        "DeadlineExceeded"
    );
    ns.wait_gone(JOB_SET, "late");
    ns.wait_diagnosis_with(TRAIN_JOB, "late", "job-failed", "deadline");
}

#[test]
fn check_finds_the_runtime_on_the_server() {
    let ns = &Namespace::fresh();
    let check = |job: Value| {
        heliostat(&["check", "--server", "-n", &ns.name, "-f", "-"])
            .run_with_input(&job.to_string())
            .stdout
    };
    assert_contains(&check(train_job("job", 1)), "missing-reference");
    ns.create(&torch_runtime());
    let reserved = train_job("job", 1).with("/spec/trainer/env", json!([{"name": "PET_NNODES"}]));
    assert_contains(&check(reserved), "PET_NNODES, which the runtime sets");
}
