//! A RayJob's stages from creation to completion, as far as they can be tested without Ray.

use super::*;

fn suspendable(name: &str) -> Value {
    ray_job(name, "true", 0).with("/spec/shutdownAfterJobFinishes", true)
}

#[test]
fn a_job_gets_a_cluster_and_once_that_is_ready_a_submitter() {
    let Served { ns, operator } = &served();
    let job = ns.create(&ray_job("job", "python main.py", 1).with("/metadata/labels/team", "ml"));
    let cluster = ns.get(RAY_CLUSTER, &cluster_of(ns, "job"));
    assert_eq!(
        (cluster.label("team"), cluster.label("ray.io/originated-from-cr-name")),
        ("ml", "job")
    );
    assert_eq!(cluster["spec"], job["spec"]["rayClusterSpec"]);
    operator.settle(ns, RAY_JOB, "job");
    assert_eq!(ns.find(JOB, "job"), None);

    run_job(ns, "job");
    let (status, submitter) = (ns.get(RAY_JOB, "job")["status"].take(), ns.get(JOB, "job"));
    let address = format!("{}-head-svc.{}.svc.cluster.local:8265", cluster.name(), ns.name);
    assert_fields(
        &status,
        json!({"dashboardURL": address, "rayClusterStatus": {"state": "ready"}}),
    );
    let container = submitter.at("/spec/template/spec/containers/0");
    assert_contains(
        container.named("/env", "HELIOSTAT_SUBMISSION").text("/value"),
        "python main.py",
    );
    assert_eq!(container.named("/env", "RAY_JOB_SUBMISSION_ID")["value"], status["jobId"]);
    let service =
        ns.wait_until(SERVICE, "job-head-svc", "/spec/selector/ray.io~1cluster", cluster.name());
    for child in [&cluster, &submitter, &service] {
        assert_fields(child.at("/metadata/ownerReferences"), owned_by(&job));
    }

    end_submitter(ns, "job", "SUCCEEDED");
    let ended = ns.wait_until(RAY_JOB, "job", STAGE, "Complete");
    assert_fields(&ended["status"], json!({"jobStatus": "SUCCEEDED", "succeeded": 1}));
    assert_fields(&ns.get(JOB, "job")["status"], json!({"succeeded": 1}));
    assert_contains(&ns.kubectl(&["get", "rayjobs"]).run().ok(), "SUCCEEDED    Complete");
}

#[test]
fn a_job_born_suspended_has_no_child_until_it_is_resumed() {
    let Served { ns, operator } = &served();
    ns.create(&suspendable("job").with("/spec/suspend", true));
    ns.wait_until(RAY_JOB, "job", STAGE, "Suspended");
    operator.settle(ns, RAY_JOB, "job");
    assert_eq!(
        operator.account.writes().into_iter().filter(|it| it.verb == "create").collect::<Vec<_>>(),
        []
    );
    ns.set(RAY_JOB, "job", "/spec/suspend", false);
    run_job(ns, "job");
}

#[test]
fn a_cluster_of_an_earlier_attempt_is_deleted_whenever_it_comes_to_light() {
    let Served { ns, operator: _operator } = &served();
    let job = ns.create(&suspendable("job"));
    let current = ns.get(RAY_CLUSTER, &cluster_of(ns, "job"));
    ns.create(&ray_cluster("late", 0).with("/metadata/ownerReferences", owned_by(&job)));
    ns.wait_gone(RAY_CLUSTER, "late");
    assert_eq!(ns.get(RAY_CLUSTER, current.name()).uid(), current.uid());
}

#[test]
fn suspending_ends_the_attempt_and_resuming_begins_another() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&suspendable("job"));
    let first = run_job(ns, "job");
    ns.set(RAY_JOB, "job", "/spec/suspend", true);
    let suspended = ns.wait_until(RAY_JOB, "job", STAGE, "Suspended");
    assert_fields(
        &suspended["status"],
        json!({"rayClusterName": null, "jobId": null, "dashboardURL": null}),
    );
    assert_eq!((ns.find(RAY_CLUSTER, &first), ns.find(JOB, "job")), (None, None));

    ns.patch(RAY_JOB, "job", json!({"spec": {"suspend": null}}));
    let second = run_job(ns, "job");
    assert_ne!(second, first);
    ns.wait_until(SERVICE, "job-head-svc", "/spec/selector/ray.io~1cluster", second);
}

#[test]
fn the_active_deadline_fails_a_job_for_good() {
    let Served { ns, operator: _operator } = &served();
    for name in ["starting", "running"] {
        ns.create(&ray_job(name, "true", 0).with("/spec/backoffLimit", 3));
    }
    run_job(ns, "running");
    for name in ["starting", "running"] {
        ns.set(RAY_JOB, name, "/spec/activeDeadlineSeconds", 2);
        let failed = ns.wait_until(RAY_JOB, name, STAGE, "Failed");
        assert_fields(&failed["status"], json!({"reason": "DeadlineExceeded", "failed": 1}));
    }
}

