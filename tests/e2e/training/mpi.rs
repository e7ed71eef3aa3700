use super::*;

const MPI_JOB: Kind = Kind("kubeflow.org/v1", "mpijobs");
const LAUNCHER: &str = "/spec/mpiReplicaSpecs/Launcher/template/spec/containers/0";
const WORKER: &str = "/spec/mpiReplicaSpecs/Worker/template/spec/containers/0";

/// The example on another image, with no clean-up. `script` follows `mpirun` and its usual flags.
fn running(example: &Value, name: &str, image: &str, script: &str) -> Value {
    let command =
        json!(["sh", "-c", format!("mpirun --allow-run-as-root --bind-to none {script}")]);
    let job = example.clone().with("/metadata/name", name).with("/spec/runPolicy", ());
    let job =
        job.with("/spec/mpiReplicaSpecs/Worker/template/spec/terminationGracePeriodSeconds", 1);
    let job = [LAUNCHER, WORKER]
        .iter()
        .fold(job, |job, container| job.with(&format!("{container}/image"), image));
    job.with(&format!("{LAUNCHER}/command"), command)
}

#[test]
#[ignore = "slow"]
fn the_launcher_starts_a_rank_in_each_worker_and_reaches_no_other_pod() {
    let ns = Namespace::fresh();
    let job = example_job(&ns, "mpi");
    let script = r#"
        /etc/mpi/kubexec.sh mpi-allreduce-worker-1 'echo to stderr >&2; exit 7'; echo "a worker says $?"
        /etc/mpi/kubexec.sh mpi-allreduce-launcher true; echo "another pod says $?"
        exec "$@""#;
    let (command, args) = (format!("{LAUNCHER}/command"), format!("{LAUNCHER}/args"));
    let mpirun = job.at(&command).clone();
    wait_end(
        &ns,
        &ns.create(&job.with(&args, mpirun).with(&command, json!(["sh", "-c", script, "sh"]))),
        "Succeeded",
    );

    let log = ns.logs("mpi-allreduce-launcher", "mpi");
    for rank in 0..2 {
        assert_contains(
            &log,
            &format!("rank {rank} of 2 learned the slope 1.500 on mpi-allreduce-worker-{rank}"),
        );
    }
    for line in ["\nto stderr\n", "a worker says 7", "403", "another pod says 2"] {
        assert_contains(&log, line);
    }
    ns.wait_event("mpi-allreduce", "SuccessfulDeletePod");
}

/// `radix` is the flag that forces a tree launch with two workers. By default Open MPI needs 65.
fn ranks_run_in_the_workers_and_their_faults_are_named(image: &str, radix: &str) {
    let ns = &Namespace::fresh();
    let example = example_job(ns, "mpi");
    let job = |name, script: &str| running(&example, name, image, script);
    let hosts = ns.create(&job(
        "hosts",
        &format!("{radix} 1 sh -c 'echo rank $OMPI_COMM_WORLD_RANK on $(uname -n)'"),
    ));
    let crowded = ns.create(&job("crowded", "-np 4 true"));
    let greedy = job(
        "greedy",
        "sh -c '[ $OMPI_COMM_WORLD_RANK = 0 ] && exec sleep 600; exec tail /dev/zero'",
    );
    let greedy = ns.create(
        &greedy.with(&format!("{WORKER}/resources"), json!({"limits": {"memory": "150Mi"}})),
    );

    wait_end(ns, &hosts, "Succeeded");
    for rank in 0..2 {
        assert_contains(
            &ns.logs("hosts-launcher", "mpi"),
            &format!("rank {rank} on hosts-worker-{rank}\n"),
        );
        wait_stopped(ns, &format!("hosts-worker-{rank}"));
    }
    for (job, code, words) in [
        (crowded, "too-few-slots", ["2 slots", "4 ranks"]),
        (greedy, "out-of-memory", ["pod greedy-worker-1", "150Mi"]),
    ] {
        wait_end(ns, &job, "Failed");
        let diagnosis = ns.get(MPI_JOB, job.name())["status"]["diagnosis"].take();
        assert_eq!(
            diagnosis["code"],
            code,
            "{diagnosis}\n{}",
            ns.logs(&format!("{}-launcher", job.name()), "mpi")
        );
        words.iter().for_each(|words| assert_contains(diagnosis.text("/summary"), words));
    }
}

#[test]
#[ignore = "slow"]
fn open_mpi_4_runs_its_ranks_in_the_workers() {
    ranks_run_in_the_workers_and_their_faults_are_named("lab/openmpi:4.1", "--mca routed_radix");
}

mod mpich {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn runs_its_ranks_in_the_workers() {
        let ns = &Namespace::fresh();
        let command =
            json!(["mpiexec", "-n", "2", "sh", "-c", "echo rank $PMI_RANK on `uname -n`"]);
        let job = running(&example_job(ns, "mpi"), "hosts", "lab/mpich:4", "");
        wait_end(ns, &ns.create(&job.with(&format!("{LAUNCHER}/command"), command)), "Succeeded");
        for rank in 0..2 {
            assert_contains(
                &ns.logs("hosts-launcher", "mpi"),
                &format!("rank {rank} on hosts-worker-{rank}\n"),
            );
        }
    }
}

mod mpi5 {
    #[test]
    #[ignore = "slow"]
    fn open_mpi_5_runs_its_ranks_in_the_workers() {
        super::ranks_run_in_the_workers_and_their_faults_are_named(
            "lab/openmpi:5.0",
            "--prtemca rml_base_radix",
        );
    }
}
