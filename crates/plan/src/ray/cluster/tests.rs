mod auth;
mod lifecycle;
mod restarts;

use std::collections::BTreeSet;

use insta::assert_json_snapshot;
use model::ray::keys;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::{Value, json};

use crate::ray::testing::{World, group, merge, name_of};

fn running(groups: &[Value]) -> World {
    let mut world = World::new(groups);
    world.converge();
    world.run_pods();
    world.converge();
    world
}

fn names(world: &World, group: &str) -> Vec<String> {
    world.pods_of(group).into_iter().map(name_of).collect()
}

#[test]
fn a_new_cluster_gets_its_service_then_its_head_then_its_workers() {
    let mut world = World::new(&[group("small", 2, 1)]);
    world.cluster["spec"]["headGroupSpec"]["enableIngress"] = json!(true);
    // The init container's script has its own tests, which run it.
    world.settings.ray.inject_init_container = false;
    for step in ["service", "head", "workers"] {
        assert_json_snapshot!(step, json!(world.plan()));
        world.reconcile(usize::MAX);
    }
}

#[test]
fn a_suspended_cluster_deletes_its_pods() {
    let mut world = running(&[group("small", 1, 1)]);
    world.cluster["spec"]["suspend"] = json!(true);
    assert_json_snapshot!("suspending", json!(world.plan()));
}

#[test]
fn with_the_autoscaler_only_named_workers_go() {
    let mut world = running(&[group("small", 3, 1)]);
    let before = names(&world, "small");
    world.cluster["spec"]["enableInTreeAutoscaling"] = json!(true);
    let edit = json!({"replicas": 1, "scaleStrategy": {"workersToDelete": [before[0]]}});
    merge(&mut world.cluster["spec"]["workerGroupSpecs"][0], &edit);
    world.converge();
    assert_eq!(names(&world, "small"), before[1..]);
}

#[test]
fn a_group_called_headgroup_does_not_count_the_head() {
    assert_eq!(running(&[group("headgroup", 1, 1)]).pods().count(), 2);
}

#[test]
fn a_pod_that_dies_at_once_is_replaced_after_a_pause() {
    let mut world = running(&[]);
    let head = names(&world, "headgroup").remove(0);
    world.delete(&head);
    world.converge();
    let head = names(&world, "headgroup").remove(0);
    world.set_phase(&head, "Failed");
    let plan = world.plan();
    assert!(plan.actions.is_empty() && plan.wake.is_some(), "{plan:?}");
    world.converge();
    assert_ne!(names(&world, "headgroup")[0], head);
}

#[test]
fn a_head_that_must_not_restart_is_kept_for_its_log_and_not_replaced() {
    let mut world = running(&[]);
    world.cluster["metadata"]["annotations"] = json!({keys::NO_HEAD_RESTART: "true"});
    let head = names(&world, "headgroup");
    world.set_phase(&head[0], "Failed");
    world.converge();
    assert_eq!(names(&world, "headgroup"), head);
    world.delete(&head[0]);
    world.converge();
    assert_eq!(world.pods().count(), 0);
}

#[test]
fn a_head_that_must_not_restart_still_comes_back_from_a_suspension() {
    let mut world = running(&[]);
    world.cluster["metadata"]["annotations"] = json!({keys::NO_HEAD_RESTART: "true"});
    for (suspend, pods) in [(true, 0), (false, 1)] {
        world.cluster["spec"]["suspend"] = json!(suspend);
        world.converge();
        assert_eq!(world.pods().count(), pods);
    }
}

/// An external change to the cluster, or a reconcile that stops after some writes.
#[derive(Clone, Debug)]
enum Step {
    Reconcile { writes: usize },
    Scale { group: Index, replicas: u32 },
    SetHosts { group: Index, hosts: u32 },
    SuspendGroup(Index, bool),
    RenameGroup(Index),
    Suspend(bool),
    NameForDeletion { group: Index, pod: Index },
    Fail(Index),
    Delete(Index),
    RunPods,
    FinishDeletions,
}

