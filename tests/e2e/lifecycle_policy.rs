//! Draining, rolling updates and idleness, on one cluster.

use std::time::{Duration, Instant};

use heliostat_tests::*;

use crate::support::{HEAD, RayNamespace, SharedFolder, WORKER, on_cluster, wait_past};

const NAME: &str = "kept";

#[test]
#[ignore = "slow"]
fn tasks_finish_across_a_roll_and_a_scale_down_and_then_the_cluster_suspends_itself() {
    let ns = &Namespace::fresh();
    let shared = &SharedFolder::new(ns);
    let annotations = json!({"heliostat.dev/upgrade-strategy": "RollingUpdate"});
    ns.create(
        &shared
            .mount(shared.mount(ray_cluster(NAME, 1), HEAD), WORKER)
            .with("/metadata/annotations", annotations),
    );

    let roll =
        || ns.set(RAY_CLUSTER, NAME, "/spec/workerGroupSpecs/0/labels", json!({"edition": "2"}));
    survives(ns, shared, "rolled", roll, 35);
    leave_a_long_history_and_a_telemetry_actor(ns);
    let scale_down = || {
        ns.set(RAY_CLUSTER, NAME, "/metadata/annotations/heliostat.dev~1idle-timeout", "5s");
        ns.set(RAY_CLUSTER, NAME, "/spec/workerGroupSpecs/0/replicas", 0)
    };
    survives(ns, shared, "scaled", scale_down, 8);
    ns.wait_until(RAY_CLUSTER, NAME, "/status/state", "suspended");
    ns.wait_event(NAME, "SuspendingIdleCluster");
}

/// Neither may count as activity. The list of all jobs grows past the operator's reply size limit.
fn leave_a_long_history_and_a_telemetry_actor(ns: &Namespace) {
    let padded = json!({"entrypoint": "true", "metadata": {"padding": "x".repeat(900_000)}});
    for _ in 0..5 {
        api::call("POST", &ns.dashboard_path("/api/jobs/"), api::JSON, &padded);
    }
    ns.create(&on_cluster(NAME, "telemetry", "HTTPMode", &detach("TelemetryAgent")));
    ns.wait_success("telemetry");
}

/// An entrypoint that leaves an actor of this class and name on the head.
fn detach(class: &str) -> String {
    let options = format!(
        "name='{class}', namespace='test', lifetime='detached', resources={{'node:__internal_head__': 0.01}}"
    );
    let actor =
        format!("ray.remote(num_cpus=0)(type('{class}', (), {{}})).options({options}).remote()");
    format!("python -c \"import ray; ray.get({actor}.__ray_ready__.remote())\"")
}

/// Checks that a task without retries survives on the only worker while `disturb` removes that
/// worker, and for `seconds` more. A pod's default grace period is 30 s.
fn survives(
    ns: &Namespace,
    shared: &SharedFolder,
    job: &str,
    disturb: impl FnOnce() -> Value,
    seconds: i64,
) {
    ns.create(&on_cluster(NAME, job, "HTTPMode", &format!("python /shared/hold.py {job}")));
    let worker = shared.wait_runs(job, 1).remove(0);
    ns.wait_for(POD, &worker, "it to be ready", |pod| pod.condition("Ready")["status"] == "True");
    disturb();
    ns.wait_until(POD, &worker, "/metadata/deletionGracePeriodSeconds", 300);
    wait_past(&now(), seconds);
    shared.open(job);
    ns.wait_success(job);
    ns.wait_gone(POD, &worker);
}

#[test]
#[ignore = "slow"]
fn the_head_is_replaced_once_its_job_and_actor_have_ended_and_a_suspension_waits_for_no_task() {
    let ns = &Namespace::fresh();
    let shared = &SharedFolder::new(ns);
    let cluster = ray_cluster(NAME, 1)
        .with("/metadata/annotations/heliostat.dev~1upgrade-strategy", "RollingUpdate")
        .with(&format!("{WORKER}/spec/terminationGracePeriodSeconds"), 200);
    ns.create(&shared.mount(shared.mount(cluster, HEAD), WORKER));
    ns.create(&on_cluster(NAME, "before", "K8sJobMode", &SharedFolder::gated("before", 0)));
    let head = shared.wait_runs("before", 1).remove(0);
    ns.create(&on_cluster(NAME, "detach", "HTTPMode", &detach("Ledger")));
    ns.wait_success("detach");
    ns.set(RAY_CLUSTER, NAME, "/spec/headGroupSpec/labels", json!({"edition": "2"}));
    let waits_for = |work| {
        ns.wait_for(RAY_CLUSTER, NAME, work, |it| {
            it.text("/status/diagnosis/summary").ends_with(work)
        })
    };
    waits_for("Ray has a job");
    shared.open("before");
    ns.wait_success("before");
    waits_for("Ray has an actor of class Ledger");
    let kill = "python -c \"import ray; ray.kill(ray.get_actor('Ledger', 'test'))\"";
    api::call("POST", &ns.dashboard_path("/api/jobs/"), api::JSON, &json!({"entrypoint": kill}));
    ns.wait_gone(POD, &head);

    ns.create(&on_cluster(NAME, "after", "HTTPMode", "python /shared/hold.py after"));
    shared.wait_runs("after", 1);
    let began = Instant::now();
    ns.set(RAY_CLUSTER, NAME, "/spec/suspend", true);
    ns.wait_count(POD, RAY_PODS, 0);
    assert!(began.elapsed() < Duration::from_secs(100), "the worker waited out its grace");
}
