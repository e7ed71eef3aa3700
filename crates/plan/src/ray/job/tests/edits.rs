//! An edit takes effect where no work can be lost.

use model::ray::job_status::{JobStatus, Stage};
use serde_json::{Value, json};

use super::world::{SUBMITTING_MODES, World};

fn new_image() -> Value {
    let template = json!({"spec": {"containers": [{"name": "ray", "image": "ray:3"}]}});
    json!({"rayClusterSpec": {"headGroupSpec": {"template": template}}})
}

fn image_of(world: &World) -> &Value {
    &world.cluster["spec"]["headGroupSpec"]["template"]["spec"]["containers"][0]["image"]
}

#[test]
fn a_job_whose_cluster_never_came_up_starts_again_with_no_retry_spent() {
    for mode in SUBMITTING_MODES {
        let mut world = World::new(json!({"submissionMode": mode}));
        world.settle().edit(new_image()).assert_is(Stage::Initializing, JobStatus::Unseen, "");
        assert_eq!(
            (image_of(&world), world.status.failed, world.ignored_edit()),
            (&json!("ray:3"), 0, vec![])
        );
    }
}

#[test]
fn an_entrypoint_that_is_yet_to_be_read_costs_no_cluster() {
    let mut world = World::new(json!({}));
    let cluster = world.settle().cluster.clone();
    assert_eq!(world.edit(json!({"entrypoint": "python other.py"})).cluster, cluster);
    let world = world.running();
    assert!(world.submitter.to_string().contains("other.py") && world.ignored_edit().is_empty());
}

#[test]
fn a_job_that_ray_has_not_started_starts_again() {
    let unsubmitted = World::new(json!({})).provisioned();
    let pending =
        World::new(json!({"submissionMode": "HTTPMode", "entrypointNumCpus": 64})).provisioned();
    for mut world in [unsubmitted, pending] {
        assert_eq!(world.status.job_deployment_status, Stage::Running);
        assert_eq!(image_of(world.edit(new_image())), "ray:3");
    }
}

#[test]
fn a_job_that_has_started_or_ended_is_left_alone_and_the_edit_is_named() {
    let mut just_started = World::new(json!({"submissionMode": "HTTPMode"})).provisioned();
    just_started.ray_says(JobStatus::Running);
    let mut failed = World::new(json!({})).running();
    failed.ends(JobStatus::Failed);
    let in_use = World::new(json!({"submissionMode": "InteractiveMode"})).provisioned();
    for mut world in [just_started, failed, in_use] {
        assert_eq!(image_of(world.edit(new_image())), "ray:2");
        assert_eq!(world.ignored_edit(), ["spec.rayClusterSpec.headGroupSpec"]);
    }
}

#[test]
fn fields_that_always_take_effect_are_no_edit() {
    let mut world = World::new(json!({"submissionMode": "InteractiveMode"})).provisioned();
    world.edit(
        json!({"jobId": "mine", "activeDeadlineSeconds": 900, "shutdownAfterJobFinishes": true}),
    );
    assert_eq!(
        (world.ignored_edit(), &world.status.job_deployment_status),
        (vec![], &Stage::Running)
    );
}

#[test]
fn a_rejected_job_starts_once_corrected_unless_its_queue_or_workflow_has_let_go() {
    let invalid = || World::new(json!({"backoffLimit": -1}));
    let mut alone = invalid();
    alone.settle().assert_is(Stage::ValidationFailed, JobStatus::Unseen, "ValidationFailed");
    alone.edit(json!({"backoffLimit": 0})).assert_is(Stage::Initializing, JobStatus::Unseen, "");

    let mut queued = invalid();
    queued.job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "a"});
    for mut world in [queued, invalid().owned_by_flyte()] {
        world.settle().edit(json!({"backoffLimit": 0}));
        assert_eq!(
            (&*world.status.reason, world.ignored_edit()),
            ("ValidationFailed", vec!["spec".to_owned()])
        );
    }

    let mut kuberays = World::new(json!({}));
    (kuberays.status.job_deployment_status, kuberays.status.reason) =
        (Stage::ValidationFailed, "ValidationFailed".into());
    assert!(kuberays.settle().cluster.is_null());
}

#[test]
fn a_running_job_cannot_change_its_mode() {
    let conflict = |mode: &str| {
        let mut world = World::new(json!({"submissionMode": "K8sJobMode"})).running();
        world.job["spec"]["submissionMode"] = json!(mode);
        let stored: model::workload::Stored = serde_json::from_str(&world.job.to_string()).unwrap();
        crate::ray::job::conflicting_edit(&stored.validate().unwrap(), &world.status)
            .map(|it| it.path)
    };
    assert_eq!(
        [conflict("K8sJobMode"), conflict("HTTPMode")],
        [None, Some("spec.submissionMode".to_owned())]
    );
}