fn step() -> impl Strategy<Value = Step> {
    let index = any::<Index>;
    prop_oneof![
        10 => (0..8usize).prop_map(|writes| Step::Reconcile { writes }),
        2 => (index(), 0..4u32).prop_map(|(group, replicas)| Step::Scale { group, replicas }),
        1 => (index(), 1..4u32).prop_map(|(group, hosts)| Step::SetHosts { group, hosts }),
        1 => (index(), any::<bool>()).prop_map(|(group, is_on)| Step::SuspendGroup(group, is_on)),
        1 => index().prop_map(Step::RenameGroup),
        1 => any::<bool>().prop_map(Step::Suspend),
        1 => (index(), index()).prop_map(|(group, pod)| Step::NameForDeletion { group, pod }),
        2 => index().prop_map(Step::Fail),
        2 => index().prop_map(Step::Delete),
        3 => Just(Step::RunPods),
        3 => Just(Step::FinishDeletions),
    ]
}

fn take(step: &Step, world: &mut World) {
    let pods: Vec<_> = world.pods().map(name_of).collect();
    let mut edit = |group: &Index, patch| {
        merge(&mut world.cluster["spec"]["workerGroupSpecs"][group.index(2)], &patch)
    };
    match step {
        Step::Reconcile { writes } => drop(world.reconcile(*writes)),
        Step::Scale { group, replicas } => edit(group, json!({"replicas": replicas})),
        Step::SetHosts { group, hosts } => edit(group, json!({"numOfHosts": hosts})),
        Step::SuspendGroup(group, is_on) => edit(group, json!({"suspend": is_on})),
        Step::RenameGroup(group) => {
            edit(group, json!({"groupName": format!("renamed-{}", group.index(2))}))
        }
        Step::Suspend(is_on) => world.cluster["spec"]["suspend"] = json!(is_on),
        Step::RunPods => world.run_pods(),
        Step::FinishDeletions => world.finish_deletions(),
        _ if pods.is_empty() => {}
        Step::NameForDeletion { group, pod } => {
            edit(group, json!({"scaleStrategy": {"workersToDelete": [pod.get(&pods)]}}))
        }
        Step::Fail(pod) => world.set_phase(pod.get::<String>(&pods), "Failed"),
        Step::Delete(pod) => world.delete(pod.get::<String>(&pods)),
    }
}

proptest! {
    #![proptest_config(crate::seeded())]
    #[test]
    fn whatever_happens_plans_converge_on_the_spec(steps in prop::collection::vec(step(), 0..60)) {
        let mut world = World::new(&[group("single", 2, 1), group("multi", 2, 2)]);
        for step in &steps {
            take(step, &mut world);
            prop_assert!(world.pods_of("headgroup").len() <= 1);
        }
        world.converge();
        world.run_pods();
        world.converge();

        let is_suspended = world.cluster["spec"]["suspend"] == true;
        let mut total = usize::from(!is_suspended);
        for group in world.cluster["spec"]["workerGroupSpecs"].as_array().unwrap() {
            let wanted = group["replicas"].as_u64().unwrap() * group["numOfHosts"].as_u64().unwrap();
            let wanted = if is_suspended || group["suspend"] == true { 0 } else { wanted as usize };
            let labels = world.pods_of(group["groupName"].as_str().unwrap()).into_iter().map(|pod| &pod["metadata"]["labels"]);
            let places: BTreeSet<_> = labels.map(|it| (it[keys::REPLICA_INDEX].as_str(), it[keys::HOST_INDEX].as_str())).collect();
            prop_assert_eq!(places.len(), wanted);
            total += wanted;
        }
        prop_assert_eq!(world.pods().count(), total);
        prop_assert!(world.pods().all(|pod| pod["status"]["phase"] == "Running"));
        prop_assert_eq!(&*world.status.state, if is_suspended { "suspended" } else { "ready" });
    }
}
