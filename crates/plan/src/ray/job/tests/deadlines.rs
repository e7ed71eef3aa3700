//! The three deadlines, and the timeout for an unreachable Ray.

use jiff::SignedDuration;
use model::ray::dashboard::Request;
use model::ray::job_status::{JobStatus, Stage};
use serde_json::{Value, json};

use super::world::{SUBMITTING_MODES, World};

fn with_start_deadline(spec: Value) -> World {
    let mut world = World::new(spec);
    world.job["metadata"]["annotations"] = json!({"heliostat.dev/start-deadline": "1m"});
    world
}

/// Asserts that the job fails exactly one minute after its start, with no retry.
#[track_caller]
fn assert_fails_after_a_minute(world: &mut World, reason: &str) {
    let spent = world.now.duration_since(world.settle().status.start_time.unwrap().timestamp());
    assert_eq!(world.wait(59 - spent.as_secs()).status.failed, 0);
    let job_status = world.status.job_status.clone();
    world.wait(1).assert_is(Stage::Failed, job_status, reason);
}

#[test]
fn the_active_deadline_ends_every_stage_and_is_not_retried() {
    let spec = || json!({"activeDeadlineSeconds": 60, "backoffLimit": 3});
    let waiting =
        World::new(json!({"activeDeadlineSeconds": 60, "submissionMode": "InteractiveMode"}))
            .provisioned();
    for mut world in [World::new(spec()), waiting, World::new(spec()).running()] {
        assert_fails_after_a_minute(&mut world, "DeadlineExceeded");
    }
}

#[test]
fn a_job_past_its_deadline_is_stopped_once_unless_another_operator_ran_it() {
    let mut world = World::on_shared_cluster(json!({"activeDeadlineSeconds": 60})).running();
    assert_eq!(world.wait(600).settle().count_requests(|it| *it == Request::Stop), 1);

    world.job["metadata"]["annotations"] = json!({});
    assert_eq!(world.operator_returns_after(1).count_requests(|it| *it == Request::Stop), 1);
}

#[test]
fn a_stop_that_ray_does_not_answer_is_repeated_for_ten_minutes() {
    let mut world = World::on_shared_cluster(json!({"activeDeadlineSeconds": 60})).running();
    world.ray_is_unreachable();
    let stops = world.wait(3600).settle().count_requests(|it| *it == Request::Stop);
    assert!((115..125).contains(&stops), "{stops}");
}

#[test]
fn the_pre_running_deadline_is_retried_names_the_cause_and_ends_at_running() {
    let mut world = World::new(json!({"preRunningDeadlineSeconds": 60, "backoffLimit": 1}));
    world.is_diagnosed("unschedulable", "no node fits").settle().wait(60);
    assert_eq!(
        (&world.status.job_deployment_status, world.status.failed),
        (&Stage::Initializing, 1)
    );
    world.clone().provision().wait(600).assert_is(Stage::Running, JobStatus::Unseen, "");
    world.wait(60).assert_is(Stage::Failed, JobStatus::Unseen, "PreRunningDeadlineExceeded");
    world.assert_says("unschedulable: no node fits");
}

#[test]
fn the_start_deadline_lasts_until_ray_runs_the_job_and_is_not_retried() {
    let new = |mode| {
        with_start_deadline(json!({"submissionMode": mode, "backoffLimit": 3})).owned_by_flyte()
    };
    let waiting = with_start_deadline(json!({"submissionMode": "InteractiveMode"})).provisioned();
    let (unsubmitted, pending) = (new("K8sJobMode").provisioned(), new("HTTPMode").provisioned());
    assert_eq!(pending.status.job_status, JobStatus::Pending);
    for mut world in [new("K8sJobMode"), waiting, unsubmitted, pending] {
        assert_fails_after_a_minute(&mut world, "PreRunningDeadlineExceeded");
        assert_eq!(
            world.status.message,
            "The job did not start in Ray within its start deadline of 1m."
        );
        assert!(world.submitter.is_null(), "the submitter could still start the job");
    }
    new("K8sJobMode").running().wait(600).assert_is(Stage::Running, JobStatus::Running, "");
}

#[test]
fn the_start_deadline_keeps_the_diagnosis_as_its_message() {
    let mut world = with_start_deadline(json!({}));
    world.is_diagnosed("image-pull", "no such image").settle().wait(60);
    world.diagnosis = None;
    assert_eq!(world.settle().status.message, "image-pull: no such image");
}

#[test]
fn the_annotation_overrides_the_operators_start_deadline() {
    for (mut world, default) in [(World::new(json!({})), 60), (with_start_deadline(json!({})), 5)] {
        world.settings.start_deadline = Some(SignedDuration::from_secs(default));
        assert_fails_after_a_minute(&mut world, "PreRunningDeadlineExceeded");
    }
}

#[test]
fn time_spent_suspended_counts_towards_no_deadline() {
    let mut world =
        with_start_deadline(json!({"activeDeadlineSeconds": 90, "shutdownAfterJobFinishes": true}));
    world
        .settle()
        .wait(50)
        .edit(json!({"suspend": true}))
        .wait(600)
        .edit(json!({"suspend": false}));
    assert_fails_after_a_minute(&mut world, "PreRunningDeadlineExceeded");
}

#[test]
fn what_happened_while_the_operator_was_away_outranks_every_deadline() {
    for mode in SUBMITTING_MODES {
        let mut world = with_start_deadline(json!({"submissionMode": mode})).provisioned();
        world.ray_says(JobStatus::Running).operator_returns_after(600);
        world.assert_is(Stage::Running, JobStatus::Running, "");

        world.job["spec"]["activeDeadlineSeconds"] = json!(700);
        world.ray_says(JobStatus::Succeeded).submitter_exits(0, "").operator_returns_after(600);
        world.assert_is(Stage::Complete, JobStatus::Succeeded, "");
    }
}

#[test]
fn only_an_unbroken_outage_of_five_minutes_fails_the_job() {
    let mut world = World::new(json!({"backoffLimit": 3})).running();
    world.ray_is_unreachable().wait(290).ray_says(JobStatus::Running).wait(2);
    assert_eq!(world.status.job_status_check_failure_start_time, None);
    world.ray_is_unreachable().wait(300).assert_is(Stage::Running, JobStatus::Running, "");
    world.wait(2).assert_is(Stage::Failed, JobStatus::Running, "JobStatusCheckTimeoutExceeded");
    world.assert_says("connection refused");
}
