//! Every way to lose the head.

use model::disruption::DISRUPTIONS;
use model::ray::dashboard::{Reply, Request};
use model::ray::job_status::{JobStatus, Stage};
use serde_json::{Value, json};

use super::world::{SESSION, SUBMITTING_MODES, World, merge};

type Loss = fn(&mut World);

/// Each way to lose the head, with the text expected in the job's message.
const LOSSES: [(Loss, &str); 9] = [
    (|world| world.cluster = Value::Null, "was deleted"),
    (|world| world.cluster["metadata"]["deletionTimestamp"] = json!(world.now), "was deleted"),
    (|world| world.head = Value::Null, "the head pod was deleted"),
    (
        |world| world.head["metadata"]["deletionTimestamp"] = json!(world.now),
        "the head pod was deleted",
    ),
    (World::start_head, "the head pod was replaced"),
    (
        |world| merge(&mut world.head["status"], &json!({"phase": "Failed", "message": "Evicted"})),
        "Evicted",
    ),
    (|world| set_container(world, json!({"state": killed()})), "code 137 (OOMKilled)"),
    (
        |world| set_container(world, json!({"state": {"waiting": {}}, "lastState": killed()})),
        "code 137 (OOMKilled)",
    ),
    (
        |world| set_container(world, json!({"restartCount": 1, "lastState": killed()})),
        "code 137 (OOMKilled)",
    ),
];

fn killed() -> Value {
    json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}})
}

fn set_container(world: &mut World, mut status: Value) {
    status["name"] = json!("ray");
    world.head["status"]["containerStatuses"] = json!([status]);
}

#[test]
fn the_attempt_ends_and_nothing_is_submitted_again() {
    for (mode, (lose, cause)) in
        SUBMITTING_MODES.into_iter().flat_map(|mode| LOSSES.map(|loss| (mode, loss)))
    {
        let mut world = World::new(json!({"submissionMode": mode})).running();
        lose(&mut world);
        (world.ray, world.requests) = (Reply::NoSuchJob, Vec::new());
        world.operator_returns_after(600).assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
        world.assert_says(cause);
        assert_eq!(world.requests, []);
    }
}

#[test]
fn a_loss_is_retried_and_only_the_heads_own_failure_counts() {
    for (has_crashed, failed) in [(true, 1), (false, 0)] {
        let mut world = World::new(json!({"backoffLimit": 1})).running();
        if has_crashed {
            world.head["status"]["phase"] = json!("Failed");
        } else {
            world.head = Value::Null;
        }
        let world = world.settle().provision().ends(JobStatus::Succeeded);
        world.assert_is(Stage::Complete, JobStatus::Succeeded, "");
        assert_eq!((world.status.failed, world.status.succeeded), (failed, 1));
    }
}

#[test]
fn a_restart_of_the_heads_node_is_free_although_the_kubelet_reports_it_late() {
    let mut world = World::new(json!({"backoffLimit": 1, "submissionMode": "HTTPMode"}));
    let end = json!({"exitCode": 255, "reason": "Unknown", "finishedAt": world.now});
    world.wait(5);
    let mut world = world.running();
    world.wait(5);
    world.head["status"]["conditions"][0]["lastTransitionTime"] = json!(world.now);
    world.ray = Reply::NoSuchJob;
    world.wait(10).assert_is(Stage::Running, JobStatus::Running, "");
    set_container(&mut world, json!({"restartCount": 1, "lastState": {"terminated": end}}));
    world.settle();
    assert!(world.stages.contains(&Stage::Retrying) && world.status.failed == 0);
}

#[test]
fn a_late_failure_is_free_only_if_ray_blames_a_node_soon_enough_after_a_disruption() {
    for (seconds, message, failed) in [
        (60, "ValueError", 0),
        (600, "ValueError", 1),
        (600, "NodeDiedError", 0),
        (1500, "NodeDiedError", 1),
    ] {
        let mut world = World::new(json!({"backoffLimit": 1, "submissionMode": "HTTPMode"}));
        world = world.running();
        let latest = json!({"cause": "NodeLost", "pod": "worker", "at": world.now});
        let record = json!({"count": 1, "latest": latest}).to_string();
        world.cluster["metadata"]["annotations"][DISRUPTIONS] = json!(record);
        world.wait(seconds).ray_says(JobStatus::Failed);
        let Reply::Job(info) = &mut world.ray else { unreachable!() };
        info.message = Some(message.to_owned());
        world.wait(5);
        assert!(world.stages.contains(&Stage::Retrying), "{:?}", world.stages);
        assert_eq!(world.status.failed, failed, "{message} after {seconds} s");
    }
}

