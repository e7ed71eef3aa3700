//! Deletion policies, their timers, and the finalizer.

use model::ray::dashboard::Request;
use model::ray::job_status::JobStatus;
use serde_json::{Value, json};

use super::world::World;

/// The strongest policy that has been carried out.
fn deleted(world: &World) -> &'static str {
    match &world.cluster {
        _ if world.is_deleted => "Self",
        Value::Null => "Cluster",
        cluster if cluster["spec"]["workerGroupSpecs"][0]["suspend"] == true => "Workers",
        _ => "None",
    }
}

/// Runs the job to `result`, ending at the world's current time.
fn ended(world: World, result: JobStatus) -> World {
    let mut world = world.running();
    world.ray_says(result).submitter_exits(0, "").settle();
    world
}

fn rule(policy: &str, condition: Value) -> Value {
    json!({"policy": policy, "condition": condition})
}

#[test]
fn nothing_is_deleted_unless_asked_for_nor_ever_a_selected_cluster() {
    for world in
        [World::new(json!({})), World::on_shared_cluster(json!({"shutdownAfterJobFinishes": true}))]
    {
        assert_eq!(deleted(ended(world, JobStatus::Succeeded).wait(3600)), "None");
    }
}

#[test]
fn shutdown_deletes_the_cluster_on_time_and_keeps_the_submitter() {
    let spec = json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": 60});
    let mut world = ended(World::new(spec), JobStatus::Failed);
    assert_eq!([59, 1].map(|seconds| deleted(world.wait(seconds))), ["None", "Cluster"]);
    assert!(world.submitter.is_object());
}

#[test]
fn the_operator_can_delete_finished_jobs_but_leaves_flytes_to_flyte() {
    let mut world = World::new(json!({"shutdownAfterJobFinishes": true}));
    world.settings.ray.delete_finished_jobs = true;
    let worlds = [world.clone(), world.owned_by_flyte()];
    assert_eq!(
        worlds.map(|world| deleted(&ended(world, JobStatus::Succeeded))),
        ["Self", "Cluster"]
    );
}

#[test]
fn matching_rules_fall_due_in_turn_and_late_ones_give_way_to_the_strongest() {
    let rules = [("DeleteWorkers", 10), ("DeleteCluster", 20), ("DeleteSelf", 30)]
        .map(|(policy, ttl)| rule(policy, json!({"jobStatus": "SUCCEEDED", "ttlSeconds": ttl})));
    let new = World::new(json!({"deletionStrategy": {"deletionRules": rules}}));
    let mut world = ended(new.clone(), JobStatus::Succeeded);
    assert_eq!(deleted(world.clone().operator_returns_after(60)), "Self");
    let timeline = [9, 1, 9, 1, 9, 1].map(|seconds| deleted(world.wait(seconds)));
    assert_eq!(timeline, ["None", "Workers", "Workers", "Cluster", "Cluster", "Self"]);
    assert_eq!(deleted(ended(new, JobStatus::Failed).wait(60)), "None");
}

#[test]
fn a_failure_that_ray_never_saw_matches_only_the_deployment_status() {
    let after_deadline = |condition| {
        let strategy = json!({"deletionRules": [rule("DeleteCluster", condition)]});
        deleted(
            World::new(json!({"activeDeadlineSeconds": 5, "deletionStrategy": strategy}))
                .running()
                .wait(5),
        )
    };
    assert_eq!(after_deadline(json!({"jobStatus": "FAILED"})), "None");
    assert_eq!(after_deadline(json!({"jobDeploymentStatus": "Failed"})), "Cluster");
}

#[test]
fn on_failure_covers_every_end_but_success() {
    let strategy =
        json!({"onSuccess": {"policy": "DeleteCluster"}, "onFailure": {"policy": "DeleteWorkers"}});
    let new = || World::new(json!({"activeDeadlineSeconds": 60, "deletionStrategy": strategy}));
    let results = [JobStatus::Succeeded, JobStatus::Failed, JobStatus::Stopped];
    assert_eq!(
        results.map(|result| deleted(&ended(new(), result))),
        ["Cluster", "Workers", "Workers"]
    );
    assert_eq!(deleted(new().running().wait(60)), "Workers");
}

#[test]
fn a_job_on_a_selected_cluster_can_delete_itself() {
    let strategy =
        json!({"deletionRules": [rule("DeleteSelf", json!({"jobStatus": "SUCCEEDED"}))]});
    let world = ended(
        World::on_shared_cluster(json!({"deletionStrategy": strategy})),
        JobStatus::Succeeded,
    );
    assert!(world.is_deleted && world.cluster.is_object());
}

#[test]
fn deleting_a_job_tries_once_to_stop_it_and_is_never_held_up() {
    let running = World::new(json!({})).running();
    let (mut cut_off, mut headless) = (running.clone(), running.clone());
    cut_off.ray_is_unreachable();
    headless.head = Value::Null;
    let finished = ended(World::new(json!({})), JobStatus::Succeeded);
    for (mut world, stops) in [(running, 1), (cut_off, 1), (headless, 0), (finished, 0)] {
        world.job["metadata"]["deletionTimestamp"] = json!(world.now);
        world.job["metadata"]["finalizers"].as_array_mut().unwrap().push(json!("other"));
        assert_eq!(
            world.plan().metadata.is_empty(),
            stops == 1,
            "the finalizer stays until Ray has been asked"
        );
        assert_eq!(world.settle().count_requests(|it| *it == Request::Stop), stops);
        assert_eq!(world.job["metadata"]["finalizers"], json!(["other"]));
    }
}

#[test]
fn a_finalizer_stripped_from_a_finished_job_stays_off() {
    let mut world = ended(World::new(json!({})), JobStatus::Succeeded);
    world.job["metadata"]["finalizers"] = json!([]);
    assert!(world.plan().metadata.is_empty());
}
