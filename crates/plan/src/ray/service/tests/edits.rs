use serde_json::{Value, json};

use super::world::World;
use crate::ray::service::shape::Shape;
use crate::ray::testing::{group, template};

fn edit_group(world: &mut World, field: &str, value: Value) {
    world.service["spec"]["rayClusterConfig"]["workerGroupSpecs"][0][field] = value;
    world.edit(json!({}));
    world.run(3);
}

fn live_group(world: &mut World) -> &mut Value {
    &mut world.child(&world.active())["spec"]["workerGroupSpecs"][0]
}

/// The expected digests are from `printf JSON | sha256sum`, on the two normalized parts.
#[test]
fn stored_shapes_never_change() {
    let plain =
        json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group("a", 2, 1)]});
    assert_eq!(Shape::of(&plain).to_string(), "v1:0a3fcaf35a4c37ad,e651b44d51484885");

    let mut padded = plain.clone();
    padded["suspend"] = json!(true);
    padded["headGroupSpec"]["template"]["metadata"] = json!({"creationTimestamp": null});
    padded["headGroupSpec"]["template"]["spec"]["tolerations"] = json!([{"key": "gpu"}]);
    padded["workerGroupSpecs"][0]["priority"] = json!(0);
    assert_eq!(Shape::of(&padded), Shape::of(&plain));
    assert_eq!(Shape::parse("v2:abc"), None);
}

#[test]
fn bounds_tolerations_and_new_groups_are_applied_in_place_and_keep_an_autoscaled_count() {
    let mut world = World::serving();
    live_group(&mut world)["replicas"] = json!(7);
    edit_group(&mut world, "maxReplicas", json!(20));
    let mut tolerant = template();
    tolerant["spec"]["tolerations"] = json!([{"key": "gpu"}]);
    edit_group(&mut world, "template", tolerant.clone());
    world.service["spec"]["rayClusterConfig"]["workerGroupSpecs"]
        .as_array_mut()
        .unwrap()
        .push(group("b", 4, 1));
    world.run(3);

    let [cluster] = world.all("RayCluster")[..] else { panic!("an upgrade began") };
    let groups = &cluster["spec"]["workerGroupSpecs"];
    assert_eq!(
        [&groups[0]["replicas"], &groups[0]["maxReplicas"], &groups[1]["replicas"]],
        [7, 20, 4]
    );
    assert_eq!(groups[0]["template"], tolerant);

    edit_group(&mut world, "replicas", json!(3));
    assert_eq!(live_group(&mut world)["replicas"], 3);
}

#[test]
fn a_clusters_own_suspend_stays_until_the_user_edits_that_field() {
    let mut world = World::new();
    world.edit(json!({"rayClusterConfig": {"suspend": true}}));
    world.run(20);
    let cluster = world.active();
    world.child(&cluster)["spec"]["suspend"] = json!(false);
    edit_group(&mut world, "maxReplicas", json!(20));
    assert_eq!(world.child(&cluster)["spec"]["suspend"], false);
    for suspend in [false, true] {
        world.edit(json!({"rayClusterConfig": {"suspend": suspend}}));
        world.run(1);
        assert_eq!(world.child(&cluster)["spec"]["suspend"], suspend);
    }
}

#[test]
fn a_queues_eviction_suspends_the_active_cluster_though_it_edits_the_templates_too() {
    let mut world = World::serving();
    let (cluster, admitted) = (world.active(), world.service["spec"].clone());
    let evicted = json!({"template": {"spec": {"nodeSelector": {"a": "b"}}}});
    world.edit(json!({"rayClusterConfig": {"suspend": true, "headGroupSpec": evicted}}));
    world.run(1);
    assert!(world.all("RayCluster").iter().all(|cluster| cluster["spec"]["suspend"] == true));
    world.service["spec"] = admitted;
    world.edit(json!({}));
    world.run(1);
    assert_eq!(world.child(&cluster)["spec"].get("suspend"), None);
}

