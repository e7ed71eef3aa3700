//! Which clusters get a token, and that all their containers agree.

use model::annotations::UPGRADE_STRATEGY;
use model::ray::options::AuthMode;

use super::*;

const HEAD_CONTAINER: &str = "/spec/headGroupSpec/template/spec/containers/0";
const GENERATED: &str = "token demo";

/// A cluster with an autoscaler. `spec` and `head` are merged into its spec and its head container.
fn cluster(spec: &Value, head: &Value) -> World {
    let mut world = World::new(&[group("small", 1, 1)]);
    world.cluster["spec"]["enableInTreeAutoscaling"] = json!(true);
    merge(&mut world.cluster["spec"], spec);
    merge(world.cluster.pointer_mut(HEAD_CONTAINER).unwrap(), head);
    world
}

fn start(world: &mut World) {
    world.converge();
    world.run_pods();
    world.converge();
}

/// The distinct auth settings of all containers: the mode, and the token's Secret or value.
fn given(world: &World) -> Vec<String> {
    let containers = world.pods().flat_map(|pod| pod["spec"]["containers"].as_array().unwrap());
    let describe = |container: &Value| {
        let values = ["RAY_AUTH_MODE", "RAY_AUTH_TOKEN"].into_iter().filter_map(|name| {
            let variable = container["env"].as_array()?.iter().find(|it| it["name"] == name)?;
            variable["value"].as_str().or(variable["valueFrom"]["secretKeyRef"]["name"].as_str())
        });
        values.collect::<Vec<_>>().join(" ")
    };
    Vec::from_iter(containers.map(describe).collect::<BTreeSet<_>>())
}

fn has_secret(world: &World) -> bool {
    world.children.iter().any(|child| child["kind"] == "Secret")
}

#[test]
fn every_container_gets_what_the_head_the_options_or_the_release_ask_for() {
    let mode = |mode: &str| json!({"name": "RAY_AUTH_MODE", "value": mode});
    let own_token = json!({"name": "RAY_AUTH_TOKEN", "value": "mine"});
    let (newest, none) = (json!({"rayVersion": "2.61.0"}), json!({}));
    let cases = [
        (newest.clone(), none.clone(), GENERATED),
        (json!({"rayVersion": null}), json!({"image": "rayproject/ray:2.61.0-py311"}), GENERATED),
        (json!({"rayVersion": "2.60.0"}), none.clone(), ""),
        (json!({"rayVersion": null}), none.clone(), ""),
        (
            json!({"rayVersion": "2.61.0", "authOptions": {"mode": "disabled"}}),
            none.clone(),
            "disabled",
        ),
        (newest.clone(), json!({"env": [mode("disabled")]}), "disabled"),
        (json!({"authOptions": {"mode": "token"}}), json!({"env": [mode("disabled")]}), "disabled"),
        (newest.clone(), json!({"env": [own_token]}), "token mine"),
        (none.clone(), json!({"env": [mode("token"), own_token]}), "token mine"),
        (none.clone(), json!({"env": [mode("token")]}), GENERATED),
        (
            newest,
            json!({"env": [mode("token")], "envFrom": [{"secretRef": {"name": "mine"}}]}),
            "token",
        ),
    ];
    for (spec, head, expected) in cases {
        let mut world = cluster(&spec, &head);
        start(&mut world);
        assert_eq!(
            (given(&world), has_secret(&world)),
            (vec![expected.to_owned()], expected == GENERATED),
            "{spec} {head}"
        );
    }
}

#[test]
fn the_operators_defaults_fill_in_only_what_the_spec_leaves_open() {
    for (version, expected) in [(None, GENERATED), (Some("2.55.1"), "")] {
        let mut world = cluster(&json!({"rayVersion": version}), &json!({}));
        world.settings.ray.auth_mode = Some(AuthMode::Token);
        start(&mut world);
        assert_eq!(given(&world), [expected]);
    }
    let mut world = cluster(&json!({"rayVersion": "2.61.0"}), &json!({}));
    let defaults =
        json!({"defaultContainerEnvs": [{"name": "RAY_AUTH_MODE", "value": "disabled"}]});
    world.settings.ray.pod_defaults = serde_json::from_value(defaults).unwrap();
    start(&mut world);
    assert_eq!(given(&world), ["disabled"]);
}

/// A cluster whose pods were created before token authentication became the default.
fn from_before_the_default() -> World {
    let mut world = cluster(&json!({"rayVersion": null}), &json!({}));
    world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate"});
    start(&mut world);
    world.settings.ray.auth_mode = Some(AuthMode::Token);
    world
}

#[test]
fn a_new_default_neither_restarts_nor_splits_a_running_cluster() {
    let mut world = from_before_the_default();
    assert!(!world.reconcile(usize::MAX));
    world.cluster["spec"]["workerGroupSpecs"][0]["replicas"] = json!(2);
    start(&mut world);
    world.delete(&names(&world, "headgroup")[0]);
    start(&mut world);
    assert_eq!(
        (world.pods().count(), given(&world), has_secret(&world)),
        (3, vec![String::new()], false)
    );
}

#[test]
fn a_cluster_that_never_came_up_gets_the_default_with_its_next_head() {
    let mut world = from_before_the_default();
    world.set_phase(&names(&world, "small")[0], "Pending");
    world.delete(&names(&world, "headgroup")[0]);
    start(&mut world);
    assert_eq!((world.pods().count(), given(&world)), (2, vec![GENERATED.to_owned()]));
}

#[test]
fn the_operator_calls_a_head_with_the_token_that_it_was_started_with() {
    let mut world = cluster(&json!({"rayVersion": "2.61.0"}), &json!({}));
    world.cluster["metadata"]["annotations"] = json!({UPGRADE_STRATEGY: "RollingUpdate"});
    start(&mut world);
    world.cluster["spec"]["authOptions"] = json!({"mode": "disabled"});
    world.reconcile(usize::MAX);
    assert_eq!(world.plan().ray_calls[0].dashboard.token_secret.as_deref(), Some("demo"));
}
