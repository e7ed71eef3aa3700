//! Replacing dead pods, and the restart record.

use jiff::SignedDuration;
use model::restarts::{RESTARTS, Restarts, STABLE_SECONDS};

use super::*;

fn kill(world: &mut World, pod: &str) {
    let end = json!({"exitCode": 137, "reason": "OOMKilled", "finishedAt": world.now});
    let containers = json!([{"name": "ray", "state": {"terminated": end}}]);
    world.child(pod)["status"] = json!({"phase": "Failed", "containerStatuses": containers});
}

/// How many seconds pass until the pod is deleted.
fn wait_for_deletion(world: &mut World, pod: &str) -> usize {
    let is_deleted = |_: &usize| {
        world.reconcile(usize::MAX);
        !world.child(pod)["metadata"]["deletionTimestamp"].is_null()
    };
    let seconds = (0..100).find(is_deleted).unwrap();
    world.finish_deletions();
    world.reconcile(usize::MAX);
    seconds
}

fn record(world: &World) -> Option<Restarts> {
    serde_json::from_str(world.cluster["metadata"]["annotations"][RESTARTS].as_str()?).ok()
}

fn later(world: &mut World, seconds: i64) {
    world.now += SignedDuration::from_secs(seconds);
}

#[test]
fn replacements_back_off_and_their_count_and_cause_stay_until_the_cluster_has_been_stable() {
    for group_name in ["headgroup", "small"] {
        let mut world = running(&[group("small", 1, 1)]);
        let waits = [(); 8].map(|()| {
            later(&mut world, 10);
            let pod = names(&world, group_name).remove(0);
            kill(&mut world, &pod);
            let wait = wait_for_deletion(&mut world, &pod);
            let cause = record(&world).unwrap().cause;
            assert!(cause.contains(&pod) && cause.contains("137 (OOMKilled)"), "{cause}");
            wait
        });
        assert_eq!(waits, [0, 2, 4, 8, 16, 32, 60, 60]);

        world.run_pods();
        later(&mut world, STABLE_SECONDS - 10);
        world.reconcile(usize::MAX);
        assert_eq!(record(&world).unwrap().count, 8);
        world.converge();
        assert_eq!(record(&world), None);
    }
}

#[test]
fn pods_that_die_together_count_once_and_so_does_a_deletion_that_is_tried_again() {
    let mut world = running(&[group("small", 3, 1)]);
    later(&mut world, 10);
    for pod in names(&world, "small") {
        kill(&mut world, &pod);
        for _ in 0..5 {
            world.reconcile(0);
        }
        wait_for_deletion(&mut world, &pod);
    }
    assert_eq!(record(&world).unwrap().count, 1);
}

#[test]
fn a_pod_that_backs_off_holds_up_no_other() {
    let mut world = running(&[group("small", 1, 1)]);
    let earlier = Restarts { count: 9, at: world.now.into(), cause: String::new() };
    world.cluster["metadata"]["annotations"] = json!({RESTARTS: json!(earlier).to_string()});
    let dead = names(&world, "small").remove(0);
    kill(&mut world, &dead);
    world.cluster["spec"]["workerGroupSpecs"][0]["replicas"] = json!(2);
    world.reconcile(usize::MAX);
    assert_eq!(names(&world, "small").len(), 2);
    assert_eq!(wait_for_deletion(&mut world, &dead), 59);
}

#[test]
fn a_dead_pod_waits_for_evidence_only_so_long() {
    let mut world = running(&[group("small", 1, 1)]);
    world.awaits_evidence = true;
    let dead = names(&world, "small").remove(0);
    kill(&mut world, &dead);
    assert_eq!(wait_for_deletion(&mut world, &dead), 15);
}
