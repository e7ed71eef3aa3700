use super::*;

#[test]
#[ignore = "slow"]
fn a_ray_job_outlives_the_command_and_a_worker_and_its_cluster_takes_another_job() {
    let ns = Namespace::exclusive();
    let project = Project::example(researcher(&ns));
    gate(&project, "tune.py");
    let words = format!("run --ray --nodes=2 --image={RAY_IMAGE} --name=tune -- python gated.py");
    let run = Background::start(&mut project.heliostat(&words));
    run.wait_line("the best slope is 1.5");
    drop(run);
    let worker = ns.wait_count(POD, WORKERS, 1).remove(0);
    project.heliostat("shell rayjob/tune --rank=1 -- pkill -KILL raylet").run();
    ns.wait_until(POD, worker.name(), "/status/containerStatuses/0/restartCount", 1);

    let dashboard = Background::start(&mut project.heliostat("dashboard rayjob/tune --no-browser"));
    let url = dashboard.wait_line("http://127.0.0.1:");
    let origin = Vec::from_iter(url.split('/').take(3)).join("/");
    assert_contains(&web::get(&format!("{origin}/api/jobs/")).body, "gated.py");

    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys"}});
    ns.create(&secret.with("/stringData/KEY", "it's \"$\""));
    project.write(
        "echo.py",
        format!("{ECHO}import os, line\nprint(os.environ['KEY'], os.environ['A'])"),
    );
    let cluster = ns.list(RAY_CLUSTER, "").remove(0);
    let words = format!(
        "run --cluster={} --cpus=0.1 --secret=keys --env=A=$(KEY) -- echo.py",
        cluster.name()
    );
    let log = project.heliostat(&words).args(ARGUMENTS).run().ok();
    assert_contains(&log, &echoed());
    assert_contains(&log, "it's \"$\" $(KEY)");

    let wait = Background::start(&mut project.heliostat("wait rayjob/tune"));
    project.heliostat("shell rayjob/tune -- touch /tmp/gate").run().ok();
    wait.finish();
    ns.wait_count(POD, RAY_PODS, 0);
}
