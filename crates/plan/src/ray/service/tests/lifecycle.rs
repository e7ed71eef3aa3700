use model::ray::service::notes::UNREACHABLE_SINCE;
use serde_json::json;

use super::world::{BROKEN, REFUSED, World};

#[test]
fn services_appear_only_once_the_applications_run() {
    let mut world = World::new();
    world.configure(BROKEN);
    world.run(20);
    assert_eq!(
        (world.names("Service").len(), &*world.condition("Ready")),
        (0, "False Initializing")
    );

    world.configure("mended");
    world.run(10);
    assert_eq!(world.names("Service"), ["demo-head-svc", "demo-serve-svc"]);
    assert_eq!([world.reply(), world.condition("Ready")], ["mended", "True NonZeroServeEndpoints"]);
    assert_eq!((&*world.status.service_status, world.status.num_serve_endpoints), ("Running", 1));
    assert_eq!(world.names("RayCluster"), [world.active()]);
}

#[test]
fn ray_is_asked_rarely_when_steady_and_at_once_when_a_pod_changes() {
    let mut world = World::serving();
    let (status, before) = (world.status.clone(), world.asked.len());
    world.run(60);
    assert_eq!((world.asked.len() - before, &world.status), (60 / 30 + 60 / 10, &status));

    while world.plan().ray_calls.is_empty() {
        world.run(1);
    }
    world.run(3);
    assert_eq!(world.plan().ray_calls.len(), 0);
    let now = world.now;
    world.child(&world.active())["status"] = json!({"lastUpdateTime": now});
    assert_eq!(world.plan().ray_calls.len(), 2);
}

#[test]
fn a_config_that_is_refused_or_unreadable_leaves_the_application_alone() {
    for config in [format!("applications: [{{name: {REFUSED}}}]"), "a: [".to_owned()] {
        let mut world = World::serving();
        world.edit(json!({"serveConfigV2": config}));
        world.run(40);
        assert_eq!(
            [world.reply(), world.condition("Ready")],
            ["one", "True NonZeroServeEndpoints"]
        );
        assert!(
            world.asked.iter().filter(|it| json!(it).to_string().contains(REFUSED)).count() <= 1
        );

        // A head that loses its state is sent the last accepted config again.
        world.configs.clear();
        world.run(40);
        assert_eq!(world.reply(), "one");
    }
}

#[test]
fn the_head_leaves_the_service_after_two_failed_checks_and_not_one() {
    let mut world = World::serving();
    world.failing_ports = vec![8000];
    while world.plan().ray_calls.iter().all(|it| it.dashboard.port != 8000) {
        world.run(1);
    }
    world.run(1);
    assert!(world.plan().actions.is_empty());
    world.run(3);
    assert_eq!(
        [&*world.condition("Ready"), &world.status.service_status],
        ["False ZeroServeEndpoints", ""]
    );

    world.failing_ports.clear();
    world.run(5);
    assert_eq!(world.status.num_serve_endpoints, 1);
    world.edit(json!({"excludeHeadPodFromServeSvc": true}));
    world.run(2);
    assert_eq!(world.status.num_serve_endpoints, 0);
}

#[test]
fn a_silent_dashboard_is_noted_and_costs_no_request() {
    let mut world = World::serving();
    let note = |world: &mut World| {
        world.child(&world.active())["metadata"]["annotations"][UNREACHABLE_SINCE].clone()
    };
    world.failing_ports = vec![8265];
    world.run(35);
    let since = note(&mut world);
    world.run(10);
    assert!(
        since.is_string() && note(&mut world) == since && world.status.num_serve_endpoints == 1
    );
    world.failing_ports.clear();
    world.run(5);
    assert_eq!(note(&mut world), "");
}

#[test]
fn a_suspension_is_finished_even_if_withdrawn() {
    let mut world = World::serving();
    let first = world.active();
    world.edit(json!({"suspend": true}));
    world.run(1);
    assert_eq!([world.condition("Suspending"), world.active()], ["True SuspendRequested", ""]);
    world.edit(json!({"suspend": false}));
    world.run(2);
    assert_eq!((&*world.condition("Suspended"), world.children.len()), ("True SuspendComplete", 0));
    world.run(20);
    assert_eq!([world.condition("Suspended"), world.reply()], ["False RayServiceResumed", "one"]);
    assert_ne!(world.active(), first);
}

#[test]
fn the_timeout_ends_a_first_start_for_good_and_spares_an_upgrade() {
    let run = |mut world: World| {
        world.service["metadata"]["annotations"] = json!({"ray.io/initializing-timeout": "30s"});
        world.release(BROKEN);
        world.run(31);
        world.release("two");
        world.run(90);
        (world.condition("Ready"), world.names("RayCluster").len())
    };
    assert_eq!(run(World::new()), ("False InitializingTimeout".to_owned(), 0));
    assert_eq!(run(World::serving()), ("True NonZeroServeEndpoints".to_owned(), 1));
}

#[test]
fn an_active_cluster_that_is_deleted_is_replaced() {
    let mut world = World::serving();
    world.delete(&world.active());
    world.run(1);
    assert_eq!(world.condition("UpgradeInProgress"), "Unknown NoActiveCluster");
    world.run(20);
    assert_eq!([world.reply(), world.condition("Ready")], ["one", "True NonZeroServeEndpoints"]);
}