#[test]
fn the_pre_running_deadline_is_retried_and_spares_a_running_job() {
    let Served { ns, operator } = &served();
    ns.create(&ray_job("running", "true", 0));
    run_job(ns, "running");
    ns.set(RAY_JOB, "running", "/spec/preRunningDeadlineSeconds", 1);
    ns.create(
        &ray_job("late", "true", 0)
            .with("/spec/preRunningDeadlineSeconds", 2)
            .with("/spec/backoffLimit", 1),
    );

    let failed = ns.wait_until(RAY_JOB, "late", STAGE, "Failed");
    assert_fields(&failed["status"], json!({"reason": "PreRunningDeadlineExceeded", "failed": 2}));
    assert_contains(&ns.wait_event("late", "RetryingRayJob"), "preRunningDeadlineSeconds");
    operator.settle(ns, RAY_JOB, "running");
    assert_eq!(ns.get(RAY_JOB, "running").text(STAGE), "Running");
}

#[test]
fn a_lost_head_ends_the_attempt_even_if_no_operator_saw_it_go() {
    let Served { ns, operator } = &mut served();
    ns.create(&ray_job("job", "true", 0).with("/spec/backoffLimit", 1));
    let delete_head =
        |cluster: &str| ns.delete(POD, ns.get(RAY_CLUSTER, cluster).text("/status/head/podName"));
    let first = run_job(ns, "job");
    delete_head(&first);
    ns.wait_gone(RAY_CLUSTER, &first);
    assert_contains(&ns.wait_event("job", "RetryingRayJob"), "head was lost");

    let second = run_job(ns, "job");
    operator.stop();
    delete_head(&second);
    let _operator = Operator::start_with(&operator.account, |command| command);
    // Nobody saw why the head went, so this attempt is not counted.
    ns.wait_event("job", "was removed before its result was seen");
    ns.wait_gone(RAY_CLUSTER, &second);
    assert_eq!(ns.get(RAY_JOB, "job")["status"]["failed"], 1);
}

#[test]
fn a_job_waits_for_the_cluster_that_it_selects_and_never_deletes_it() {
    let Served { ns, operator } = &served();
    let job = suspendable("job").with("/spec/rayClusterSpec", ());
    ns.create(&job.with("/spec/clusterSelector", json!({"ray.io/cluster": "shared"})));
    assert_contains(
        ns.wait_diagnosis(RAY_JOB, "job", "missing-reference").text("/summary"),
        "shared",
    );
    ns.wait_event("job", "RayClusterNotFound");

    ns.create(&ray_cluster("shared", 0));
    assert_eq!(run_job(ns, "job"), "shared");
    end_submitter(ns, "job", "FAILED");
    let failed = ns.wait_until(RAY_JOB, "job", STAGE, "Failed");
    assert_fields(
        &failed["status"],
        json!({"reason": "AppFailed", "diagnosis": {"code": "job-failed"}}),
    );
    operator.settle(ns, RAY_JOB, "job");
    assert_eq!(names(&ns.list(RAY_CLUSTER, "")), ["shared"]);
}

#[test]
fn a_running_job_can_be_deleted_though_ray_does_not_answer() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&ray_job("job", "true", 0));
    run_job(ns, "job");
    assert_eq!(
        ns.get(RAY_JOB, "job")["metadata"]["finalizers"],
        json!(["ray.io/rayjob-finalizer"])
    );
    ns.delete(RAY_JOB, "job");
    ns.wait_gone(RAY_JOB, "job");
}

#[test]
fn a_corrected_job_starts_again_until_it_has_run_and_then_says_that_it_does_not() {
    let Served { ns, operator: _operator } = &served();
    let image = "/spec/rayClusterSpec/headGroupSpec/template/spec/containers/0/image";
    ns.create(&ray_job("job", "true", 0).with(image, "misspelt"));
    let first = cluster_of(ns, "job");
    ns.set(RAY_JOB, "job", image, RAY_IMAGE);
    ns.wait_gone(RAY_CLUSTER, &first);
    ns.wait_for(RAY_JOB, "job", "a new attempt", |it| {
        !["", &first].contains(&it.text("/status/rayClusterName"))
    });
    run_job(ns, "job");
    assert_eq!(ns.wait_count(POD, HEADS, 1)[0].at("/spec/containers/0/image"), RAY_IMAGE);

    end_submitter(ns, "job", "FAILED");
    let failed = ns.wait_until(RAY_JOB, "job", STAGE, "Failed");
    assert_fields(
        &failed["status"],
        json!({"failed": 1, "diagnosis": {"code": "job-failed", "severity": "error"}}),
    );
    assert!(ns.wait_event("job", "the job failed").starts_with("Warning"));
    ns.set(RAY_JOB, "job", "/spec/entrypoint", "python corrected.py");
    ns.wait_diagnosis_with(RAY_JOB, "job", "edit-not-applied", "spec.entrypoint");
}