#[test]
fn a_submission_whose_answer_was_never_stored_is_not_repeated_on_another_head() {
    let mut world = World::new(json!({"submissionMode": "HTTPMode"})).provisioned();
    (world.status.job_status, world.ray) = (JobStatus::Unseen, Reply::NoSuchJob);
    world.start_head();
    world.operator_returns_after(60).assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
    assert_eq!(world.count_requests(|it| matches!(it, Request::Submit { .. })), 1);
}

#[test]
fn the_operator_submits_nothing_until_ray_has_named_its_session() {
    let mut world = World::new(json!({"submissionMode": "HTTPMode"}));
    world.ray_is_unreachable().settle().provision().wait(10);
    assert_eq!(world.count_requests(|it| matches!(it, Request::Submit { .. })), 0);
    world.wait(300).assert_is(Stage::Failed, JobStatus::Unseen, "JobStatusCheckTimeoutExceeded");
}

#[test]
fn a_submitter_is_bound_to_rays_session_unless_ray_cannot_be_asked() {
    let is_bound = |world: World| world.provisioned().submitter.to_string().contains(SESSION);
    assert!(is_bound(World::new(json!({}))));
    assert!(is_bound(World::on_shared_cluster(json!({}))));

    let mut world = World::new(json!({}));
    world.ray_is_unreachable().settle().provision();
    assert!(world.submitter.is_object() && !world.submitter.to_string().contains(SESSION));
}

#[test]
fn a_job_that_ray_forgot_is_not_submitted_again() {
    let mut world = World::new(json!({"submissionMode": "HTTPMode"})).running();
    world.ray = Reply::NoSuchJob;
    world.wait(2).assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
    world.assert_says("no longer knows");
}

#[test]
fn a_head_that_restarted_before_the_submission_costs_nothing() {
    let mut world = World::new(json!({"submissionMode": "HTTPMode"}));
    world.settle().start_head();
    set_container(&mut world, json!({"restartCount": 2, "lastState": killed()}));
    world.cluster["status"] = json!({"state": "ready"});
    world.settle().ends(JobStatus::Succeeded).assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn a_result_that_the_submitter_saw_survives_the_head() {
    for (seen, stage, result, reason) in [
        ("SUCCEEDED", Stage::Complete, JobStatus::Succeeded, ""),
        ("FAILED", Stage::Failed, JobStatus::Failed, "AppFailed"),
    ] {
        let mut world = World::new(json!({})).running();
        world.submitter_exits(0, seen).start_head();
        world.operator_returns_after(600).assert_is(stage, result, reason);
        world.assert_says("the result that the submitter saw");
    }
}

#[test]
fn a_sidecars_head_that_dies_before_the_cluster_is_ready_ends_the_attempt() {
    let mut world = World::new(json!({"submissionMode": "SidecarMode"}));
    world.settle().start_head();
    set_container(&mut world, json!({"state": killed()}));
    world.settle().assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
}

#[test]
fn a_fault_tolerant_head_may_be_replaced() {
    let mut world = World::on_shared_cluster(json!({}));
    world.cluster["spec"]["gcsFaultToleranceOptions"] = json!({"redisAddress": "redis:6379"});
    let mut world = world.running();
    world.head = Value::Null;
    world.settle().wait(100).start_head();
    world.settle().ends(JobStatus::Succeeded).assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn the_submitter_stays_for_its_log_but_may_not_start_over_on_the_next_head() {
    let mut world = World::new(json!({})).provisioned();
    world.start_submitter_pod();
    world.wait(4).ray_says(JobStatus::Running).wait(10).start_head();
    world.settle().assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
    assert!(world.submitter.is_object());

    let mut restarted = world.clone();
    restarted.submitter_pod["status"] =
        json!({"containerStatuses": [{"name": "ray-job-submitter", "restartCount": 1}]});
    world.start_submitter_pod();
    assert!(world.settle().submitter.is_null() && restarted.settle().submitter.is_null());
}

#[test]
fn a_record_of_a_proxys_restart_is_no_loss() {
    let mut world = World::new(json!({})).running();
    let record = &mut world.job["metadata"]["annotations"][model::ray::keys::SUBMITTED_TO];
    *record = json!(format!("{}/1", record.as_str().unwrap().strip_suffix("/0").unwrap()));
    set_container(&mut world, json!({"state": {"running": {}}}));
    world.wait(5).assert_is(Stage::Running, JobStatus::Running, "");
}
