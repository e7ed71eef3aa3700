use super::*;

#[test]
fn run_exits_with_the_result_and_ctrl_c_leaves_the_job_running() {
    let Served { ns, operator: _operator } = &served();
    let project = project(ns);
    let start = |name: &str| {
        let words = format!("run --retries=0 --name={name} -- train.py");
        let run = Background::start_merged(&mut project.heliostat(&words));
        run.wait_line(&format!("created pytorchjob/{name}"));
        run
    };
    for (name, exit_code, code, last) in
        [("good", 0, 0, "pytorchjob/good: Succeeded"), ("bad", 3, 1, "exited with code 3")]
    {
        let run = start(name);
        ns.end_pod(&pod_of(ns, name), exit_code, "");
        assert_contains(&run.finish_with(code).join("\n"), last);
    }
    let run = start("left");
    run.interrupt();
    assert_contains(&run.finish_with(130).join("\n"), "heliostat cancel pytorchjob/left");
    pod_of(ns, "left");
}

#[test]
fn wait_tells_success_from_failure_and_from_not_knowing() {
    let Served { ns, operator: _operator } = &served();
    let project = project(ns);
    let wait = |words: &str| project.heliostat(&format!("wait {words}"));
    for name in ["good", "bad", "slow"] {
        ns.create(&lone_master(name).with("/spec/runPolicy/ttlSecondsAfterFinished", 0));
    }
    ns.create(&ray_cluster("ray", 1));
    let (both, any) = (
        Background::start(&mut wait("pytorchjob/good raycluster/ray")),
        Background::start(&mut wait("pytorchjob/slow pytorchjob/bad")),
    );
    ns.end_pod(&pod_of(ns, "good"), 0, "");
    ns.end_pod(&pod_of(ns, "bad"), 3, "");
    any.finish_with(1);
    ns.run_cluster("ray");
    both.finish();

    ["good", "bad"].iter().for_each(|name| ns.wait_gone(PYTORCH_JOB, name));
    wait("pytorchjob/good").run().assert_ends(0, &["Succeeded"]);
    wait("pytorchjob/bad").run().assert_ends(1, &["Failed", "exited with code 3"]);
    wait("pytorchjob/never").run().assert_ends(2, &["never"]);
    wait("pytorchjob/slow --timeout=1s").run().assert_ends(2, &["no result after 1s"]);
    ns.delete(PYTORCH_JOB, "slow");
    ns.wait_run("slow", "Deleted");
    wait("pytorchjob/slow").run().assert_ends(1, &["Deleted"]);
}

#[test]
fn cancel_ends_every_kind_of_job_and_frees_its_pods() {
    let Served { ns, operator: _operator } = &served();
    let project = project(ns);
    ns.create(&torch_runtime());
    let jobs = [
        sleeping_pytorch_job("torch", 1).with("/spec/runPolicy/backoffLimit", 3),
        sleeping_pytorch_job("queued", 1).with("/spec/runPolicy/suspend", true),
        ray_job("ray", "python a.py", 1).with("/spec/backoffLimit", 3),
        ray_job("held", "python a.py", 1)
            .with("/spec/suspend", true)
            .with("/spec/shutdownAfterJobFinishes", true),
        job_set("set", 1, 2).with("/spec/failurePolicy/maxRestarts", 3),
        train_job("train", 2),
    ];
    jobs.iter().for_each(|job| drop(ns.create(job)));
    ns.wait_count(POD, "", 8);
    for job in &jobs {
        let named = format!("{}/{}", job.text("/kind").to_lowercase(), job.name());
        assert_eq!(
            project.heliostat(&format!("cancel {named}")).run().ok(),
            format!("{named} is cancelled\n")
        );
        project
            .heliostat(&format!("wait {named}"))
            .run()
            .assert_ends(1, &["Cancelled", &format!("{}:user", ns.name)]);
        ns.wait_run(job.name(), "Cancelled");
    }
    ns.wait_count(POD, "", 0);

    ns.create(&lone_master("edited"));
    ns.run_pod(&pod_of(ns, "edited"));
    let annotations = json!({"heliostat.dev/start-deadline": "soon"});
    ns.patch(PYTORCH_JOB, "edited", json!({"metadata": {"annotations": annotations}}));
    project
        .heliostat("wait pytorchjob/edited")
        .run()
        .assert_ends(2, &["until it is corrected", "soon"]);
    project.heliostat("cancel pytorchjob/edited").run().ok();
    ns.wait_count(POD, "", 0);

    project.heliostat("rerun pytorchjob/torch -d --name=again").run().ok();
    ns.end_pod(&pod_of(ns, "again"), 0, "");
    ns.end_pod(&ns.wait_for(POD, "again-worker-0", "it to exist", |_| true), 0, "");
    project.heliostat("wait pytorchjob/again").run().ok();
    assert_contains(
        &project.heliostat("cancel pytorchjob/again").run().ok(),
        "had already ended as Succeeded",
    );
}
