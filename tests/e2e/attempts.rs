//! Jobs that run more than once, each time on a new cluster.

use heliostat_tests::{Json, Namespace, POD, RAY_CLUSTER, RAY_JOB, SERVICE, ray_job};

use crate::support::{JOB_HEAD, RayNamespace, SharedFolder};

#[test]
#[ignore = "slow"]
fn a_deleted_head_is_retried_and_each_attempt_runs_once() {
    let ns = Namespace::fresh();
    let shared = SharedFolder::new(&ns);
    ns.create(
        &shared
            .mount(ray_job("retried", &SharedFolder::gated("job", 0), 0), JOB_HEAD)
            .with("/spec/backoffLimit", 1),
    );
    let (first, first_head) = (ns.wait_running("retried"), ns.node("head"));
    shared.wait_runs("job", 1);

    ns.delete(POD, first_head.name());
    ns.wait_event("retried", "Attempt 1 failed with AppFailed: The Ray head was lost");
    shared.wait_runs("job", 2);
    shared.open("job");
    let second = ns.wait_success("retried");

    assert_eq!(shared.runs("job").len(), 2);
    assert_eq!([&second["failed"], &second["succeeded"]], [1, 1]);
    assert_ne!(first["rayClusterName"], second["rayClusterName"]);
    assert_eq!(ns.wait_count(RAY_CLUSTER, "", 1)[0].name(), second["rayClusterName"]);
    assert_eq!(
        ns.get(SERVICE, "retried-head-svc").at("/spec/selector/ray.io~1cluster"),
        &second["rayClusterName"]
    );
}

#[test]
#[ignore = "slow"]
fn a_running_job_is_suspended_resumed_and_ended_by_its_deadline() {
    let ns = Namespace::fresh();
    let shared = SharedFolder::new(&ns);
    let job = shared.mount(ray_job("paused", &SharedFolder::gated("job", 0), 0), JOB_HEAD);
    ns.create(&job.with("/spec/shutdownAfterJobFinishes", true));
    let first = ns.wait_running("paused");
    shared.wait_runs("job", 1);

    ns.set(RAY_JOB, "paused", "/spec/suspend", true);
    ns.wait_until(RAY_JOB, "paused", "/status/jobDeploymentStatus", "Suspended");
    ns.wait_count(POD, "", 0);

    ns.set(RAY_JOB, "paused", "/spec/suspend", false);
    let second = ns.wait_running("paused");
    shared.wait_runs("job", 2);
    assert_ne!(first["rayClusterName"], second["rayClusterName"]);
    assert_eq!(second["failed"], 0);

    ns.set(RAY_JOB, "paused", "/spec/activeDeadlineSeconds", 1);
    ns.wait_end("paused", ["Failed", "RUNNING", "DeadlineExceeded"]);
    ns.wait_count(POD, "ray.io/is-ray-node", 0);
    assert!(ns.list(RAY_CLUSTER, "").is_empty());
    assert_eq!(shared.runs("job").len(), 2);
}
