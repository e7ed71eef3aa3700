//! What the operator's configuration file adds to every Ray pod.

use model::StringMap;
use model::ray::keys::NodeType;
use model::template::{Container, EnvVar, PodTemplate};
use serde::Deserialize;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodDefaults {
    head_sidecar_containers: Vec<Container>,
    worker_sidecar_containers: Vec<Container>,
    default_container_envs: Vec<EnvVar>,
    default_pod_labels: StringMap,
    default_pod_annotations: StringMap,
}

impl PodDefaults {
    pub(super) fn env(&self, name: &str) -> Option<&EnvVar> {
        self.default_container_envs.iter().find(|variable| variable.name == name)
    }

    /// The pod's own values take precedence.
    pub(super) fn apply(&self, pod: &mut PodTemplate, node: NodeType) {
        let maps = [
            (&mut pod.metadata.labels, &self.default_pod_labels),
            (&mut pod.metadata.annotations, &self.default_pod_annotations),
        ];
        for (own, defaults) in maps {
            *own = defaults.clone().into_iter().chain(std::mem::take(own)).collect();
        }
        self.default_container_envs
            .iter()
            .for_each(|variable| pod.spec.main_mut().default_env(variable.clone()));
        let sidecars = if node == NodeType::Head {
            &self.head_sidecar_containers
        } else {
            &self.worker_sidecar_containers
        };
        for sidecar in sidecars {
            if pod.spec.containers.iter().all(|own| own.name != sidecar.name) {
                pod.spec.containers.push(sidecar.clone());
            }
        }
    }
}
