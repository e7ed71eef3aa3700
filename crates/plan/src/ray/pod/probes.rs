//! Default probes.

use model::ray::cluster::RayClusterSpec;
use model::ray::keys::NodeType;
use model::ray::node::{AGENT_PORT, Node};
use model::ray::service::ports;
use model::template::Container;
use serde_json::{Value, json};

use crate::ray::scripts;
use crate::shell;

const STARTUP: &str = "startupProbe";
const LIVENESS: &str = "livenessProbe";
const READINESS: &str = "readinessProbe";

pub fn add(ray: &mut Container, node: &Node, cluster: &RayClusterSpec, is_for_a_ray_service: bool) {
    let timed = |mut probe: Value, delay: u32, period: u32, failures: u32| {
        probe["initialDelaySeconds"] = json!(delay);
        probe["timeoutSeconds"] = json!(if node.r#type == NodeType::Head { 5 } else { 2 });
        probe["periodSeconds"] = json!(period);
        probe["successThreshold"] = json!(1);
        probe["failureThreshold"] = json!(failures);
        probe
    };
    // The kubelet probes readiness as soon as the startup probe passes, so the pod is ready within
    // a second of Ray. The startup probe waits as long as the liveness probe would. It is omitted
    // if the user wrote any probe, since ours may be unable to pass.
    let is_watched_closely =
        [STARTUP, LIVENESS, READINESS].iter().all(|probe| !ray.rest.contains_key(*probe));
    if is_watched_closely {
        ray.rest.insert(STARTUP.to_owned(), timed(handler(node, cluster), 0, 1, 630));
    }
    ray.rest.entry(LIVENESS).or_insert_with(|| timed(handler(node, cluster), 30, 5, 120));
    let delay = if is_watched_closely { 0 } else { 10 };
    ray.rest.entry(READINESS).or_insert_with(|| {
        match is_for_a_ray_service && node.r#type == NodeType::Worker {
            true => timed(proxy_handler(node, cluster), delay, 5, 1),
            false => timed(handler(node, cluster), delay, 5, 10),
        }
    });
}

fn proxy_handler(node: &Node, cluster: &RayClusterSpec) -> Value {
    // Serve uses the same port on all nodes, so a worker that declares none uses the head's.
    let serve = node.container().port_named(ports::NAME);
    let (agent, serve) = (node.port(AGENT_PORT), serve.unwrap_or(ports::declared(cluster)));
    exec(&format!(
        "is_healthy localhost {agent} /api/local_raylet_healthz && is_healthy localhost {serve} /-/healthz"
    ))
}

fn handler(node: &Node, cluster: &RayClusterSpec) -> Value {
    let agent_port = node.port(AGENT_PORT);
    if cluster.ray_is_at_least(2, 53) {
        return json!({"httpGet": {"path": "/api/healthz", "port": agent_port}});
    }
    let mut checks = format!("is_healthy localhost {agent_port} /api/local_raylet_healthz");
    if node.r#type == NodeType::Head && node.has_dashboard() {
        checks += &format!(" && is_healthy localhost {} /api/gcs_healthz", node.dashboard_port());
    }
    exec(&checks)
}

fn exec(checks: &str) -> Value {
    let flags = format!("-{}", shell::WITHOUT_BASH_ENV);
    json!({"exec": {"command": ["bash", flags, shell::script(&[scripts::HTTP]) + checks]}})
}
