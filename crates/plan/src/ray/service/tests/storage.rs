use model::ray::keys::STORAGE_NAMESPACE;
use model::ray::service::notes::OWN_STORAGE;
use serde_json::{Value, json};

use super::world::World;
use crate::ray::testing::merge;

const NAMESPACE: &str = "/spec/gcsFaultToleranceOptions/externalStorageNamespace";
const ENV: &str = "/spec/headGroupSpec/template/spec/containers/0/env";

fn with_options(options: Value) -> Value {
    json!({"spec": {"rayClusterConfig": {"gcsFaultToleranceOptions": options}}})
}

fn with_variable(mut variable: Value) -> Value {
    variable["name"] = json!("RAY_external_storage_namespace");
    let head = json!({"template": {"spec": {"containers": [{"name": "ray", "image": "ray", "env": [variable]}]}}});
    let mut service = with_options(json!({"redisAddress": "redis"}));
    merge(&mut service, &json!({"spec": {"rayClusterConfig": {"headGroupSpec": head}}}));
    service
}

fn edit_in_place(world: &mut World) {
    world.service["spec"]["rayClusterConfig"]["workerGroupSpecs"][0]["maxReplicas"] = json!(20);
    world.run(2);
    assert_eq!(world.child(&world.active())["spec"]["workerGroupSpecs"][0]["maxReplicas"], 20);
}

#[test]
fn no_two_clusters_share_storage_however_the_spec_names_it() {
    let on_claim = |folder| json!({"backend": "rocksdb", "storage": {"claimName": "state", "subPath": folder}});
    let cases = [
        (
            with_options(json!({"redisAddress": "redis", "externalStorageNamespace": "shop"})),
            NAMESPACE.into(),
            "shop-",
        ),
        (
            json!({"metadata": {"annotations": {"ray.io/ft-enabled": "true", STORAGE_NAMESPACE: "shop"}}}),
            "/metadata/annotations/ray.io~1external-storage-namespace".into(),
            "shop-",
        ),
        (with_variable(json!({"value": "shop"})), format!("{ENV}/0/value"), "shop-"),
        (
            with_variable(json!({"valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}})),
            format!("{ENV}/1/value"),
            "$(HELIOSTAT_STORAGE_NAMESPACE)-",
        ),
        (with_options(on_claim("")), "/spec/gcsFaultToleranceOptions/storage/subPath".into(), ""),
        (
            with_options(on_claim("gcs/")),
            "/spec/gcsFaultToleranceOptions/storage/subPath".into(),
            "gcs/",
        ),
    ];
    for (service, pointer, prefix) in cases {
        let mut world = World::new();
        merge(&mut world.service, &service);
        world.run(20);
        edit_in_place(&mut world);
        world.release("two");
        world.run(2);
        let names = world.names("RayCluster");
        assert_eq!(names.len(), 2, "{service}");
        for name in names {
            assert_eq!(
                world.child(&name).pointer(&pointer),
                Some(&json!(format!("{prefix}{name}"))),
                "{service}"
            );
        }
    }
}

#[test]
fn a_cluster_that_was_made_with_the_shared_name_keeps_it() {
    let mut world = World::new();
    merge(
        &mut world.service,
        &with_options(json!({"redisAddress": "redis", "externalStorageNamespace": "shop"})),
    );
    world.run(20);
    let name = world.active();
    merge(world.child(&name), &json!({"metadata": {"annotations": {OWN_STORAGE: null}}}));
    *world.child(&name).pointer_mut(NAMESPACE).unwrap() = json!("shop");
    edit_in_place(&mut world);
    assert_eq!(world.child(&name).pointer(NAMESPACE).unwrap(), "shop");
    assert_eq!(world.names("RayCluster"), [name]);
}
