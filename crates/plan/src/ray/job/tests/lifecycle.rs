//! From a new job to its result, by way of retries and suspension.

use model::ray::dashboard::{Reply, Request};
use model::ray::job_status::{JobStatus, Stage};
use serde_json::{Value, json};

use super::world::{SUBMITTING_MODES, World};

#[test]
fn each_mode_ends_with_rays_result() {
    let ends = [
        (JobStatus::Succeeded, Stage::Complete, "", (1, 0)),
        (JobStatus::Stopped, Stage::Complete, "", (0, 0)),
        (JobStatus::Failed, Stage::Failed, "AppFailed", (0, 1)),
    ];
    for mode in SUBMITTING_MODES {
        for (result, stage, reason, counts) in ends.clone() {
            let mut world = World::new(json!({"submissionMode": mode})).running();
            assert_eq!(world.submitter.is_object(), mode == "K8sJobMode");
            world.ends(result.clone()).assert_is(stage.clone(), result.clone(), reason);
            world.assert_says(&format!("Ray says {result:?}"));
            assert_eq!(world.stages, [Stage::Initializing, Stage::Running, stage]);
            assert_eq!((world.status.succeeded, world.status.failed), counts);
            assert_eq!(
                world.count_requests(|it| matches!(it, Request::Submit { .. })),
                usize::from(mode == "HTTPMode")
            );
            assert_eq!(world.wake, None, "a job that has ended needs no timer");
        }
    }
}

#[test]
fn the_status_and_children_of_a_job_that_succeeded() {
    let mut world = World::new(json!({}));
    world.job["metadata"]["labels"] = json!({"team": "a"});
    let mut world = world.running();
    world.ends(JobStatus::Succeeded);
    world.submitter["spec"]["template"]["spec"]["containers"][0]["args"] = json!(["(script)"]);
    insta::assert_json_snapshot!(json!({
        "status": world.status,
        "cluster": world.cluster["metadata"],
        "submitter": world.submitter["spec"],
        "service": {"name": world.service["metadata"]["name"], "selector": world.service["spec"]["selector"]},
    }));
}

#[test]
fn names_are_stored_before_anything_is_created() {
    let first = World::new(json!({"jobId": "mine"})).plan();
    assert!(first.actions.is_empty() && first.status.ray_cluster_name.starts_with("demo-"));
    assert_eq!(first.status.job_id, "mine");
    assert_eq!(first.metadata["finalizers"], json!(["ray.io/rayjob-finalizer"]));
}

#[test]
fn nothing_is_submitted_on_the_word_of_a_latched_state() {
    let mut world = World::on_shared_cluster(json!({}));
    world.cluster["status"] = json!({"state": "ready"});
    world.settle().assert_is(Stage::Initializing, JobStatus::Unseen, "");
    assert!(world.submitter.is_null());
    world.provision().assert_is(Stage::Running, JobStatus::Unseen, "");
    assert!(world.submitter.is_object() && world.service.is_null());
}

#[test]
fn the_operator_submits_every_option() {
    let world = World::new(json!({
        "submissionMode": "HTTPMode",
        "jobId": "mine",
        "entrypoint": "a | b",
        "runtimeEnvYAML": "pip: [numpy]",
        "metadata": {"k": "v"},
        "entrypointNumCpus": 0.5,
        "entrypointNumGpus": 0,
        "entrypointResources": "{\"TPU\": 1}",
    }));
    let body = json!({
        "submission_id": "mine",
        "entrypoint": "a | b",
        "runtime_env": {"pip": ["numpy"]},
        "metadata": {"k": "v", "heliostat.dev/attempt": "job-uid/demo-r6f2q"},
        "entrypoint_num_cpus": 0.5,
        "entrypoint_resources": {"TPU": 1},
    });
    let session = Some(super::world::SESSION.to_owned());
    assert_eq!(world.provisioned().requests[1], Request::Submit { body, session });
}

#[test]
fn a_submission_that_ray_refuses_fails_at_once() {
    let mut world = World::new(json!({"submissionMode": "HTTPMode"}));
    world.ray = Reply::Rejected("bad entrypoint".to_owned());
    let world = world.provisioned();
    world.assert_is(Stage::Failed, JobStatus::Unseen, "SubmissionFailed");
    world.assert_says("bad entrypoint");
}

