//! How jobs end and react to edits, with a real kubelet and shell scripts as ranks.

use super::*;
use crate::support::SharedFolder;

const TF_JOB: Kind = Kind("kubeflow.org/v1", "tfjobs");
const WORKER: &str = "/spec/pytorchReplicaSpecs/Worker";

/// One pod of each role, which runs its script.
fn scripted(kind: &str, name: &str, roles: &[(&str, &str)]) -> Value {
    let (field, container) =
        if kind == "TFJob" { ("tf", "tensorflow") } else { ("pytorch", "pytorch") };
    let job = json!({"apiVersion": "kubeflow.org/v1", "kind": kind, "metadata": {"name": name}});
    roles.iter().fold(job, |job, (role, script)| {
        let container =
            json!({"name": container, "image": "lab/busybox:1", "command": ["sh", "-c", script]});
        let pod = json!({"terminationGracePeriodSeconds": 1, "containers": [container]});
        job.with(&format!("/spec/{field}ReplicaSpecs/{role}/template/spec"), pod)
    })
}

fn with_shared_folder(shared: &SharedFolder, job: Value, field: &str, roles: &[&str]) -> Value {
    roles.iter().fold(job, |job, role| {
        shared.mount(job, &format!("/spec/{field}ReplicaSpecs/{role}/template"))
    })
}

#[test]
#[ignore = "slow"]
fn a_job_that_reaches_its_backoff_limit_stops_its_pods_and_keeps_their_logs() {
    let ns = &Namespace::fresh();
    let job = scripted(
        "PyTorchJob",
        "job",
        &[("Master", "echo waits; sleep 9999"), ("Worker", "echo boom; exit 3")],
    );
    wait_end(ns, &ns.create(&job.with("/spec/runPolicy/backoffLimit", 1)), "Failed");
    wait_stopped(ns, "job-master-0");
    wait_stopped(ns, "job-worker-0");
    assert_eq!(ns.logs("job-master-0", "pytorch"), "waits\n");

    let pasted = || paste(ns.get(PYTORCH_JOB, "job").text("/status/diagnosis/fix"));
    eventually("the fix to print the log", pasted, |output| output.stdout == "boom\n");
    let doctor = heliostat(&["doctor", "-n", &ns.name]).run();
    assert_contains(&doctor.stdout, "pod job-worker-0 exited with code 3");
}

#[test]
fn a_worker_that_fails_after_the_master_has_succeeded_fails_the_job() {
    let ns = &Namespace::fresh();
    let shared = SharedFolder::new(ns);
    let until = |file| format!("until [ -e /shared/{file} ]; do sleep 0.1; done");
    let (master, worker) =
        (until("met"), format!("touch /shared/met; {}; exit 1", until("end.open")));
    let job = scripted("PyTorchJob", "job", &[("Master", &master), ("Worker", &worker)]);
    let job = with_shared_folder(
        &shared,
        job.with("/spec/runPolicy/cleanPodPolicy", "All"),
        "pytorch",
        &["Master", "Worker"],
    );
    ns.create(&job);
    ns.wait_until(PYTORCH_JOB, "job", "/status/replicaStatuses/Master/succeeded", 1);
    shared.open("end");

    let diagnosis = wait_end(ns, &job, "Failed")["status"]["diagnosis"].take();
    assert_contains(diagnosis.text("/summary"), "pod job-worker-0 exited with code 1");
    assert_contains(diagnosis.text("/fix"), "Pod job-worker-0 has been deleted");
    assert!(!diagnosis.text("/fix").contains("kubectl"), "{diagnosis}");
}

#[test]
#[ignore = "slow"]
fn an_evaluator_outlasts_the_chief_and_one_that_never_ends_does_not_hold_the_job() {
    let ns = &Namespace::fresh();
    let shared = SharedFolder::new(ns);
    let evaluator = "until [ -e /shared/end.open ]; do sleep 0.1; done; echo final score";
    let job = |name, evaluator| {
        let job = scripted(
            "TFJob",
            name,
            &[("Chief", "true"), ("PS", "sleep 9999"), ("Evaluator", evaluator)],
        );
        with_shared_folder(
            &shared,
            job.with("/spec/runPolicy/cleanPodPolicy", "Running"),
            "tf",
            &["Evaluator"],
        )
    };
    let slow = ns.create(&job("slow", evaluator));
    let timeout = "/metadata/annotations/heliostat.dev~1finish-timeout";
    let endless = ns.create(&job("endless", "sleep 9999").with(timeout, "10s"));

    ns.wait_until(TF_JOB, "slow", "/status/diagnosis/code", "rank-unfinished");
    shared.open("end");
    assert_eq!(*wait_end(ns, &slow, "Succeeded").at("/status/diagnosis"), Value::Null);
    assert_eq!(ns.logs("slow-evaluator-0", "tensorflow"), "final score\n");
    ns.wait_gone(POD, "slow-ps-0");

    wait_end(ns, &endless, "Succeeded");
    ns.wait_gone(POD, "endless-evaluator-0");
    assert_contains(
        ns.get(TF_JOB, "endless").text("/status/diagnosis/summary"),
        "pod endless-evaluator-0",
    );
}

#[test]
#[ignore = "slow"]
fn following_the_fix_heals_a_job() {
    let ns = &Namespace::fresh();
    let container = format!("{WORKER}/template/spec/containers/0");
    let right = scripted(
        "PyTorchJob",
        "job",
        &[("Master", "sleep 9999"), ("Worker", "echo trains; sleep 9999")],
    );
    let crashing = right.clone().with(&format!("{container}/command"), json!(["false"]));
    ns.apply(&crashing.clone().with(&format!("{container}/resources/limits/nvidia.com~1gpu"), 1));
    ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis/code", "unschedulable");
    ns.apply(&crashing);
    ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis/code", "container-failing");
    ns.apply(&right);
    wait_log(ns, "job-worker-0", "pytorch", "trains");
    ns.wait_until(PYTORCH_JOB, "job", "/status/diagnosis", ());
}

#[test]
#[ignore = "slow"]
fn a_sidecar_that_keeps_crashing_does_not_fail_the_job() {
    let ns = &Namespace::fresh();
    let shared = SharedFolder::new(ns);
    let job = scripted(
        "PyTorchJob",
        "job",
        &[("Worker", "until [ -e /shared/end.open ]; do sleep 0.1; done")],
    );
    let sidecar = json!({"name": "shipper", "image": "lab/busybox:1", "restartPolicy": "Always", "command": ["sh", "-c", "sleep 2; exit 1"]});
    let job = job
        .with(&format!("{WORKER}/template/spec/initContainers/-"), sidecar)
        .with("/spec/runPolicy/backoffLimit", 1);
    ns.create(&with_shared_folder(&shared, job.clone(), "pytorch", &["Worker"]));
    ns.wait_until(POD, "job-worker-0", "/status/initContainerStatuses/0/restartCount", 2);
    shared.open("end");
    wait_end(ns, &job, "Succeeded");
}
