mod crashes;
mod hangs;

use std::collections::BTreeSet;

use super::*;

const RANKS: [&str; 3] = ["pytorch-ddp-master-0", "pytorch-ddp-worker-0", "pytorch-ddp-worker-1"];
const ATTEMPT: &str = "/metadata/annotations/heliostat.dev~1attempt";
const ENDLESS: &str = "STEPS=1000000000";

/// The example, with every pod running `script` in bash. `ATTEMPT` is empty in the first attempt.
fn running(ns: &Namespace, script: &str) -> Value {
    let attempt =
        json!({"fieldRef": {"fieldPath": "metadata.annotations['heliostat.dev/attempt']"}});
    ["Master", "Worker"].iter().fold(example_job(ns, "pytorch"), |job, role| {
        let container = format!("/spec/pytorchReplicaSpecs/{role}/template/spec/containers/0");
        job.with(&format!("{container}/command"), json!(["bash", "-c", script]))
            .with(&format!("{container}/env"), json!([{"name": "ATTEMPT", "valueFrom": attempt}]))
    })
}

/// A master and one worker that run `script`, with `faulty.py` in `/code`.
fn faulty(ns: &Namespace, script: &str) -> Value {
    let job = running(ns, script).with("/spec/pytorchReplicaSpecs/Worker/replicas", 1);
    ns.set(CONFIG_MAP, "pytorch-ddp", "/data/faulty.py", include_str!("faulty.py"));
    job
}

#[track_caller]
fn assert_equal_weights(ns: &Namespace, pods: [&str; 3]) {
    let logs = pods.map(|pod| wait_log(ns, pod, "pytorch", "weights: "));
    for rank in 0..3 {
        assert_contains(&logs.concat(), &format!("rank {rank} of 3 learned the slope 2.000"));
    }
    let weights: BTreeSet<_> =
        logs.iter().map(|log| log.lines().find(|it| it.starts_with("weights: "))).collect();
    assert_eq!(weights.len(), 1, "{weights:?}");
}

#[test]
#[ignore = "slow"]
fn three_ranks_end_with_equal_weights() {
    let ns = Namespace::fresh();
    let job = wait_end(&ns, &ns.create(&example_job(&ns, "pytorch")), "Succeeded");
    assert_equal_weights(&ns, RANKS);
    assert_eq!(*job.at("/status/diagnosis"), Value::Null);
    assert_contains(&ns.logs(RANKS[1], "init-pytorch"), "ready: pytorch-ddp-master-0 is up");
}

#[test]
#[ignore = "slow"]
fn all_restart_when_one_is_killed() {
    let ns = Namespace::fresh();
    let script = format!("[ $ATTEMPT ] || export {ENDLESS}; python /code/train.py & wait $!");
    let job = ns.create(&running(&ns, &script).with("/spec/runPolicy/backoffLimit", 1));
    for pod in RANKS {
        wait_log(&ns, pod, "pytorch", "trains");
    }
    // The pod may be gone before the exec has ended.
    ns.kubectl(&["exec", RANKS[2], "--", "bash", "-c", "kill -KILL $(pgrep --parent 1 python)"])
        .run();

    ns.wait_list(POD, "", "a whole new attempt", |pods| {
        let attempts: BTreeSet<_> = pods.iter().map(|pod| pod.text(ATTEMPT)).collect();
        assert!(attempts.len() <= 1, "two attempts overlap");
        pods.len() == 3 && attempts.contains("1")
    });
    wait_end(&ns, &job, "Succeeded");
    assert_equal_weights(&ns, RANKS);
    let restart = ns.wait_event(job.name(), "PyTorchJobRestarting");
    assert!(restart.contains(RANKS[2]) && !restart.contains(RANKS[0]), "{restart}");
}

