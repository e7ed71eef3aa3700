//! The port of Serve's HTTP proxies. Serve reads it from its config, and Kubernetes from the port
//! named `serve`.

use serde_json::Value;

use crate::ray::cluster::RayClusterSpec;
use crate::ray::node::Node;

pub const NAME: &str = "serve";
pub const DEFAULT: i32 = 8000;

/// The port at which Services and probes look for the proxy.
pub fn declared(cluster: &RayClusterSpec) -> i32 {
    cluster.head().container().port_named(NAME).unwrap_or(DEFAULT)
}

/// The port that the proxies of this cluster listen on, once it has this config.
pub fn listening(config: &Value, cluster: &RayClusterSpec) -> i64 {
    let declared =
        Some(declared(cluster)).filter(|&port| !is_a_sidecars(&cluster.head(), port.into()));
    let written = &config["http_options"]["port"];
    written
        .as_i64()
        .or_else(|| written.as_str()?.parse().ok())
        .unwrap_or(declared.unwrap_or(DEFAULT).into())
}

/// Such a container may stand in front of Serve, and pass requests on to another port.
pub fn is_a_sidecars(node: &Node, port: i64) -> bool {
    let pod = &node.template.spec;
    let sidecars = pod.containers.iter().skip(1).chain(&pod.init_containers);
    sidecars.flat_map(|it| &it.ports).any(|it| i64::from(it.container_port) == port)
}
