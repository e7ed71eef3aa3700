//! One rank fails, and the others fail of that.

use super::*;

const WORKER: &str = "/spec/pytorchReplicaSpecs/Worker";
const RESTART_SCOPE: &str = "/metadata/annotations/heliostat.dev~1restart-scope";

/// Runs `faulty.py` on two ranks without retries, and checks the failed job's diagnosis.
#[track_caller]
fn fails(command: &str, edit: impl FnOnce(Value) -> Value, code: &str, text: &str) {
    let ns = Namespace::fresh();
    let job = ns.create(&edit(faulty(&ns, command).with("/spec/runPolicy/backoffLimit", 0)));
    let diagnosis = wait_end(&ns, &job, "Failed")["status"]["diagnosis"].take();
    assert_eq!(diagnosis["code"], code, "{diagnosis}");
    assert_contains(diagnosis.text("/summary"), text);
}

macro_rules! faults {
    ($($name:ident: $command:expr => $code:expr, $text:expr;)*) => {$(
        #[test]
        #[ignore = "slow"]
        fn $name() {
            fails($command, |job| job, $code, $text);
        }
    )*};
}

faults! {
    a_missing_module: "python /code/faulty.py module"
        => "missing-module", "worker-0 lacks the Python module no_such_module";
    a_failed_allocation: "python /code/faulty.py allocation"
        => "out-of-memory", "worker-0 could not allocate memory, with a memory limit of 2Gi";
    a_rank_killed_under_torchrun: "torchrun --nproc-per-node=1 /code/faulty.py kill"
        => "out-of-memory", "worker-0 had a process killed";
    a_full_dev_shm: "python /code/faulty.py shm"
        => "shared-memory-full", "worker-0 ran out of shared memory";
    a_rank_that_does_not_arrive: "python /code/faulty.py late"
        => "collective-failed", "timed out in a collective operation; pod pytorch-ddp-worker-0 did not arrive";
    a_rank_that_misses_a_monitored_barrier: "python /code/faulty.py late-for-barrier"
        => "collective-failed", "; rank 1 did not arrive";
    tensors_of_different_sizes: "python /code/faulty.py mismatch"
        => "collective-failed", "disagrees with another rank";
    an_interface_that_does_not_exist: "python /code/faulty.py interface"
        => "wrong-interface", "worker-0 has no usable network interface";
    a_world_size_in_the_code: "python /code/faulty.py world-size"
        => "rendezvous-failed", "waited for 3 ranks to join, and only 2 did";
}

#[test]
#[ignore = "slow"]
fn a_full_disk() {
    let pod = format!("{WORKER}/template/spec");
    let with_small_disk = |job: Value| {
        let volume = json!({"name": "small", "emptyDir": {"medium": "Memory", "sizeLimit": "1Mi"}});
        let [volumes, mounts] =
            ["volumes", "containers/0/volumeMounts"].map(|it| format!("{pod}/{it}"));
        let mount = json!({"name": "small", "mountPath": "/small"});
        let (code_volume, code_mount) = (job.at(&volumes)[0].clone(), job.at(&mounts)[0].clone());
        job.with(&volumes, json!([code_volume, volume])).with(&mounts, json!([code_mount, mount]))
    };
    fails("python /code/faulty.py disk", with_small_disk, "disk-full", "worker-0 ran out of disk");
}