#[test]
#[ignore = "slow"]
fn torchrun_takes_in_a_worker_that_is_added() {
    let ns = Namespace::fresh();
    let train = format!("[ $WORLD_SIZE = 3 ] || export {ENDLESS}; exec python /code/train.py");
    let conf = json!([{"key": "last_call_timeout", "value": "1"}]);
    let job = running(&ns, &format!("exec torchrun --no-python bash -c '{train}'"))
        .with("/metadata/annotations", ())
        .with("/spec/runPolicy", ())
        .with("/spec/pytorchReplicaSpecs/Master", ())
        .with("/spec/nprocPerNode", "1")
        .with(
            "/spec/elasticPolicy",
            json!({"minReplicas": 2, "maxReplicas": 3, "maxRestarts": 3, "rdzvConf": conf}),
        );
    ns.create(&job);
    wait_log(&ns, "pytorch-ddp-worker-1", "pytorch", "of 2 trains");
    ns.kubectl(&["scale", "pytorchjob", job.name(), "--replicas=3"]).run().ok();
    wait_end(&ns, &job, "Succeeded");
    assert_equal_weights(
        &ns,
        ["pytorch-ddp-worker-0", "pytorch-ddp-worker-1", "pytorch-ddp-worker-2"],
    );
}

#[test]
#[ignore = "slow"]
fn torchrun_trains_alone_where_it_is_told_to_and_the_job_says_so() {
    let ns = Namespace::fresh();
    let torchrun = |flags| {
        format!("exec torchrun {flags} --no-python bash -c 'echo rank $RANK of $WORLD_SIZE'")
    };
    let alone = running(
        &ns,
        &torchrun("--nnodes=1 --node_rank=0 --master_addr=127.0.0.1 --nproc_per_node=1"),
    )
    .with("/spec/pytorchReplicaSpecs/Worker/replicas", 1);
    let standalone = (alone
        .clone()
        .with("/metadata/name", "standalone")
        .with("/spec/pytorchReplicaSpecs/Master", ()))
    .with("/spec/pytorchReplicaSpecs/Worker/template/spec/containers/0/command/2", torchrun(""))
    .with("/spec/elasticPolicy", json!({"standalone": true, "nProcPerNode": 2}));
    let [alone, standalone] = [alone, standalone].map(|job| ns.create(&job));

    let diagnosis = wait_end(&ns, &alone, "Succeeded")["status"]["diagnosis"].take();
    assert_contains(&ns.logs(RANKS[0], "pytorch"), "rank 0 of 1");
    assert_contains(diagnosis.text("/summary"), "each of the 2 pods trains alone");
    assert_contains(diagnosis.text("/fix"), "--nnodes, --node_rank, --master_addr");
    assert_eq!(*wait_end(&ns, &standalone, "Succeeded").at("/status/diagnosis"), Value::Null);
    assert_contains(&ns.logs("standalone-worker-0", "pytorch"), "rank 1 of 2");
}

mod sdk {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn creates_a_job_from_a_function_waits_and_reads_its_logs() {
        let ns = Namespace::fresh();
        let image = example_job(&ns, "pytorch")["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"].take();
        let image = image.text("/containers/0/image");
        let resources = "--resource=pytorchjobs.kubeflow.org,pods,pods/log";
        ns.kubectl(&["create", "role", "user", "--verb=create,get,list", resources]).run().ok();
        let account = format!("--serviceaccount={}:default", ns.name);
        ns.kubectl(&["create", "rolebinding", "user", "--role=user", &account]).run().ok();

        // The SDK reads the function's source, so that has to be in a file.
        let command = [
            "sh",
            "-c",
            r#"echo "$0" >/tmp/user.py && python /tmp/user.py "$1""#,
            include_str!("sdk.py"),
            image,
        ];
        let container =
            json!({"name": "user", "image": "lab/kubeflow-training:1.9", "command": command});
        let spec = json!({"restartPolicy": "Never", "containers": [container]});
        ns.create(
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "user"}, "spec": spec}),
        );
        let pod = ns.wait_for(POD, "user", "it to end", |it| {
            matches!(it.text("/status/phase"), "Succeeded" | "Failed")
        });
        let log = ns.logs("user", "user");
        assert_eq!(pod.text("/status/phase"), "Succeeded", "{log}");
        assert_contains(&log, "from-function-master-0 says: the sum over 2 ranks is 3");
        assert_contains(
            &log,
            "created and succeeded: True True; running, restarting or failed: False",
        );
    }
}
