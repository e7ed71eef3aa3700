//! The submitter's pod, and how its exit affects the job.

use model::ray::job_status::{JobStatus, Stage};
use serde_json::{Value, json};

use super::world::World;

const GRACE_EXCEEDED: &str = "JobDeploymentStatusTransitionGracePeriodExceeded";

fn submitter_from(container: Value) -> Value {
    let world = World::new(json!({"submitterPodTemplate": {"spec": {"containers": [container]}}}))
        .provisioned();
    world.submitter["spec"]["template"]["spec"]["containers"][0].clone()
}

#[test]
fn a_templates_command_is_kept_but_args_alone_are_replaced() {
    let own =
        submitter_from(json!({"name": "a", "image": "b", "command": ["submit"], "args": ["now"]}));
    assert_eq!([&own["command"], &own["args"]], [&json!(["submit"]), &json!(["now"])]);
    assert!(
        own["env"].as_array().unwrap().iter().any(|var| var["name"] == "RAY_JOB_SUBMISSION_ID")
    );

    let flytes = submitter_from(json!({"name": "a", "image": "b", "args": ["pyflyte-execute"]}));
    assert_eq!(flytes["command"], json!(["/bin/bash", "-ce", "--"]));
    assert!(!flytes["args"].to_string().contains("pyflyte-execute"));
}

#[test]
fn the_template_that_kueue_writes_gets_what_the_default_has_from_the_head() {
    let container = json!({"name": "ray", "image": "ray:2", "securityContext": {"allowPrivilegeEscalation": false}});
    let head = json!({"containers": [container], "imagePullSecrets": [{"name": "a"}], "securityContext": {"runAsUser": 1}});
    let submitter = |name: &str| {
        let template = json!({"spec": {"containers": [{"name": name, "image": "ray:2"}], "nodeSelector": {"pool": "a"}}});
        let spec = json!({"rayClusterSpec": {"headGroupSpec": {"template": {"spec": head}}}, "submitterPodTemplate": template});
        World::new(spec).provisioned().submitter["spec"]["template"]["spec"].take()
    };
    let (kueues, users) = (submitter("ray-job-submitter"), submitter("mine"));
    for field in ["/imagePullSecrets", "/securityContext", "/containers/0/securityContext"] {
        assert_eq!(
            (kueues.pointer(field), users.pointer(field)),
            (head.pointer(field), None),
            "{field}"
        );
    }
    assert_eq!(kueues["nodeSelector"]["pool"], "a");
}

#[test]
fn a_sidecar_joins_a_head_that_never_restarts() {
    let mut world = World::new(json!({"submissionMode": "SidecarMode"}));
    let pod = &world.settle().cluster["spec"]["headGroupSpec"]["template"]["spec"];
    assert_eq!(
        [&pod["containers"][1]["name"], &pod["restartPolicy"]],
        ["ray-job-submitter", "Never"]
    );
    assert_eq!(
        world.cluster["metadata"]["annotations"]["ray.io/disable-provisioned-head-restart"],
        "true"
    );
}

