use serde_json::{Value, json};

use super::world::World;

/// A service whose head has the port named `serve` at 9000.
fn moved(config: &str, sidecar_port: i32) -> World {
    let container = |name, port| json!({"name": name, "image": "a", "ports": [{"name": name, "containerPort": port}]});
    let head = json!({"template": {"spec": {"containers": [container("serve", 9000), container("side", sidecar_port)]}}});
    let mut world = World::new();
    world.edit(json!({"serveConfigV2": format!("applications: [{{name: one}}]\n{config}")}));
    world.edit(json!({"rayClusterConfig": {"headGroupSpec": head}}));
    world.run(20);
    world
}

#[test]
fn serve_is_told_of_a_moved_port_unless_it_is_a_sidecars_or_the_config_has_one() {
    let options = |config, sidecar| {
        moved(config, sidecar).configs.pop_first().unwrap().1["http_options"].take()
    };
    assert_eq!(options("", 1), json!({"port": 9000}));
    assert_eq!(
        options("http_options: {root_path: /a}", 1),
        json!({"root_path": "/a", "port": 9000})
    );
    assert_eq!(options("http_options: {port: 7000}", 1), json!({"port": 7000}));
    assert_eq!(options("http_options: nonsense", 1), json!("nonsense"));
    assert_eq!(options("", 9000), Value::Null);
}