#[test]
fn an_interactive_job_waits_for_its_id_and_then_for_its_submission() {
    let mut world = World::new(json!({"submissionMode": "InteractiveMode"})).provisioned();
    world.assert_is(Stage::Waiting, JobStatus::Unseen, "");
    assert!(
        world.status.job_id.is_empty()
            && world.status.dashboard_url.ends_with(".ns.svc.cluster.local:8265")
    );
    world.edit(json!({"jobId": "mine"})).assert_says("Ray has no job mine yet");
    world.ends(JobStatus::Succeeded).assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn a_failed_attempt_is_retried_on_a_new_cluster_up_to_the_limit() {
    for mode in SUBMITTING_MODES {
        let mut world = World::new(json!({"submissionMode": mode, "backoffLimit": 1})).running();
        let first = world.status.clone();
        world.ends(JobStatus::Failed).assert_is(Stage::Initializing, JobStatus::Unseen, "");
        assert_eq!(world.warnings, ["Attempt 1 failed with AppFailed: Ray says Failed"]);
        assert!(
            world.status.ray_cluster_name != first.ray_cluster_name
                && world.status.job_id != first.job_id
        );
        assert!(
            world.status.start_time > first.start_time && !world.stages.contains(&Stage::Failed)
        );

        world.provision().ends(JobStatus::Failed).assert_is(
            Stage::Failed,
            JobStatus::Failed,
            "AppFailed",
        );
        assert_eq!(world.status.failed, 2);
        assert_eq!(
            world.service["spec"]["selector"]["ray.io/cluster"],
            world.status.ray_cluster_name
        );
    }
}

#[test]
fn a_job_created_suspended_creates_nothing_and_starts_from_its_edited_spec() {
    let mut world = World::new(json!({"suspend": true, "shutdownAfterJobFinishes": true}));
    world.settle().assert_is(Stage::Suspended, JobStatus::Unseen, "");
    assert!(world.cluster.is_null());
    let selector =
        json!({"headGroupSpec": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}});
    world.edit(json!({"suspend": false, "rayClusterSpec": selector}));
    assert_eq!(
        world.cluster["spec"]["headGroupSpec"]["template"]["spec"]["nodeSelector"]["pool"],
        "a"
    );
}

#[test]
fn suspension_removes_the_attempt_from_every_stage() {
    let new = |mode| World::new(json!({"submissionMode": mode, "shutdownAfterJobFinishes": true}));
    let mut cut_off = new("K8sJobMode").running();
    cut_off.ray_is_unreachable();
    for mut world in [
        new("K8sJobMode"),
        new("InteractiveMode").provisioned(),
        new("HTTPMode").running(),
        cut_off,
    ] {
        world.settle().edit(json!({"suspend": true})).assert_is(
            Stage::Suspended,
            JobStatus::Unseen,
            "",
        );
        assert_eq!([&world.cluster, &world.submitter], [&Value::Null; 2]);
        assert_eq!((&*world.status.ray_cluster_name, world.status.failed), ("", 0));
    }
}

#[test]
fn a_job_is_suspended_only_once_its_cluster_has_gone_even_if_resumed_meanwhile() {
    let mut world = World::new(json!({"shutdownAfterJobFinishes": true})).running();
    world.cluster["metadata"]["deletionTimestamp"] = json!(world.now);
    world.edit(json!({"suspend": true})).edit(json!({"suspend": false}));
    assert_eq!(world.status.job_deployment_status, Stage::Suspending);
    world.cluster = Value::Null;
    assert!(world.settle().stages.ends_with(&[Stage::Suspended, Stage::Initializing]));
}

#[test]
fn a_submitter_that_is_seen_only_after_the_suspension_is_not_taken_for_the_next_attempts() {
    let mut world = World::new(json!({"shutdownAfterJobFinishes": true})).running();
    let late = world.submitter.clone();
    world.edit(json!({"suspend": true})).submitter = late;
    world.edit(json!({"suspend": false})).assert_is(Stage::Initializing, JobStatus::Unseen, "");
    assert!(world.submitter.is_null());
}

