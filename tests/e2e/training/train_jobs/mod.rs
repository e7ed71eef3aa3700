//! TrainJobs on real frameworks, with the runtimes that the chart has created.

use super::*;
use crate::support::Release;

/// Runs an example to its end, and returns its log.
fn run_example(file: &str) -> String {
    let ns = Namespace::fresh();
    run(&ns, &example_job(&ns, file))
}

fn run(ns: &Namespace, job: &Value) -> String {
    let job = ns.create(job);
    let log =
        heliostat(&["logs", &format!("trainjob/{}", job.name()), "-f", "-n", &ns.name]).run().ok();
    assert_eq!(ns.get(TRAIN_JOB, job.name()).condition("Complete")["status"], "True");
    log
}

mod mpi_ssh {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn the_launcher_and_the_nodes_sum_their_ranks() {
        let log = run_example("trainjob-mpi");
        (0..3).for_each(|rank| assert_contains(&log, &format!("rank {rank} of 3 has the sum 6")));
    }
}

mod mpi5 {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn open_mpi_5_knows_the_launcher_for_its_own_host() {
        let ns = Namespace::fresh();
        let job = example_job(&ns, "trainjob-mpi").with("/spec/trainer/image", "lab/openmpi:5.0");
        let log = run(&ns, &job.with("/spec/trainer/args/0", "python"));
        assert_contains(&log, "rank 2 of 3 has the sum 6");
    }
}

mod pytorch {
    use super::*;

    #[test]
    #[ignore = "slow"]
    fn the_example_learns_from_both_nodes() {
        let log = run_example("trainjob");
        (0..2).for_each(|rank| {
            assert_contains(&log, &format!("rank {rank} of 2 learned the slope 1.500"))
        });
    }

    #[test]
    #[ignore = "slow"]
    fn a_pod_reports_its_own_jobs_progress_and_no_others() {
        let ns = Namespace::exclusive();
        let mut release = Release::installed();
        release.upgrade("training.statusServer=true");
        ns.create(&torch_runtime());
        ns.create(&train_job("other", 1).with("/spec/suspend", true));
        let command = ["python", "-c", include_str!("report.py")];
        ns.create(&train_job("job", 1).with("/spec/trainer/command", command));
        let log = heliostat(&["logs", "trainjob/job", "-f", "-n", &ns.name]).run().ok();
        for line in
            ["first 200", "other 403", "forged 403", "invalid 422", "large 413", "flood [200, 429]"]
        {
            assert_contains(&log, line);
        }
        let last = json!({"progressPercentage": 100, "lastUpdatedTime": "2026-01-01T00:00:00Z"});
        assert_eq!(*ns.get(TRAIN_JOB, "job").at("/status/trainerStatus"), last);
        assert_eq!(*ns.get(TRAIN_JOB, "other").at("/status/trainerStatus"), Value::Null);
        release.restore();
    }

    #[test]
    #[ignore = "slow"]
    fn a_converted_pytorch_job_learns_the_same() {
        let ns = Namespace::fresh();
        let job = example_job(&ns, "pytorch").to_string();
        let converted = heliostat(&["convert", "--to-trainjob", "-f", "-"]).run_with_input(&job);
        assert_eq!(converted.stderr, "");
        ns.kubectl(&["apply", "-f", "-"]).run_with_input(&converted.ok()).ok();
        let log = heliostat(&["logs", "trainjob/pytorch-ddp", "-f", "-n", &ns.name]).run().ok();
        assert_contains(&log, "rank 2 of 3 learned the slope 2.000");
    }

    mod trainer_sdk {
        use super::*;

        #[test]
        #[ignore = "slow"]
        fn trains_a_function_follows_its_log_and_waits() {
            let ns = Namespace::fresh();
            let account = format!("--serviceaccount={}:default", ns.name);
            ns.kubectl(&["create", "rolebinding", "user", "--clusterrole=edit", &account])
                .run()
                .ok();
            kubectl(&[
                "create",
                "clusterrolebinding",
                &ns.name,
                "--clusterrole=heliostat-runtimes",
                &account,
            ])
            .run()
            .ok();
            // The SDK reads the function's source from its file.
            let script = r#"echo "$0" >/tmp/user.py && python /tmp/user.py"#;
            let command = ["bash", "-c", script, include_str!("trainer_sdk.py")];
            let container =
                json!({"name": "user", "image": "lab/kubeflow:0.5", "command": command});
            let spec = json!({"restartPolicy": "Never", "containers": [container]});
            ns.create(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "user"}, "spec": spec}));
            ns.wait_for(POD, "user", "its end", |it| {
                matches!(it.text("/status/phase"), "Succeeded" | "Failed")
            });
            let log = ns.logs("user", "user");
            let runtimes =
                "runtimes: deepspeed-distributed jax-distributed mlx-distributed torch-distributed";
            for line in [runtimes, "the sum is 30", "Complete node-0 node-1"] {
                assert_contains(&log, line);
            }
        }
    }
}
