//! The variables that Ray, its autoscaler and users' scripts expect.

use model::ray::keys::{self, NodeType};
use model::ray::node::Node;
use model::template::{Container, EnvVar, PodSpec};

use super::PodBuilder;

impl PodBuilder<'_> {
    pub(super) fn add_env(&self, pod: &mut PodSpec, node: &Node, start_command: String) {
        pod.init_containers.iter_mut().for_each(|container| self.name_the_head(container));
        let ray = pod.main_mut();
        if node.r#type == NodeType::Worker {
            self.name_the_head(ray);
        }
        let label = |key| format!("metadata.labels['{key}']");
        ray.set_env(EnvVar::from_field("RAY_CLUSTER_NAME", &label(keys::CLUSTER)));
        ray.set_env(EnvVar::from_field("RAY_CLUSTER_NAMESPACE", "metadata.namespace"));
        ray.set_env(EnvVar::from_field("RAY_CLOUD_INSTANCE_ID", "metadata.name"));
        ray.set_env(EnvVar::from_field("RAY_NODE_TYPE_NAME", &label(keys::GROUP)));
        ray.set_env(EnvVar::new("KUBERAY_GEN_RAY_START_CMD", start_command));
        ray.default_env(EnvVar::new("RAY_PORT", self.gcs_port().to_string()));
        match node.r#type {
            NodeType::Head => {
                ray.default_env(EnvVar::new(
                    "RAY_ADDRESS",
                    format!("127.0.0.1:{}", self.gcs_port()),
                ));
                ray.set_env(EnvVar::new("RAY_USAGE_STATS_EXTRA_TAGS", self.usage_tags()));
            }
            NodeType::Worker => {
                ray.default_env(EnvVar::new("RAY_ADDRESS", self.head_address()));
                // Attempts, 2 s apart, to find the head registered. Ray's default of 20 is too low
                // for a slow head.
                ray.default_env(EnvVar::new("RAY_NUM_REDIS_GET_RETRIES", "150"));
            }
        }
        if self.is_for_a_ray_service() {
            // Serve keeps answering during a GCS outage only if calls to the GCS time out quickly.
            ray.default_env(EnvVar::new("RAY_timeout_ms_task_wait_for_death_info", "0"));
            ray.default_env(EnvVar::new("RAY_gcs_server_request_timeout_seconds", "5"));
            ray.default_env(EnvVar::new("RAY_SERVE_KV_TIMEOUT_S", "5"));
        }
        ray.default_env(EnvVar::new("RAY_USAGE_STATS_KUBERAY_IN_USE", "1"));
        ray.default_env(EnvVar::new("RAY_DASHBOARD_ENABLE_K8S_DISK_USAGE", "1"));
    }

    fn name_the_head(&self, container: &mut Container) {
        container.set_env(EnvVar::new("FQ_RAY_IP", self.head_host()));
        container.set_env(EnvVar::new("RAY_IP", &self.head_service.meta.name));
    }

    fn usage_tags(&self) -> String {
        let origin = self
            .cluster
            .meta
            .label(keys::ORIGIN_KIND)
            .filter(|kind| matches!(*kind, "RayJob" | "RayService"));
        format!("kuberay_version=heliostat;kuberay_crd={}", origin.unwrap_or("RayCluster"))
    }
}