#[test]
#[ignore = "slow"]
fn an_exception_under_torchrun_stays_the_cause_while_the_kubelet_restarts_its_victims() {
    let ns = Namespace::fresh();
    // The rank raises only once. After that, each rank that restarts finds its peer in another run.
    let script = "fault=none; mkdir /dev/shm/raised && fault=exception; \
                  torchrun --nproc-per-node=2 /code/faulty.py $fault";
    let job = faulty(&ns, script).with(RESTART_SCOPE, ()).with("/spec/runPolicy", ());
    let job = ns.create(&job.with("/metadata/annotations/heliostat.dev~1logs-in-status", "true"));
    let cause = "rank 3 in container pytorch of pod pytorch-ddp-worker-0 exited with code 1";
    let diagnosis = ns.wait_diagnosis_with(PYTORCH_JOB, job.name(), "container-failing", cause);
    assert!(diagnosis.text("/summary").ends_with("ValueError: the loss is nan"), "{diagnosis}");

    let is_training = || ns.logs(RANKS[0], "pytorch").contains("step 8");
    ns.wait_for(PYTORCH_JOB, job.name(), "the cause to clear", |job| {
        let summary = job.text("/status/diagnosis/summary");
        assert!(summary.contains(cause) || (summary.is_empty() && is_training()), "{summary:?}");
        summary.is_empty()
    });
    let events = ns.events(job.name());
    let blames = events.iter().filter(|event| event.contains("ContainerFailing"));
    assert!(
        blames.clone().count() > 0 && blames.clone().all(|it| it.contains(cause)),
        "{events:#?}"
    );
    assert!(ns.get(POD, RANKS[0]).at("/status/containerStatuses/0/restartCount") != 0);
}

/// There is no GPU here, so the rank only prints the error.
#[test]
#[ignore = "slow"]
fn a_gpu_fault_makes_its_node_suspect_and_a_bug_in_a_kernel_does_not() {
    let ns = Namespace::fresh();
    let example = faulty(&ns, "sleep 3600").with("/spec/runPolicy/backoffLimit", 0);
    for (name, error, code) in [
        ("ecc", "uncorrectable ECC error encountered", "hardware-fault"),
        ("bug", "an illegal memory access was encountered", "container-failing"),
    ] {
        let script = format!("echo 'RuntimeError: CUDA error: {error}'; exit 1");
        let command = format!("{WORKER}/template/spec/containers/0/command/2");
        let job = ns.create(&example.clone().with("/metadata/name", name).with(&command, script));
        let job = wait_end(&ns, &job, "Failed");
        assert_eq!(job.text("/status/diagnosis/code"), code);
        let record = job.text("/metadata/annotations/heliostat.dev~1disruptions");
        assert_eq!(record.contains("hardware"), name == "ecc", "{record}");
    }
}

#[test]
#[ignore = "slow"]
fn a_rendezvous_that_cannot_complete_is_reported_long_before_it_times_out() {
    let ns = Namespace::fresh();
    let example = faulty(&ns, "");
    let job = |name: &str, scripts: [&str; 2]| {
        let roles = ["Master", "Worker"].into_iter().zip(scripts);
        roles.fold(example.clone().with("/metadata/name", name), |job, (role, script)| {
            job.with(
                &format!("/spec/pytorchReplicaSpecs/{role}/template/spec/containers/0/command/2"),
                script,
            )
        })
    };
    let spawn =
        |count| format!("python -c 'import time; time.sleep(3600)' --nproc_per_node={count}");
    ns.create(&job("nodes", ["torchrun --nnodes=3 /code/faulty.py none"; 2]));
    ns.create(&job("early", ["python /code/faulty.py early-exit"; 2]));
    ns.create(
        &job("no-launcher", ["python /code/faulty.py none"; 2]).with("/spec/nprocPerNode", "2"),
    );
    ns.create(&job("uneven", [&spawn(1), &spawn(2)]));
    ns.create(&job("even", [&spawn(2), &spawn(2)]));
    for (name, text) in [
        ("nodes", "torchrun expects 3 pods, because of --nnodes, but the job has 2"),
        ("early", "pod early-worker-0 exited with code 0 right after its start"),
        ("no-launcher", "WORLD_SIZE counts 2 processes in each pod"),
        ("uneven", "nproc_per_node is 1 for Master, but 2 for Worker"),
    ] {
        let has_it = |job: &Value| job.text("/status/diagnosis/summary").contains(text);
        let job = ns.wait_for(PYTORCH_JOB, name, text, has_it);
        assert_eq!(job.text("/status/diagnosis/code"), "rendezvous-failed");
    }
    assert_eq!(*ns.get(PYTORCH_JOB, "even").at("/status/diagnosis"), Value::Null);
    let stacks = heliostat(&["stacks", "pytorchjob/no-launcher", "-n", &ns.name]).run().ok();
    assert!(
        stacks.starts_with("ranks 0 and 1 wait in `init_process_group`; the program may"),
        "{stacks}"
    );
}
