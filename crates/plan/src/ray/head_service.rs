//! The head Service. A RayCluster has one, and so does its RayJob or RayService.

use model::ray::cluster::RayClusterSpec;
use model::ray::keys::{self, NodeType};
use model::ray::node::{CLIENT_PORT, DASHBOARD_PORT, GCS_PORT, METRICS_PORT, Node};
use model::template::{Protocol, ServicePort, ServiceSpec, ServiceTemplate};
use model::view::Service;
use model::{StringMap, string_map};

use super::pod;
use crate::Settings;

const SERVE_PORT: i32 = 8000;

/// The caller adds the name and labels. `needs_dashboard` exposes the dashboard port even if the
/// head does not declare it.
pub fn for_head(
    cluster: &str,
    spec: &RayClusterSpec,
    needs_dashboard: bool,
    settings: &Settings,
) -> ServiceTemplate {
    let group = &spec.head_group_spec;
    let head = spec.head();
    let mut service = group.head_service.clone().unwrap_or_default();
    service.spec.selector = selector(cluster, &head);
    if service.spec.r#type.is_empty() {
        service.spec.r#type.clone_from(&group.service_type);
    }
    if group.head_service.is_none()
        && matches!(&*service.spec.r#type, "" | "ClusterIP")
        && !settings.ray.head_cluster_ip
    {
        make_headless(&mut service.spec);
    }

    let mut wanted = head_ports(&head);
    // Undeclared ports are not exposed, unless the cluster cannot work without them.
    if !spec.worker_group_specs.is_empty() && service.spec.cluster_ip != "None" {
        wanted.push(port("gcs-server", head.port(GCS_PORT)));
    }
    if needs_dashboard {
        wanted.push(port("dashboard", head.dashboard_port()));
    }
    service.spec.ports =
        without_clashes(std::mem::take(&mut service.spec.ports).into_iter().chain(wanted));
    service
}

pub fn make_headless(spec: &mut ServiceSpec) {
    spec.cluster_ip = "None".to_owned();
    spec.publish_not_ready_addresses = true;
}

/// The values come from the pod's labels, which the user may have overridden.
fn selector(cluster: &str, head: &Node) -> StringMap {
    let mut labels = pod::labels(cluster, head);
    let selected =
        [keys::CLUSTER, keys::NODE_TYPE, keys::IDENTIFIER, keys::APP_NAME, keys::CREATED_BY];
    labels.retain(|key, _| selected.contains(&key.as_str()));
    labels
}

pub fn head_labels(owner: &str) -> StringMap {
    let identifier = model::ray::names::identifier(owner, NodeType::Head);
    string_map([(keys::NODE_TYPE, NodeType::Head.as_str()), (keys::IDENTIFIER, &identifier)])
}

/// The head's declared ports, or Ray's default ports if it declares none, plus the metrics port.
/// Sorted by name.
pub fn head_ports(head: &Node) -> Vec<ServicePort> {
    let declared = head.container().ports.iter().map(|declared| {
        let number = declared.container_port;
        let name =
            if declared.name.is_empty() { format!("{number}-port") } else { declared.name.clone() };
        let is_tcp = declared.protocol.is_tcp();
        let port = ServicePort { protocol: declared.protocol.clone(), ..port(&name, number) };
        ServicePort { app_protocol: port.app_protocol.clone().filter(|_| is_tcp), ..port }
    });
    let mut ports: Vec<_> = declared.collect();
    if ports.is_empty() {
        ports = vec![
            port("client", head.port(CLIENT_PORT)),
            port("dashboard", head.port(DASHBOARD_PORT)),
            port("gcs-server", head.port(GCS_PORT)),
            port("serve", SERVE_PORT),
        ];
    }
    ports.push(port("metrics", head.port(METRICS_PORT)));
    let mut ports = without_clashes(ports);
    ports.sort_by(|a, b| a.name.cmp(&b.name));
    ports
}

fn port(name: &str, number: i32) -> ServicePort {
    let app_protocol = Some("tcp".to_owned());
    ServicePort {
        name: name.to_owned(),
        port: number,
        protocol: Protocol::Tcp,
        app_protocol,
        ..ServicePort::default()
    }
}

/// Names unnamed ports, and drops a port that repeats an earlier name or number. The API server
/// would reject the Service otherwise.
fn without_clashes(ports: impl IntoIterator<Item = ServicePort>) -> Vec<ServicePort> {
    let mut kept: Vec<ServicePort> = Vec::new();
    for mut port in ports {
        if port.name.is_empty() {
            port.name = format!("{}-port", port.port);
        }
        let clashes = |other: &ServicePort| {
            other.name == port.name || (other.port, &other.protocol) == (port.port, &port.protocol)
        };
        if !kept.iter().any(clashes) {
            kept.push(port);
        }
    }
    kept
}

/// The port at which clients of this Service find the dashboard.
pub fn dashboard_port(service: &Service, head: &Node) -> i32 {
    let named = service.spec.ports.iter().find(|port| port.name == "dashboard");
    // A headless Service resolves to the pod's IP, so it cannot remap ports.
    named.filter(|_| !service.is_headless()).map_or(head.dashboard_port(), |port| port.port)
}
