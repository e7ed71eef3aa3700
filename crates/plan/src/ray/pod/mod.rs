//! Builds a Ray pod from a group's template.

pub mod auth;
mod defaults;
mod env;
pub mod fault_tolerance;
mod probes;
pub mod security;
pub mod sidecars;
mod start;
#[cfg(test)]
mod tests;

use auth::Auth;
pub use defaults::PodDefaults;
use model::kind::Kind;
use model::names::{digest, label_value};
use model::ray::cluster::RayCluster;
use model::ray::drift::Digests;
use model::ray::keys::{self, NodeType};
use model::ray::lifecycle::LifecyclePolicy;
use model::ray::names;
use model::ray::node::{AGENT_PORT, GCS_PORT, METRICS_PORT, Node};
use model::template::{Container, ContainerPort, PodSpec, PodTemplate, Resources, Rest};
use model::view::Service;
use model::{StringMap, string_map};
use serde_json::{Value, json};

use super::service::middleware;
use super::{gang, scripts};
use crate::{Settings, shell};

/// The cluster-wide inputs for building a pod.
pub struct PodBuilder<'a> {
    pub cluster: &'a RayCluster,
    pub head_service: &'a Service,
    pub settings: &'a Settings,
    pub lifecycle: LifecyclePolicy,
    pub auth: Auth,
}

impl PodBuilder<'_> {
    pub fn build(&self, node: &Node) -> PodTemplate {
        let mut pod = node.template.clone();
        let start =
            start::command(&Node { params: &self.params(node), ..*node }, &self.head_address());
        self.set_metadata(&mut pod, node);
        if node.r#type == NodeType::Worker && self.settings.ray.inject_init_container {
            pod.spec.init_containers.push(self.wait_for_head(node.container()));
        }
        if !overwrites_command(&pod.metadata.annotations) {
            let setup = if self.is_for_a_ray_service() {
                middleware::mount(&mut pod)
            } else {
                String::new()
            };
            start::run_in(pod.spec.main_mut(), &(setup + &start), self.settings);
        }
        fault_tolerance::configure(&mut pod, self.cluster, node.r#type);
        self.add_credentials(&mut pod.spec, node.r#type);
        self.add_autoscaler(&mut pod.spec, node);
        self.add_collector(&mut pod.spec, node);
        self.settings.ray.pod_defaults.apply(&mut pod, node.r#type);
        self.add_env(&mut pod.spec, node, start);
        add_shared_memory(&mut pod.spec, node);
        add_metrics_port(pod.spec.main_mut(), node);
        if self.settings.ray.inject_probes {
            probes::add(pod.spec.main_mut(), node, &self.cluster.spec, self.is_for_a_ray_service());
        }
        if node.r#type == NodeType::Worker && self.lifecycle.drain_timeout.seconds() > 0 {
            self.add_drain(&mut pod.spec);
        }
        if let Some(scheduler) = &self.settings.ray.scheduler {
            let meta = &self.cluster.meta;
            let name = gang::job_in_charge(scheduler, meta).unwrap_or(&meta.name);
            scheduler.add_to_gang(
                &gang::of(scheduler, meta, name, &self.cluster.spec),
                node.group,
                &mut pod,
            );
        }
        pod
    }

    /// The user's flags, plus those that enabled features require.
    fn params(&self, node: &Node) -> StringMap {
        let mut params = node.params.clone();
        if node.r#type == NodeType::Head {
            params.extend(fault_tolerance::params(self.cluster));
            params.extend(
                self.cluster
                    .spec
                    .enable_in_tree_autoscaling
                    .then(|| ("no-monitor".to_owned(), "true".to_owned())),
            );
        }
        params
    }

    /// Adds the preStop hook that drains the node. A drain can use the whole grace period, so the
    /// user's own hook is left alone unless it is `ray stop`.
    fn add_drain(&self, pod: &mut PodSpec) {
        let grace = grace_seconds(pod);
        let lifecycle = pod.main_mut().rest.entry("lifecycle").or_insert(Value::Null);
        let own = match lifecycle["preStop"]["exec"]["command"].as_array() {
            Some(command) if command.last().is_some_and(|last| last == "ray stop") => {
                command.clone()
            }
            None if lifecycle["preStop"].is_null()
                && (lifecycle.is_null() || lifecycle.is_object()) =>
            {
                Vec::new()
            }
            _ => return,
        };
        let (functions, host) = (shell::script(&[scripts::DRAIN]), shell::quote(&self.head_host()));
        let script = format!("{functions}drain {host} {} {grace}\nexec \"$@\"", self.gcs_port());
        let command = shell::bash("c", self.settings)
            .into_iter()
            .chain([script, "drain".to_owned()])
            .map(Value::from);
        lifecycle["preStop"] = json!({"exec": {"command": command.chain(own).collect::<Value>()}});
    }

    fn is_for_a_ray_service(&self) -> bool {
        self.cluster.meta.label(keys::ORIGIN_KIND) == Some(Kind::RAY_SERVICE.name())
    }

    fn head_host(&self) -> String {
        self.settings.service_host(&self.head_service.meta.name, &self.cluster.meta.namespace)
    }

    fn gcs_port(&self) -> i32 {
        self.cluster.spec.head().port(GCS_PORT)
    }

    fn head_address(&self) -> String {
        format!("{}:{}", self.head_host(), self.gcs_port())
    }

    fn set_metadata(&self, pod: &mut PodTemplate, node: &Node) {
        let cluster = &self.cluster.meta;
        pod.metadata.labels = labels(&cluster.name, node);
        let written = self.cluster.written_spec();
        pod.metadata
            .annotations
            .insert(keys::DIGESTS.to_owned(), Digests::of(&written, node).to_string());
        pod.metadata
            .annotations
            .extend(self.auth.record().map(|auth| (keys::ACCESS.to_owned(), auth.to_string())));
        if cluster.annotation_is_true(keys::OVERWRITE_COMMAND) {
            pod.metadata.annotations.extend(string_map([(keys::OVERWRITE_COMMAND, "true")]));
        }
        if self.is_for_a_ray_service() {
            // A worker's readiness probe covers its Serve proxy. The head's probe does not, so the
            // RayService planner sets the head's label later.
            pod.metadata
                .labels
                .insert(keys::SERVE.to_owned(), (node.r#type == NodeType::Worker).to_string());
        }
        if node.r#type == NodeType::Head {
            // The Service is not updated when the template changes, and must select every new head.
            pod.metadata.labels.extend(self.head_service.spec.selector.to_map());
            let fault_tolerant = self.cluster.spec.is_fault_tolerant(cluster).to_string();
            pod.metadata.annotations.insert(keys::FAULT_TOLERANT.to_owned(), fault_tolerant);
            // Clients watch this hash to detect a Recreate upgrade.
            let all: String = self
                .cluster
                .spec
                .nodes("")
                .map(|(_, node)| Digests::of(&written, &node).to_string())
                .collect();
            let hash = digest(&[&all]);
            let stamp =
                [(keys::RECREATE_HASH, &*hash), (keys::KUBERAY_VERSION, keys::NO_KUBERAY_VERSION)];
            pod.metadata.annotations.extend(string_map(stamp));
        }
    }

    fn wait_for_head(&self, ray: &Container) -> Container {
        // A Service with a cluster IP does not expose the agent port, and routes only to a ready
        // head.
        let agent_port =
            self.head_service.is_headless().then(|| self.cluster.spec.head().port(AGENT_PORT));
        let agent_port = agent_port.map_or_else(String::new, |port| port.to_string());
        let functions = shell::script(&[scripts::HTTP, scripts::WAIT_FOR_HEAD]);
        let host = shell::quote(&self.head_host());
        let mut wait = Container {
            command: shell::bash(shell::WITHOUT_BASH_ENV, self.settings),
            args: vec![format!("{functions}wait_for_head {host} {} {agent_port}", self.gcs_port())],
            env: ray.env.clone(),
            volume_mounts: ray.volume_mounts.clone(),
            ..ray.companion("wait-gcs-ready", Resources::of((200, 256), (200, 256)))
        };
        // The script needs no credentials, but checks written for KubeRay's pods expect them in
        // this container.
        self.secure(&mut wait);
        wait
    }
}

