//! What is left of a job that failed, once the job and its pods are gone.

mod browser;
mod bucket;

use heliostat_tests::*;

/// Rank 1 raises after some output. Rank 0 would print for ever.
const TRAIN: &str = r#"
import itertools, os, time
def load_batch(step):
    if step == 3 and os.environ["RANK"] == "1":
        raise ValueError("<b>shard 7</b> is corrupt")
for step in itertools.count():
    load_batch(step)
    print("step", step)
    time.sleep(1)
"#;

/// It has no retry, and the operator deletes its pods as soon as it fails.
fn training_job(name: &str, script: &str) -> Value {
    let mut job = sleeping_pytorch_job(name, 1).with("/spec/runPolicy/cleanPodPolicy", "All");
    for role in job["spec"]["pytorchReplicaSpecs"].as_object_mut().unwrap().values_mut() {
        role["restartPolicy"] = json!("Never");
        role["template"]["spec"]["terminationGracePeriodSeconds"] = json!(1);
        role["template"]["spec"]["containers"][0]["command"] = json!(["python", "-c", script]);
    }
    job
}

#[test]
fn the_traceback_outlives_a_job_that_is_deleted_as_it_fails() {
    let ns = Namespace::fresh();
    ns.create(&training_job("train", TRAIN).with("/spec/runPolicy/ttlSecondsAfterFinished", 0));
    ns.wait_run("train", "Failed");
    ns.wait_gone(PYTORCH_JOB, "train");
    ns.wait_count(POD, "", 0);

    let log = ns.heliostat(&["logs", "pytorchjob/train"]).run().ok();
    assert!(log.starts_with("[worker-0] step 0\n"), "{log}");
    assert_contains(&log, "[worker-0] ValueError: <b>shard 7</b> is corrupt\n[master-0] step 0\n");
    let doctor = ns.heliostat(&["doctor", "pytorchjob/train"]).run();
    for part in [
        "error[container-failing]",
        "pod train-worker-0",
        "in load_batch",
        "log: ValueError: <b>shard 7",
    ] {
        assert_contains(&doctor.stdout, part);
    }
}
