//! The containers that run beside Ray: its autoscaler, and the history server's collector.

use model::ray::cluster::{AUTOSCALER_V2_SWITCH, RayCluster};
use model::ray::keys::{self, NodeType};
use model::ray::names;
use model::ray::node::{GCS_PORT, Node};
use model::ray::options::{AutoscalerOptions, AutoscalerVersion};
use model::template::{Container, EnvVar, PodSpec, Resources, VolumeMount, rest_of};
use serde_json::json;

use super::PodBuilder;
use crate::ray::scripts;
use crate::shell;

const LOGS: &str = "/tmp/ray";
const AUTOSCALER_COMMAND: &str = "ray kuberay-autoscaler --cluster-name $(RAY_CLUSTER_NAME) --cluster-namespace $(RAY_CLUSTER_NAMESPACE)";
const EVENT_TYPES: &str = "TASK_DEFINITION_EVENT,TASK_LIFECYCLE_EVENT,ACTOR_TASK_DEFINITION_EVENT,TASK_PROFILE_EVENT,\
    DRIVER_JOB_DEFINITION_EVENT,DRIVER_JOB_LIFECYCLE_EVENT,ACTOR_DEFINITION_EVENT,ACTOR_LIFECYCLE_EVENT,\
    NODE_DEFINITION_EVENT,NODE_LIFECYCLE_EVENT";

/// The ServiceAccount named in the head's template, which the user must create.
pub fn own_account(cluster: &RayCluster) -> Option<&str> {
    let pod = &cluster.spec.head().template.spec.rest;
    ["serviceAccountName", "serviceAccount"]
        .iter()
        .filter_map(|field| pod.get(*field)?.as_str())
        .find(|it| !it.is_empty())
}

