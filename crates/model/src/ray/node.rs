//! What the head and a worker group have in common.

use super::cluster::{RayClusterSpec, WorkerGroupSpec};
use super::keys::{HEAD_GROUP, NodeType};
use crate::StringMap;
use crate::template::{Container, PodTemplate};

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub r#type: NodeType,
    pub group: &'a str,
    pub template: &'a PodTemplate,
    pub params: &'a StringMap,
    pub resources: &'a StringMap,
    pub labels: &'a StringMap,
}

/// A port that a Ray process listens on: the `ray start` flag that sets it, and its default.
#[derive(Clone, Copy)]
pub struct RayPort {
    pub param: &'static str,
    pub default: i32,
}

pub const GCS_PORT: RayPort = RayPort { param: "port", default: 6379 };
pub const DASHBOARD_PORT: RayPort = RayPort { param: "dashboard-port", default: 8265 };
pub const CLIENT_PORT: RayPort = RayPort { param: "ray-client-server-port", default: 10001 };
pub const METRICS_PORT: RayPort = RayPort { param: "metrics-export-port", default: 8080 };
pub const AGENT_PORT: RayPort = RayPort { param: "dashboard-agent-listen-port", default: 52365 };

impl<'a> Node<'a> {
    pub fn container(&self) -> &'a Container {
        self.template.spec.main()
    }

    /// Falls back to the default if the flag is not a number, as with a shell variable.
    pub fn port(&self, port: RayPort) -> i32 {
        let written = self.params.get(port.param).and_then(|value| value.parse::<u16>().ok());
        written.filter(|&number| number != 0).map_or(port.default, i32::from)
    }

    /// The dashboard's port on the head pod.
    pub fn dashboard_port(&self) -> i32 {
        match self.container().port_named("dashboard") {
            Some(declared) if !self.params.contains_key(DASHBOARD_PORT.param) => declared,
            _ => self.port(DASHBOARD_PORT),
        }
    }

    pub fn has_dashboard(&self) -> bool {
        !self
            .params
            .get("include-dashboard")
            .is_some_and(|value| value.eq_ignore_ascii_case("false"))
    }
}

impl RayClusterSpec {
    pub fn head(&self) -> Node<'_> {
        let head = &self.head_group_spec;
        Node {
            r#type: NodeType::Head,
            group: HEAD_GROUP,
            template: &head.template,
            params: &head.ray_start_params,
            resources: &head.resources,
            labels: &head.labels,
        }
    }

    /// The head and every worker group, each with its field path under `path`.
    pub fn nodes<'a>(&'a self, path: &'a str) -> impl Iterator<Item = (String, Node<'a>)> {
        let workers = self.worker_group_specs.iter().enumerate();
        let workers = workers
            .map(move |(index, group)| (format!("{path}.workerGroupSpecs[{index}]"), group.node()));
        std::iter::once((format!("{path}.headGroupSpec"), self.head())).chain(workers)
    }
}

impl WorkerGroupSpec {
    pub fn node(&self) -> Node<'_> {
        Node {
            r#type: NodeType::Worker,
            group: &self.group_name,
            template: &self.template,
            params: &self.ray_start_params,
            resources: &self.resources,
            labels: &self.labels,
        }
    }
}

/// Whether a Kubernetes resource is a GPU, or a slice of one.
pub fn is_gpu(resource: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let slice = resource
        .rsplit_once("nvidia.com/mig-")
        .and_then(|(_, size)| size.strip_suffix("gb")?.split_once("g."));
    resource.ends_with("gpu")
        || slice.is_some_and(|(compute, memory)| is_number(compute) && is_number(memory))
}
