//! Default liveness and readiness probes.

use model::ray::cluster::RayClusterSpec;
use model::ray::keys::NodeType;
use model::ray::node::{AGENT_PORT, Node};
use model::template::Container;
use serde_json::{Value, json};

use crate::ray::scripts;
use crate::shell;

pub fn add(ray: &mut Container, node: &Node, cluster: &RayClusterSpec, is_for_a_ray_service: bool) {
    let gates_traffic = is_for_a_ray_service && node.r#type == NodeType::Worker;
    for (field, delay, failures) in [("livenessProbe", 30, 120), ("readinessProbe", 10, 10)] {
        ray.rest.entry(field).or_insert_with(|| {
            let asks_the_proxy = gates_traffic && field == "readinessProbe";
            let mut probe = if asks_the_proxy { proxy_handler(node) } else { handler(node, cluster) };
            probe["initialDelaySeconds"] = json!(delay);
            probe["timeoutSeconds"] = json!(if node.r#type == NodeType::Head { 5 } else { 2 });
            probe["periodSeconds"] = json!(5);
            probe["successThreshold"] = json!(1);
            probe["failureThreshold"] = json!(if asks_the_proxy { 1 } else { failures });
            probe
        });
    }
}

fn proxy_handler(node: &Node) -> Value {
    let (agent, serve) = (node.port(AGENT_PORT), node.container().port_named("serve").unwrap_or(8000));
    let checks =
        format!("is_healthy localhost {agent} /api/local_raylet_healthz && is_healthy localhost {serve} /-/healthz");
    json!({"exec": {"command": ["bash", "-c", shell::script(&[scripts::HTTP]) + &checks]}})
}

fn handler(node: &Node, cluster: &RayClusterSpec) -> Value {
    let agent_port = node.port(AGENT_PORT);
    if cluster.ray_is_at_least(2, 53) {
        return json!({"httpGet": {"path": "/api/healthz", "port": agent_port}});
    }
    let mut script = shell::script(&[scripts::HTTP]);
    script += &format!("is_healthy localhost {agent_port} /api/local_raylet_healthz");
    if node.r#type == NodeType::Head && node.has_dashboard() {
        script += &format!(" && is_healthy localhost {} /api/gcs_healthz", node.dashboard_port());
    }
    json!({"exec": {"command": ["bash", "-c", script]}})
}