impl PodBuilder<'_> {
    pub(super) fn add_autoscaler(&self, pod: &mut PodSpec, node: &Node) {
        if !self.cluster.spec.enable_in_tree_autoscaling {
            return;
        }
        let options = self.cluster.spec.autoscaler_options.clone().unwrap_or_default();
        // Autoscaler v2 treats a restarted container as a node that it never launched.
        if self.cluster.spec.has_autoscaler_v2() && pod.restart_policy.is_empty() {
            "Never".clone_into(&mut pod.restart_policy);
        }
        if node.r#type == NodeType::Worker {
            return;
        }
        if let Some(version) = options.version {
            pod.main_mut().set_env(EnvVar::new(
                AUTOSCALER_V2_SWITCH,
                (version == AutoscalerVersion::V2).to_string(),
            ));
        }
        if own_account(self.cluster).is_none() {
            pod.rest.insert(
                "serviceAccountName".to_owned(),
                json!(names::namesake(&self.cluster.meta.name)),
            );
        }
        let logs = share_logs(pod);
        pod.containers.push(self.autoscaler(node, options, logs, pod.restart_policy == "Never"));
    }

    fn autoscaler(
        &self,
        head: &Node,
        options: AutoscalerOptions,
        logs: Vec<VolumeMount>,
        never_restarts: bool,
    ) -> Container {
        // Kueue assumes exactly these resources.
        let resources = options.resources.unwrap_or_else(|| Resources::of((500, 512), (500, 512)));
        let mut sidecar = head.container().companion("autoscaler", resources);
        choose_image(&mut sidecar, &options.image, &options.image_pull_policy);
        let command = match head.port(GCS_PORT) {
            port if port == GCS_PORT.default || !self.cluster.spec.ray_is_at_least(2, 61) => {
                AUTOSCALER_COMMAND.to_owned()
            }
            port => format!("{AUTOSCALER_COMMAND} --gcs-address 127.0.0.1:{port}"),
        };
        sidecar.env = vec![
            EnvVar::new("RAY_CLUSTER_NAME", &self.cluster.meta.name),
            EnvVar::from_field("RAY_CLUSTER_NAMESPACE", "metadata.namespace"),
            EnvVar::from_field("RAY_HEAD_POD_NAME", "metadata.name"),
            EnvVar::new("KUBERAY_CRD_VER", "v1"),
            EnvVar::new("KUBERAY_GEN_AUTOSCALER_START_CMD", &command),
            // Attempts, 2 s apart, to find the head registered. Ray's default of 20 is too low for
            // a slow head.
            EnvVar::new("RAY_NUM_REDIS_GET_RETRIES", "150"),
        ];
        options.env.into_iter().for_each(|variable| sidecar.set_env(variable));
        let command = match never_restarts && options.command.is_empty() {
            true => format!("{}keep_running {command}", shell::script(&[scripts::KEEP_RUNNING])),
            false => command,
        };
        sidecar.command = if options.command.is_empty() {
            shell::bash("c", self.settings)
        } else {
            options.command
        };
        sidecar.args = if options.args.is_empty() { vec![command] } else { options.args };
        sidecar.volume_mounts = options.volume_mounts;
        logs.into_iter().for_each(|logs| sidecar.mount(&logs.name, LOGS, logs.rest.into()));
        sidecar.rest.extend(
            options.security_context.map(|context| ("securityContext".to_owned(), context)),
        );
        sidecar.rest.extend(
            (!options.env_from.is_empty()).then(|| ("envFrom".to_owned(), json!(options.env_from))),
        );
        self.secure(&mut sidecar);
        sidecar
    }

    pub(super) fn add_collector(&self, pod: &mut PodSpec, node: &Node) {
        let Some(options) = self.cluster.spec.collector() else { return };
        let (cluster, is_head) = (&self.cluster.meta, node.r#type == NodeType::Head);
        let mut sidecar = node
            .container()
            .companion("ray-history-collector", options.resources.clone().unwrap_or_default());
        choose_image(&mut sidecar, &options.image, &options.image_pull_policy);
        let dashboard = format!("http://localhost:{}", node.dashboard_port());
        let variables = [
            ("RAY_CLUSTER_NAME", Some(&*cluster.name)),
            ("RAY_CLUSTER_NAMESPACE", Some(&cluster.namespace)),
            ("RAY_ROLE", Some(if is_head { "Head" } else { "Worker" })),
            ("EVENTS_PORT", Some("8084")),
            ("FQ_RAY_IP", Some(&self.head_host())),
            ("OWNER_KIND", cluster.label(keys::ORIGIN_KIND)),
            ("OWNER_NAME", cluster.label(keys::ORIGIN_NAME)),
            ("RAY_DASHBOARD_ADDRESS", is_head.then_some(&dashboard)),
        ];
        sidecar.env.push(EnvVar::from_field("POD_IP", "status.podIP"));
        sidecar.env.extend(
            variables.into_iter().filter_map(|(name, value)| Some(EnvVar::new(name, value?))),
        );
        options.env.iter().for_each(|variable| sidecar.set_env(variable.clone()));
        sidecar.volume_mounts = share_logs(pod);
        self.auth.apply(&mut sidecar);
        pod.containers.push(sidecar);

        let exports = [
            ("RAY_enable_ray_event", "true"),
            ("RAY_enable_core_worker_ray_event_to_aggregator", "true"),
            (
                "RAY_DASHBOARD_AGGREGATOR_AGENT_EVENTS_EXPORT_ADDR",
                "http://localhost:8084/v1/events",
            ),
            ("RAY_DASHBOARD_AGGREGATOR_AGENT_EXPOSABLE_EVENT_TYPES", EVENT_TYPES),
            (
                "RAY_DASHBOARD_AGGREGATOR_AGENT_PUBLISHER_HTTP_ENDPOINT_EXPOSABLE_EVENT_TYPES",
                EVENT_TYPES,
            ),
        ];
        exports
            .into_iter()
            .for_each(|(name, value)| pod.main_mut().default_env(EnvVar::new(name, value)));
    }
}

/// Returns the mount of Ray's log folder. Adds an `emptyDir` unless the user mounts a volume there.
fn share_logs(pod: &mut PodSpec) -> Vec<VolumeMount> {
    pod.mount_if_free("ray-logs", LOGS, rest_of(json!({"emptyDir": {}})));
    pod.main().mount_at(LOGS).cloned().into_iter().collect()
}

fn choose_image(sidecar: &mut Container, image: &str, pull_policy: &str) {
    if !image.is_empty() {
        image.clone_into(&mut sidecar.image);
    }
    let pull_policy = if pull_policy.is_empty() { "IfNotPresent" } else { pull_policy };
    sidecar.rest.insert("imagePullPolicy".to_owned(), json!(pull_policy));
}
