use super::*;

#[test]
#[ignore = "slow"]
fn ddp_outlives_the_command_and_a_rank() {
    let ns = Namespace::fresh();
    let project = Project::example(researcher(&ns));
    gate(&project, "train.py");
    let run =
        Background::start(&mut project.heliostat("run --nodes=2 --name=ddp -- gated.py --lr 0.2"));
    run.wait_line("[worker-0] at the gate");
    drop(run);
    project.write("line/data.py", "raise SystemExit('edited after the start')");

    let first = ns.list(POD, "");
    project.heliostat("shell pytorchjob/ddp --rank=1 -- pkill -KILL --newest python").run();
    ns.wait_list(POD, "", "two new pods", |pods| {
        pods.len() == 2 && pods.iter().all(|it| !uids(&first).contains(&it.uid()))
    });
    let wait = Background::start(&mut project.heliostat("wait pytorchjob/ddp"));
    let log = Background::start(&mut project.heliostat("logs -f pytorchjob/ddp"));
    for (rank, pod) in ["master-0", "worker-0"].into_iter().enumerate() {
        log.wait_line(&format!("[{pod}] rank {rank} of 2 learned the slope 1.500"));
        project
            .heliostat(&format!("shell pytorchjob/ddp --rank={rank} -- touch /tmp/gate"))
            .run()
            .ok();
    }
    wait.finish();
    assert_eq!(ns.wait_run("ddp", "Succeeded").at("/status/attemptCount"), 2);
}

#[test]
#[ignore = "slow"]
fn torchrun_passes_arguments_on_in_a_pytorch_job_and_in_a_train_job() {
    let ns = Namespace::fresh();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    ns.create(&torch_runtime());
    let project = Project::example(researcher(&ns));
    project.write("line/echo.py", format!("{ECHO}import marvel, torch._dynamo\nmarvel.main()"));
    require_a_wheel(&project);
    for flags in ["--retries=0", "--runtime=torch-distributed --nodes=2"] {
        let words = format!("run {flags} --pip=requirements.txt -- -m line.echo");
        let log = project.heliostat(&words).args(ARGUMENTS).run().ok();
        assert_contains(&log, &echoed());
        assert_contains(&log, "marvellous");
    }
}

#[test]
#[ignore = "slow"]
fn the_page_for_researchers_works_as_written() {
    let ns = Namespace::fresh();
    let project = Project::example(researcher(&ns));
    crate::support::follow_page("docs/researchers.md", project.path(), &project.kubeconfig);
}
