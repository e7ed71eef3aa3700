//! The port of Serve's HTTP proxies. Serve reads it from its config, and Kubernetes from the port
//! named `serve`.

use serde_json::Value;

use crate::ray::cluster::RayClusterSpec;
use crate::ray::node::Node;

pub const NAME: &str = "serve";
pub const DEFAULT: i32 = 8000;

/// The proxy port that Services and probes use.
pub fn declared(cluster: &RayClusterSpec) -> i32 {
    cluster.head().container().port_named(NAME).unwrap_or(DEFAULT)
}

/// The port that the cluster's proxies listen on once this config is applied.
pub fn listening(config: &Value, cluster: &RayClusterSpec) -> i64 {
    let declared =
        Some(declared(cluster)).filter(|&port| !is_a_sidecars(&cluster.head(), port.into()));
    let written = &config["http_options"]["port"];
    written
        .as_i64()
        .or_else(|| written.as_str()?.parse().ok())
        .unwrap_or(declared.unwrap_or(DEFAULT).into())
}

/// Whether a container other than Ray declares `port`. Such a container may be a proxy that
/// forwards to Serve on another port.
pub fn is_a_sidecars(node: &Node, port: i64) -> bool {
    let pod = &node.template.spec;
    let sidecars = pod.containers.iter().skip(1).chain(&pod.init_containers);
    sidecars.flat_map(|it| &it.ports).any(|it| i64::from(it.container_port) == port)
}
