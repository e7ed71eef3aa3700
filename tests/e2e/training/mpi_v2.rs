//! MPIJob `v2beta1` on each MPI, over real SSH.

use super::*;
use crate::support::Release;

const LAUNCHER: &str = "/spec/mpiReplicaSpecs/Launcher/template/spec/containers/0";
const WORKER: &str = "/spec/mpiReplicaSpecs/Worker/template/spec/containers/0";

/// Runs `test` while the cluster serves this version.
fn served(test: impl FnOnce(&Namespace)) {
    let ns = &Namespace::exclusive();
    let mut release = Release::installed();
    let crd = Crd::mpi_job_v2(ns);
    release.upgrade("training.mpiJobVersion=v2beta1");
    test(ns);
    drop(crd);
    release.restore();
}

fn example_on(name: &str, image: &str, command: &[&str]) -> Value {
    let job = example("training/mpi-v2beta1.yaml").remove(0).with("/metadata/name", name);
    let job = job.with(&format!("{LAUNCHER}/command"), command);
    [LAUNCHER, WORKER].iter().fold(job, |job, it| job.with(&format!("{it}/image"), image))
}

/// Runs the job with the launcher as a third host too.
#[track_caller]
fn sums_over_its_hosts(ns: &Namespace, job: Value) {
    let with_launcher =
        job.clone().with("/metadata/name", "third").with("/spec/runLauncherAsWorker", true);
    for (job, ranks) in [(job, 4), (with_launcher, 6)] {
        let log = log_of(ns, &wait_end(ns, &ns.create(&job), "Succeeded"));
        let (last, sum) = (ranks - 1, ranks * (ranks + 1) / 2);
        assert_contains(
            &log,
            &format!("rank {last} of {ranks} has the sum {sum} on {}-worker-1", job.name()),
        );
    }
}

fn log_of(ns: &Namespace, job: &Value) -> String {
    heliostat(&["logs", &format!("mpijob/{}", job.name()), "-n", &ns.name]).run().ok()
}

mod mpi_ssh {
    use super::*;

    const IMAGE: &str = "lab/openmpi-ssh:4.1";
    const MPIRUN: [&str; 5] =
        ["mpirun", "--allow-run-as-root", "--bind-to", "none", "/usr/bin/python3"];

    #[test]
    #[ignore = "slow"]
    fn open_mpi_4_sums_comes_back_from_a_drain_and_has_its_faults_named() {
        served(|ns| {
            sums_over_its_hosts(ns, example_on("sum", IMAGE, &MPIRUN));

            let crowded = example_on(
                "crowded",
                IMAGE,
                &["mpirun", "--allow-run-as-root", "-np", "5", "true"],
            );
            let crowded = crowded
                .with("/spec/runPolicy/backoffLimit", 0)
                .with("/spec/launcherCreationPolicy", "WaitForWorkersReady");
            let crowded = wait_end(ns, &ns.create(&crowded), "Failed");
            assert_eq!(crowded.at("/status/diagnosis/code"), "too-few-slots");

            // The launcher exits with 0 when it is evicted.
            let script = r#"trap 'exit 0' TERM; echo "attempt $ATTEMPT."; [ "$ATTEMPT" ] || { sleep 600 & wait; }; exec "$@""#;
            let command = [&["sh", "-c", script, "sh"], &MPIRUN[..]].concat();
            let attempt =
                json!({"fieldRef": {"fieldPath": "metadata.annotations['heliostat.dev/attempt']"}});
            let job = example_on("drained", IMAGE, &command)
                .with("/spec/launcherCreationPolicy", "WaitForWorkersReady")
                .with(
                    &format!("{LAUNCHER}/env"),
                    json!([{"name": "ATTEMPT", "valueFrom": attempt}]),
                );
            let job = ns.create(&job);
            let first = ns.wait_count(POD, "job-name=drained-launcher", 1).remove(0);
            wait_log(ns, first.name(), "mpi", "attempt .");
            let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": first.name()}});
            api::call("POST", &(ns.path(POD, first.name()) + "/eviction"), api::JSON, &eviction);
            let job = wait_end(ns, &job, "Succeeded");
            assert_contains(&log_of(ns, &job), "rank 3 of 4 has the sum 10");
            assert_contains(
                job.text("/metadata/annotations/heliostat.dev~1history"),
                r#""restarts":0"#,
            );
        });
    }
}

mod mpi5 {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn open_mpi_5_sums_without_root() {
        let job = example_on("sum", "lab/openmpi:5.0", &["mpirun", "--bind-to", "none", "python"])
            .with("/spec/sshAuthMountPath", "/home/mpiuser/.ssh")
            .with(
                &format!("{WORKER}/command"),
                ["/usr/sbin/sshd", "-De", "-f", "/home/mpiuser/.sshd_config"],
            );
        let as_user =
            |job: Value, it: &&str| job.with(&format!("{it}/securityContext/runAsUser"), 1000);
        served(|ns| sums_over_its_hosts(ns, [LAUNCHER, WORKER].iter().fold(job, as_user)));
    }
}

mod mpich {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn sums() {
        let job = example_on("sum", "lab/mpich:4", &["mpirun", "python"]);
        served(|ns| sums_over_its_hosts(ns, job.with("/spec/mpiImplementation", "MPICH")));
    }
}

mod intel_mpi {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn sums() {
        let activate = r#"export CONDA_PREFIX=/opt/venv; for it in /opt/venv/etc/conda/activate.d/*.sh; do . "$it"; done; exec "$@""#;
        let job = example_on(
            "sum",
            "lab/intel-mpi:2021",
            &["bash", "-c", activate, "bash", "mpirun", "python"],
        );
        served(|ns| sums_over_its_hosts(ns, job.with("/spec/mpiImplementation", "Intel")));
    }
}