#[test]
fn a_template_that_changed_while_suspended_runs_after_the_resume_whatever_the_strategy() {
    let steps = json!({"stepSizePercent": 1, "intervalSeconds": 60, "gatewayClassName": "a"});
    for r#type in ["None", "NewCluster", "NewClusterWithIncrementalUpgrade"] {
        let mut world = World::new();
        let strategy = json!({"type": r#type, "clusterUpgradeOptions": steps});
        world.edit(json!({"upgradeStrategy": strategy, "rayClusterConfig": {"enableInTreeAutoscaling": true}}));
        world.run(20);
        world.edit(json!({"rayClusterConfig": {"suspend": true}}));
        world.run(5);
        world.release("two");
        world.run(5);
        world.edit(json!({"rayClusterConfig": {"suspend": false}}));
        world.run(90);
        let [cluster] = world.all("RayCluster")[..] else {
            panic!("{type}: {:?}", world.names("RayCluster"))
        };
        assert_eq!(
            [&cluster["spec"]["rayVersion"], &cluster["spec"]["suspend"]],
            [&json!("two"), &json!(false)]
        );
        assert_eq!(
            [world.application_of(&world.active()), world.condition("Ready")],
            ["two", "True NonZeroServeEndpoints"]
        );
    }
}

#[test]
fn another_operators_cluster_is_adopted_unless_the_spec_was_edited_meanwhile() {
    for (is_edited, clusters) in [(false, 1), (true, 2)] {
        let mut world = World::serving();
        world.child(&world.active())["metadata"]["annotations"] =
            json!({"ray.io/kuberay-version": "v1.7.0"});
        world.answers.clear();
        let old = world.active();
        live_group(&mut world)["replicas"] = json!(7);
        if is_edited {
            world.release("two");
        } else {
            live_group(&mut world)["template"]["metadata"] =
                json!({"labels": {"added-by": "a-webhook"}});
        }
        world.run(20);
        assert_eq!(
            (world.all("RayCluster").len(), &*world.application_of(&old)),
            (clusters, "one")
        );
        assert_eq!(world.child(&old)["spec"]["workerGroupSpecs"][0]["replicas"], 7);
    }
}

#[test]
fn a_fixed_name_and_node_port_go_to_the_service_that_follows_the_active_cluster() {
    let mut world = World::new();
    let spec = json!({"type": "NodePort", "ports": [{"name": "dashboard", "port": 8265, "nodePort": 30265}]});
    world.edit(
        json!({"rayClusterConfig": {"headGroupSpec": {"headService": {"metadata": {"name": "fixed"}, "spec": spec}}}}),
    );
    world.run(20);
    world.release("two");
    world.run(20);
    let active = world.active();
    let fixed = &world.child("fixed")["spec"];
    assert_eq!(
        [&fixed["selector"]["ray.io/cluster"], &fixed["ports"][0]["nodePort"]],
        [&json!(active), &json!(30265)]
    );
    let own = world.child(&active)["spec"].to_string();
    assert!(world.reply() == "two" && !own.contains("fixed") && !own.contains("30265"), "{own}");
}

#[test]
fn an_edit_to_the_serve_service_needs_no_upgrade() {
    let mut world = World::serving();
    let port = json!({"name": "serve", "port": 80, "targetPort": 8000});
    world.edit(json!({"serveService": {"spec": {"type": "LoadBalancer", "ports": [port], "selector": {"a": "b"}}}}));
    world.run(1);
    let selector = json!({"ray.io/cluster": world.active(), "ray.io/serve": "true"});
    assert_eq!(
        world.child("demo-serve-svc")["spec"],
        json!({"type": "LoadBalancer", "ports": [port], "selector": selector})
    );

    world.edit(json!({"serveService": {"metadata": {"name": "front"}}}));
    world.run(1);
    assert_eq!(world.names("Service"), ["demo-head-svc", "front"]);
}
