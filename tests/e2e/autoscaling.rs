//! Ray's own autoscaler, with the rights that the operator gives it.

use heliostat_tests::*;

use crate::support::{HEAD, JOB_HEAD, RayNamespace, SharedFolder, WORKER, on_cluster};

/// Demand scales a group up from zero, a rolling update runs meanwhile, and then only the idle
/// worker is removed.
pub fn grows_and_shrinks(ns: &Namespace, cluster: Value, version: &str) {
    let shared = SharedFolder::new(ns);
    let env = json!([{"name": "AUTOSCALER_UPDATE_INTERVAL_S", "value": "1"}]);
    let options = json!({"version": version, "idleTimeoutSeconds": 8, "env": env, "resources": {}});
    let cluster = cluster
        .with("/metadata/annotations/heliostat.dev~1upgrade-strategy", "RollingUpdate")
        .with("/spec/enableInTreeAutoscaling", true)
        .with("/spec/autoscalerOptions", options)
        .with("/spec/workerGroupSpecs/0/maxReplicas", 2);
    let name = ns.create(&shared.mount(shared.mount(cluster, HEAD), WORKER)).name().to_owned();
    ns.create(&on_cluster(&name, "demand", "HTTPMode", "python /shared/hold.py brief long"));
    let [idle, busy] = ["brief", "long"].map(|gate| shared.wait_runs(gate, 1).remove(0));
    assert_ne!(idle, busy);

    shared.open("brief");
    ns.wait_gone(POD, &idle);
    ns.wait_event(
        &name,
        &format!("DeletedWorkerPod: Deleted Pod {idle}: named in workersToDelete"),
    );
    assert_eq!(names(&ns.list(POD, WORKERS)), [&busy]);

    ns.set(RAY_CLUSTER, &name, &format!("{WORKER}/metadata"), json!({"labels": {"edition": "2"}}));
    ns.wait_for(POD, &busy, "its drain", |pod| !pod.at("/metadata/deletionTimestamp").is_null());
    shared.open("long");
    ns.wait_success("demand");
    ns.wait_until(RAY_CLUSTER, &name, "/spec/workerGroupSpecs/0/replicas", 0);
    ns.wait_count(POD, WORKERS, 0);
    assert_eq!(ns.node("head").named("/status/containerStatuses", "autoscaler")["restartCount"], 0);
}

#[test]
#[ignore = "slow"]
fn version_1_grows_and_shrinks_a_group() {
    grows_and_shrinks(&Namespace::fresh(), ray_cluster("scaled", 0), "v1");
}

#[test]
#[ignore = "slow"]
fn version_2_grows_and_shrinks_a_group() {
    grows_and_shrinks(&Namespace::fresh(), ray_cluster("scaled", 0), "v2");
}

#[test]
#[ignore = "slow"]
fn an_actor_that_names_no_cpus_gets_a_worker_and_a_task_that_no_group_fits_gets_a_finding() {
    let ns = Namespace::fresh();
    let shared = SharedFolder::new(&ns);
    let program = "import os, socket, ray; \
        clerk = ray.remote(type('Clerk', (), {'where': lambda _: socket.gethostname()})).remote(); \
        print(ray.get(clerk.where.remote()), file=open('/shared/actor.runs', 'w'), flush=True); \
        too_big = ray.remote(num_cpus=2)(lambda: 0).remote(); \
        os.system('/shared/gated end 0')";
    let job = ray_job("clerk", &format!("python -c \"{program}\""), 0)
        .with("/spec/submissionMode", "HTTPMode")
        .with("/spec/rayClusterSpec/enableInTreeAutoscaling", true);
    ns.create(&shared.mount(job, JOB_HEAD));
    assert_eq!(shared.wait_runs("actor", 1), [ns.node("worker").name()]);
    assert_contains(
        ns.wait_diagnosis(RAY_JOB, "clerk", "demand-infeasible").text("/summary"),
        r#"{"CPU":2.0}"#,
    );
    shared.open("end");
    ns.wait_success("clerk");
}

#[test]
#[ignore = "slow"]
fn an_autoscaler_without_its_token_is_diagnosed() {
    let ns = Namespace::fresh();
    let cluster = ray_cluster("blind", 0).with("/spec/enableInTreeAutoscaling", true);
    ns.create(&cluster.with(&format!("{HEAD}/spec/automountServiceAccountToken"), false));
    assert_contains(
        ns.wait_diagnosis(RAY_CLUSTER, "blind", "autoscaler-failing").text("/fix"),
        "automountServiceAccountToken",
    );
}