#[test]
fn a_job_that_ended_just_before_its_suspension_is_not_run_again() {
    let mut world = World::new(json!({"shutdownAfterJobFinishes": true})).running();
    world.ray_says(JobStatus::Succeeded).edit(json!({"suspend": true}));
    world.assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn flyte_sees_only_states_that_it_knows() {
    let mut retried = World::new(json!({"backoffLimit": 1})).owned_by_flyte().running();
    retried.ends(JobStatus::Failed).provision().ends(JobStatus::Succeeded);
    let attempt = [Stage::Initializing, Stage::Running];
    let stages =
        [&attempt[..], &[Stage::Suspending, Stage::Suspended], &attempt, &[Stage::Complete]];
    assert_eq!(retried.stages, stages.concat());

    let interactive =
        World::new(json!({"submissionMode": "InteractiveMode"})).owned_by_flyte().provisioned();
    assert_eq!(interactive.stages, [Stage::Initializing]);

    let mut invalid = World::new(json!({"backoffLimit": -1})).owned_by_flyte();
    invalid.settle().assert_is(Stage::Failed, JobStatus::Unseen, "ValidationFailed");
}

#[test]
fn flyte_does_not_take_a_stopped_job_for_a_success() {
    let mut world = World::new(json!({})).owned_by_flyte().running();
    world.ends(JobStatus::Stopped).assert_is(Stage::Failed, JobStatus::Stopped, "AppFailed");
}

#[test]
fn an_invalid_edit_only_holds() {
    let mut edited = World::new(json!({})).running();
    edited.edit(json!({"backoffLimit": -1})).assert_is(Stage::Running, JobStatus::Running, "");
    edited.edit(json!({"backoffLimit": 0})).ends(JobStatus::Succeeded);
    edited.assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn a_diagnosis_is_the_message_while_it_lasts_but_never_hides_a_result() {
    let mut world = World::new(json!({}));
    world
        .is_diagnosed("image-pull", "no such image")
        .settle()
        .assert_says("image-pull: no such image");
    world.diagnosis = None;
    assert_eq!(world.settle().status.message, "");

    let mut world = world.running();
    world.is_diagnosed("worker-oom", "a worker died").ray_says(JobStatus::Failed).wait(2);
    world.submitter_exits(0, "").settle().assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
    assert_eq!(world.status.message, "Ray says Failed");
}

#[test]
fn the_jobs_log_reaches_its_status_and_events_only_if_asked_for() {
    let failed = |annotations: Value| {
        let mut world = World::new(json!({"backoffLimit": 1, "submissionMode": "HTTPMode"}));
        world.job["metadata"]["annotations"] = annotations;
        let message = "Job entrypoint command failed with exit code 1, last available logs:\nKeyError: 'hunter2'";
        for _ in 0..2 {
            let Reply::Job(info) = &mut world.settle().provision().ray_says(JobStatus::Failed).ray
            else {
                panic!()
            };
            info.message = Some(message.to_owned());
            world.wait(2);
        }
        world.assert_is(Stage::Failed, JobStatus::Failed, "AppFailed");
        json!([world.status, world.warnings, world.job["metadata"]]).to_string()
    };
    let by_default = failed(json!({}));
    assert!(
        by_default.contains("exit code 1 (KeyError)") && !by_default.contains("hunter2"),
        "{by_default}"
    );
    assert!(failed(json!({"heliostat.dev/logs-in-status": "true"})).contains("hunter2"));
}

#[test]
fn retries_keep_their_cause_and_back_off() {
    let mut world = World::new(json!({"backoffLimit": 9}));
    for wait in [0, 2, 4, 8] {
        world.settle().provision().ray_says(JobStatus::Failed).submitter_exits(0, "").settle();
        assert_eq!(world.cluster.is_null(), wait > 0);
        assert!(
            world.wait((wait - 1).max(0)).cluster.is_null() == (wait > 0)
                && world.wait(1).cluster.is_object()
        );
    }
    let record = world.job["metadata"]["annotations"]["heliostat.dev/restarts"].as_str().unwrap();
    let record: Value = serde_json::from_str(record).unwrap();
    assert_eq!([&record["count"], &record["cause"]], [&json!(4), &json!("Ray says Failed")]);
    assert_eq!(world.cluster["metadata"]["annotations"], Value::Null);
}
