//! Training jobs on nodes that crash, are cut off, are drained or are wanted by another pod.

mod pytorch;

use super::*;
use crate::support::SharedFolder;

/// The job neither has ended nor has counted a restart against `backoffLimit`.
#[track_caller]
fn assert_no_retry_spent(job: &Value) {
    for end in ["Succeeded", "Failed"] {
        assert_ne!(job.condition(end)["status"], "True", "{}", job["status"]);
    }
    let history = job.text("/metadata/annotations/heliostat.dev~1history");
    let history: Value = serde_json::from_str(history).unwrap_or_default();
    assert_eq!(history["restarts"].as_u64().unwrap_or_default(), 0, "{history}");
}

#[track_caller]
fn node_of(ns: &Namespace, pod: &str) -> String {
    ns.get(POD, pod).text("/spec/nodeName").to_owned()
}

#[test]
#[ignore = "slow"]
fn a_drained_rank_that_exits_with_0_has_not_finished() {
    let ns = Namespace::exclusive();
    let (nodes, shared) = (Nodes::add(&ns, 1), SharedFolder::new(&ns));
    let script = "trap 'exit 0' TERM; echo $HOSTNAME >>/shared/job.runs; \
                  until [ -e /shared/job.open ]; do sleep 0.2; done";
    let [master, worker] = Resumable::TEMPLATES;
    let job = [master, worker].iter().fold(sleeping_pytorch_job("drained", 1), |job, template| {
        (shared.mount(job, template))
            .with(&format!("{template}/spec/containers/0/image"), "lab/busybox:1")
            .with(&format!("{template}/spec/containers/0/command"), json!(["sh", "-c", script]))
    });
    let job = ns.create(&nodes.place(job, master).with("/spec/runPolicy/backoffLimit", 1));
    shared.wait_runs("job", 2);

    // With a limit of 1, the second drain would fail a job that paid for the first.
    for runs in [4, 6] {
        nodes.drain("node2");
        nodes.vacate("node2");
        let look = || {
            assert_no_retry_spent(&ns.get(PYTORCH_JOB, "drained"));
            shared.runs("job").len()
        };
        eventually("both ranks to run again", look, |&seen| seen == runs);
    }
    ns.wait_diagnosis_with(PYTORCH_JOB, "drained", "preempted", "evicted from node node2");

    shared.open("job");
    wait_end(&ns, &job, "Succeeded");
    assert_eq!(shared.runs("job").len(), 6);
}
