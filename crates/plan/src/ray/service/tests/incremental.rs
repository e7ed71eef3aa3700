use model::workload::Stored;
use proptest::prelude::*;
use serde_json::json;

use super::world::{BROKEN, World, view};
use crate::ray::service::Troubles;

fn serving(surge: i32, step: i32) -> World {
    let mut world = World::new();
    let options = json!({"maxSurgePercent": surge, "stepSizePercent": step, "intervalSeconds": 3, "gatewayClassName": "class"});
    world.edit(json!({
        "upgradeStrategy": {"type": "NewClusterWithIncrementalUpgrade", "clusterUpgradeOptions": options},
        "rayClusterConfig": {"enableInTreeAutoscaling": true},
    }));
    world.run(20);
    world
}

/// Each backend's application, its weight, and the capacity that Ray was told.
fn split(world: &World) -> Vec<(String, i64, i64)> {
    let backends = world.all("HTTPRoute")[0]["spec"]["rules"][0]["backendRefs"].as_array().unwrap();
    let describe = |backend: &serde_json::Value| {
        let cluster = backend["name"].as_str().unwrap().strip_suffix("-serve-svc").unwrap();
        let capacity = world
            .configs
            .get(&format!("{cluster}-head"))
            .and_then(|it| it["target_capacity"].as_i64());
        (world.application_of(cluster), backend["weight"].as_i64().unwrap(), capacity.unwrap_or(0))
    };
    backends.iter().map(describe).collect()
}

fn only(application: &str) -> Vec<(String, i64, i64)> {
    vec![(application.to_owned(), 100, 100)]
}

#[test]
fn capacity_leads_and_traffic_follows_at_the_interval() {
    let mut world = serving(50, 25);
    assert_eq!(split(&world), only("one"));
    world.release("two");
    world.run(1);
    assert_eq!(world.all("RayCluster")[1]["spec"]["workerGroupSpecs"][0].get("replicas"), None);

    let (mut states, mut moves) = (Vec::new(), Vec::new());
    while world.status.pending.is_named() {
        let (active, pending) = (&world.status.active, &world.status.pending);
        states.push(
            [active.target_capacity, pending.target_capacity, pending.traffic_routed_percent]
                .map(Option::unwrap),
        );
        moves.extend(pending.last_traffic_migrated_time);
        world.run(1);
    }
    states.dedup();
    moves.dedup();
    let first_half = [[100, 0, 0], [100, 50, 0], [100, 50, 25], [100, 50, 50], [50, 50, 50]];
    assert_eq!(
        states,
        [&first_half[..], &[[50, 100, 50], [50, 100, 75], [50, 100, 100], [0, 100, 100]]].concat()
    );
    assert!(
        moves.len() == 4
            && moves.windows(2).all(|pair| pair[0].plus_seconds(3) <= pair[1].timestamp())
    );
    assert_eq!(split(&world), only("two"));
}

#[test]
fn nothing_moves_to_a_broken_cluster_or_through_a_broken_gateway() {
    for (release, gateway_works) in [(BROKEN, true), ("two", false)] {
        let mut world = serving(50, 25);
        world.gateway_works = gateway_works;
        world.release(release);
        world.run(60);
        assert_eq!(split(&world)[..1], only("one"));
        world.release("one");
        world.run(70);
        assert_eq!((split(&world), world.all("RayCluster").len()), (only("one"), 1));
    }
}

#[test]
fn the_share_of_a_deleted_pending_cluster_goes_back_at_once() {
    let mut world = serving(50, 25);
    world.release("two");
    while world.status.pending.traffic_routed_percent < Some(50) {
        world.run(1);
    }
    world.delete(&world.status.pending.ray_cluster_name.clone());
    world.run(1);
    assert_eq!((split(&world)[0].1, world.status.active.target_capacity), (100, Some(100)));
}

#[test]
fn the_gateways_objection_dates_from_the_last_step_at_the_earliest() {
    let mut world = serving(50, 25);
    let began = world.now;
    world.gateway_works = false;
    world.release("two");
    world.run(5);
    let (service, seen) = (view::<Stored>(&world.service).validate().unwrap(), world.observed());
    let (objection, since) =
        Troubles::of(&service, &world.status, &seen, &world.settings.ray.service).gateway.unwrap();
    assert!(
        objection.starts_with("Gateway demo-gateway lacks the condition Accepted"),
        "{objection}"
    );
    assert_eq!(since.timestamp(), began);
}

#[test]
fn leaving_the_strategy_or_suspending_removes_the_gateway() {
    for edit in [json!({"upgradeStrategy": {"type": "NewCluster"}}), json!({"suspend": true})] {
        let mut world = serving(50, 25);
        world.edit(edit);
        world.run(10);
        let left = world.all("Gateway").len() + world.all("HTTPRoute").len();
        assert_eq!((left, world.status.active.traffic_routed_percent), (0, None));
    }
}

proptest! {
    #![proptest_config(proptest::test_runner::Config { cases: 6, ..crate::seeded() })]
    #[test]
    fn whatever_the_edits_and_restarts_no_cluster_has_more_traffic_than_capacity(
        (surge, step) in (25..=100).prop_flat_map(|surge| (Just(surge), 20..=surge)),
        events in prop::collection::vec((prop::sample::select(&["one", "two", "three", BROKEN][..]), 1..40), 1..5),
    ) {
        let mut world = serving(surge, step);
        for (release, seconds) in events.into_iter().chain([("last", 150)]) {
            world.release(release);
            world.answers.clear();
            for _ in 0..seconds {
                world.run(1);
                let split = split(&world);
                prop_assert_eq!(split.iter().map(|(_, weight, _)| weight).sum::<i64>(), 100);
                for (application, weight, capacity) in split.iter().filter(|(_, weight, _)| *weight > 0) {
                    prop_assert!(weight <= capacity && !matches!(&**application, "" | BROKEN), "{:?}", split);
                }
                for cluster in world.all("RayCluster") {
                    let application = world.application_of(cluster["metadata"]["name"].as_str().unwrap());
                    prop_assert!(application.is_empty() || cluster["spec"]["rayVersion"] == application);
                }
            }
        }
        prop_assert_eq!(split(&world), only("last"));
    }
}
