//! A RayJob never reports the result of another job with the same id.

use model::ray::dashboard::{Reply, Request};
use model::ray::job_status::{JobMetadata, JobStatus, Stage};
use serde_json::json;

use super::world::World;

fn with_id(mode: &str) -> World {
    World::on_shared_cluster(json!({"jobId": "nightly", "submissionMode": mode}))
}

fn mark(world: &mut World, attempt: &str) {
    let Reply::Job(info) = &mut world.ray else { panic!("Ray has no job") };
    info.metadata = Some(JobMetadata { attempt: Some(attempt.to_owned()) });
}

#[track_caller]
fn assert_refused_and_the_other_left_alone(world: &mut World) {
    world.assert_is(Stage::Failed, JobStatus::Unseen, "SubmissionFailed");
    world.assert_says("already has a job nightly");
    world.job["metadata"]["deletionTimestamp"] = json!(world.now);
    assert!(world.settle().submitter.is_null());
    assert_eq!(world.count_requests(|request| *request == Request::Stop), 0);
}

#[test]
fn an_id_that_is_taken_fails_the_job_before_it_is_submitted() {
    for (mode, earlier) in [("K8sJobMode", JobStatus::Succeeded), ("HTTPMode", JobStatus::Running)]
    {
        let mut world = with_id(mode);
        assert_refused_and_the_other_left_alone(world.ray_says(earlier).settle().provision());
    }
}

#[test]
fn of_two_jobs_that_both_find_the_id_free_only_one_has_it() {
    let (mut winner, mut loser) =
        (with_id("K8sJobMode").provisioned(), with_id("K8sJobMode").provisioned());
    assert!(winner.submitter.to_string().contains("job-uid/shared"));
    mark(winner.ray_says(JobStatus::Running), "job-uid/shared");
    mark(loser.ray_says(JobStatus::Running), "another-uid/shared");
    winner.wait(2).assert_is(Stage::Running, JobStatus::Running, "");
    assert_refused_and_the_other_left_alone(loser.wait(2));
}

#[test]
fn a_job_that_is_deleted_before_ray_has_answered_stops_nothing() {
    let mut world = with_id("HTTPMode");
    world.ray_is_unreachable().settle().provision().assert_is(
        Stage::Initializing,
        JobStatus::Unseen,
        "",
    );
    world.job["metadata"]["deletionTimestamp"] = json!(world.now);
    assert_eq!(world.settle().count_requests(|request| *request == Request::Stop), 0);
}

#[test]
fn a_job_that_fails_before_it_is_submitted_stops_nothing() {
    let mut world =
        World::on_shared_cluster(json!({"jobId": "nightly", "activeDeadlineSeconds": 5}));
    world.ray_is_unreachable().settle().wait(6).assert_is(
        Stage::Failed,
        JobStatus::Unseen,
        "DeadlineExceeded",
    );
    world.job["metadata"]["deletionTimestamp"] = json!(world.now);
    assert_eq!(world.settle().count_requests(|request| *request == Request::Stop), 0);
}