#[test]
fn a_sidecars_job_may_end_before_the_workers_are_ready() {
    let mut world = World::new(json!({"submissionMode": "SidecarMode"}));
    world.settle().start_head();
    world.ray_says(JobStatus::Succeeded).submitter_exits(0, "").settle();
    world.assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn a_failed_submitter_fails_the_submission_with_the_type_of_its_error() {
    for mode in ["K8sJobMode", "SidecarMode"] {
        let mut world = World::new(json!({"submissionMode": mode})).provisioned();
        world.submitter_exits(1, "Traceback:\n  ...\nTypeError: bad env\n").settle();
        world.assert_is(Stage::Failed, JobStatus::Unseen, "SubmissionFailed");
        world.assert_says("exited with code 1 (TypeError)");
        assert_eq!(world.submitter.is_object(), mode == "K8sJobMode", "its log is the evidence");
    }
}

#[test]
fn rays_result_outranks_a_failed_submitter() {
    let mut world = World::new(json!({})).running();
    world.ray_says(JobStatus::Succeeded).submitter_exits(1, "").settle();
    world.assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn a_submitter_that_finished_without_submitting_fails_the_job() {
    let mut world = World::new(json!({})).provisioned();
    world.submitter_exits(0, "").settle().assert_is(Stage::Failed, JobStatus::Unseen, "AppFailed");
}

#[test]
fn a_job_may_outlast_its_submitter_by_30_seconds() {
    let mut world = World::new(json!({})).running();
    world.submitter_exits(0, "").settle().wait(29).assert_is(
        Stage::Running,
        JobStatus::Running,
        "",
    );
    world.wait(1).assert_is(Stage::Failed, JobStatus::Failed, GRACE_EXCEEDED);
}

#[test]
fn a_submitter_that_lost_touch_with_ray_does_not_fail_a_healthy_job() {
    let mut world = World::new(json!({})).running();
    world.ray_is_unreachable().wait(40).submitter_exits(0, "UNANSWERED").settle();
    world.ray_says(JobStatus::Running).wait(600).assert_is(Stage::Running, JobStatus::Running, "");
    world.ray_says(JobStatus::Succeeded).wait(2).assert_is(
        Stage::Complete,
        JobStatus::Succeeded,
        "",
    );
}

#[test]
fn a_submitter_may_outlast_its_job_by_five_minutes() {
    let mut world = World::new(json!({})).running();
    world.ray_says(JobStatus::Succeeded).wait(299).assert_is(
        Stage::Running,
        JobStatus::Succeeded,
        "",
    );
    world.wait(1).assert_is(Stage::Complete, JobStatus::Succeeded, GRACE_EXCEEDED);
}

/// The job has succeeded and the submitter has exited, but the submitter's Job has no condition
/// yet.
fn uncounted(spec: Value, last_words: &str) -> World {
    let mut world = World::new(spec).running();
    world.ray_says(JobStatus::Succeeded).submitter_exits(0, last_words).submitter["status"] =
        json!({});
    world
}

#[test]
fn a_job_ends_after_its_submitters_job_or_ten_seconds_without() {
    for last_words in ["SUCCEEDED", "UNANSWERED"] {
        let (mut prompt, mut late) =
            (uncounted(json!({}), last_words), uncounted(json!({}), last_words));
        prompt.settle().assert_is(Stage::Running, JobStatus::Succeeded, "");
        prompt.submitter_exits(0, last_words).settle().assert_is(
            Stage::Complete,
            JobStatus::Succeeded,
            "",
        );
        late.settle().wait(9).assert_is(Stage::Running, JobStatus::Succeeded, "");
        late.wait(1).assert_is(Stage::Complete, JobStatus::Succeeded, "");
    }
}

#[test]
fn another_container_in_the_submitters_pod_delays_nothing() {
    let containers =
        json!([{"name": "ray-job-submitter", "image": "ray"}, {"name": "proxy", "image": "proxy"}]);
    let mut world =
        uncounted(json!({"submitterPodTemplate": {"spec": {"containers": containers}}}), "");
    let statuses = world.submitter_pod["status"]["containerStatuses"].as_array_mut().unwrap();
    statuses.push(json!({"name": "proxy", "state": {"running": {}}}));
    world.settle().assert_is(Stage::Complete, JobStatus::Succeeded, "");
}

#[test]
fn a_deleted_submitter_matters_only_before_it_has_submitted() {
    let (mut early, mut late) =
        (World::new(json!({})).provisioned(), World::new(json!({})).running());
    (early.submitter, late.submitter) = (Value::Null, Value::Null);
    early.settle().assert_is(Stage::Failed, JobStatus::Unseen, "SubmissionFailed");
    late.settle().wait(600).ends(JobStatus::Succeeded).assert_is(
        Stage::Complete,
        JobStatus::Succeeded,
        "",
    );
    assert!(late.submitter.is_null());
}