/// Later sources override earlier ones: the standard labels, the template, the group, and the
/// labels that identify the node.
pub fn labels(cluster: &str, node: &Node) -> StringMap {
    let mut labels = keys::standard_labels();
    labels.extend(string_map([
        (keys::IS_RAY_NODE, "yes"),
        (keys::IDENTIFIER, &names::identifier(cluster, node.r#type)),
    ]));
    labels.extend(node.template.metadata.labels.clone());
    labels.extend(node.labels.clone());
    labels.extend(string_map([
        (keys::CLUSTER, &label_value(cluster)),
        (keys::NODE_TYPE, node.r#type.as_str()),
        (keys::GROUP, node.group),
    ]));
    labels
}

/// The kubelet's default.
pub const USUAL_GRACE_SECONDS: i64 = 30;

pub fn grace_seconds(pod: &PodSpec) -> i64 {
    let own = pod.rest.get("terminationGracePeriodSeconds").and_then(Value::as_i64);
    // With 0, the pod would be removed from the API while its processes still ran.
    own.unwrap_or(USUAL_GRACE_SECONDS).max(1)
}

fn overwrites_command(annotations: &StringMap) -> bool {
    annotations.get(keys::OVERWRITE_COMMAND).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Ray's object store lives in `/dev/shm`, of which a container gets only 64 MiB.
fn add_shared_memory(pod: &mut PodSpec, node: &Node) {
    if node.params.contains_key("plasma-directory") {
        return;
    }
    let mut empty_dir = json!({"medium": "Memory"});
    if let Some(size) = node.container().resources.limit_or_request("memory") {
        empty_dir["sizeLimit"] = json!(size);
    }
    pod.mount_if_free(
        "shared-mem",
        "/dev/shm",
        Rest::from_iter([("emptyDir".to_owned(), empty_dir)]),
    );
}

fn add_metrics_port(ray: &mut Container, node: &Node) {
    let number = node.port(METRICS_PORT);
    let is_taken = |port: &ContainerPort| {
        port.name == "metrics" || (port.container_port == number && port.protocol.is_tcp())
    };
    if !ray.ports.iter().any(is_taken) {
        ray.ports.push(ContainerPort {
            name: "metrics".to_owned(),
            container_port: number,
            ..ContainerPort::default()
        });
    }
}
