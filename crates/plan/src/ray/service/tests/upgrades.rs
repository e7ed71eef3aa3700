use model::ray::service::notes::RETIRED_AT;
use proptest::prelude::*;
use serde_json::json;

use super::world::{BROKEN, World};

#[test]
fn the_old_cluster_outlasts_the_switch_by_the_delay_even_across_restarts() {
    let mut world = World::serving();
    let old = world.active();
    world.release("two");
    world.run(1);
    assert_eq!(world.condition("UpgradeInProgress"), "True BothActivePendingClustersExist");
    while world.reply() == "one" {
        world.run(1);
    }
    assert_eq!(
        [world.reply(), world.condition("UpgradeInProgress")],
        ["two", "False NoPendingCluster"]
    );
    world.run(30);
    world.answers.clear();
    world.run(30);
    assert_eq!(world.application_of(&old), "one");
    world.run(1);
    assert_eq!(world.names("RayCluster"), [world.active()]);
}

#[test]
fn the_old_pods_are_told_to_close_connections_once_the_service_has_left_them() {
    let mut world = World::serving();
    let old = world.active();
    let is_told = |world: &mut World, cluster: &str| {
        world.child(&format!("{cluster}-head"))["metadata"]["annotations"].get(RETIRED_AT).is_some()
    };
    world.release("two");
    while world.reply() == "one" {
        assert!(!is_told(&mut world, &old));
        world.run(1);
    }
    world.run(2);
    let new = world.active();
    assert_eq!([is_told(&mut world, &old), is_told(&mut world, &new)], [true, false]);
    assert!(world.plan().actions.is_empty());
}

#[test]
fn a_switch_late_in_a_second_does_not_shorten_the_delay() {
    let mut world = World::serving();
    world.now += jiff::SignedDuration::from_millis(900);
    world.release("two");
    while world.reply() == "one" {
        world.run(1);
    }
    world.run(60);
    world.now -= jiff::SignedDuration::from_millis(500);
    world.run(1);
    assert_eq!(world.names("RayCluster").len(), 2);
    world.run(1);
    assert_eq!(world.names("RayCluster"), [world.active()]);
}

#[test]
fn a_broken_cluster_gets_no_traffic_and_goes_when_the_edit_is_undone() {
    let mut world = World::serving();
    let old = world.active();
    world.release(BROKEN);
    world.run(100);
    assert!(
        world.reply() == "one" && world.status.pending.application_statuses[BROKEN].has_failed()
    );
    world.release("one");
    world.run(1);
    assert_eq!(world.names("RayCluster"), [old]);
}

#[test]
fn without_upgrades_only_the_config_is_applied() {
    let by_spec = |world: &mut World| world.edit(json!({"upgradeStrategy": {"type": "None"}}));
    let by_default = |world: &mut World| world.settings.ray.service.zero_downtime = false;
    for switch_off in [by_spec, by_default] {
        let mut world = World::serving();
        switch_off(&mut world);
        world.release("two");
        world.run(20);
        assert_eq!((world.reply(), world.all("RayCluster").len()), ("two".to_owned(), 1));
        assert_eq!(world.all("RayCluster")[0]["spec"]["rayVersion"], "one");
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 24, ..crate::seeded() })]
    #[test]
    fn whatever_the_edits_and_restarts_requests_reach_a_cluster_that_runs_its_own_release(
        events in prop::collection::vec((prop::sample::select(&["one", "two", "three", BROKEN][..]), any::<bool>(), 1..9), 1..8),
    ) {
        let mut world = World::serving();
        world.edit(json!({"rayClusterDeletionDelaySeconds": 0}));
        for (release, restarts, seconds) in events.into_iter().chain([("last", false, 15)]) {
            world.release(release);
            if restarts {
                world.answers.clear();
            }
            for _ in 0..seconds {
                world.run(1);
                let reply = world.reply();
                prop_assert!(!matches!(&*reply, "" | BROKEN) && world.status.conditions.holds("Ready"));
                prop_assert_eq!(&world.child(&world.active())["spec"]["rayVersion"], &json!(reply));
            }
        }
        prop_assert_eq!((world.reply(), world.all("RayCluster").len()), ("last".to_owned(), 1));
    }
}
