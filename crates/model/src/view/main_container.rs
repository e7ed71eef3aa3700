//! Finds the container that runs the workload. Admission webhooks, such as those of service meshes,
//! may insert other containers before it.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::FamilyLabels;
use crate::quantity::Quantity;
use crate::ray::node::is_gpu;
use crate::training::frameworks;

const OTHER_ACCELERATORS: [&str; 6] = [
    "google.com/tpu",
    "aws.amazon.com/neuron",
    "habana.ai/gaudi",
    "gpu.intel.com/i915",
    "gpu.intel.com/xe",
    "huawei.com/Ascend",
];
/// The containers that service meshes inject.
const MESH_PROXIES: [&str; 5] =
    ["istio-proxy", "linkerd-proxy", "consul-dataplane", "kuma-sidecar", "envoy"];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Container {
    pub name: String,
    env: Vec<Variable>,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    limits: BTreeMap<String, Value>,
}

impl Container {
    /// Kubernetes demands a limit for a device, and sets the request to the same amount.
    pub fn accelerators(&self) -> u32 {
        let devices = self.resources.limits.iter().filter(|(name, _)| is_accelerator(name));
        let amounts = devices.filter_map(|(_, amount)| Quantity::deserialize(amount).ok());
        amounts.sum::<Quantity>().rounded_up().try_into().unwrap_or_default()
    }
}

fn is_accelerator(resource: &str) -> bool {
    is_gpu(resource) || OTHER_ACCELERATORS.iter().any(|prefix| resource.starts_with(prefix))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Variable {
    name: Marker,
}

/// Variables that Heliostat and KubeRay set only on the main container. They identify that
/// container whatever its name is.
#[derive(Default, PartialEq, Deserialize)]
#[serde(field_identifier)]
enum Marker {
    #[serde(rename = "KUBERAY_GEN_RAY_START_CMD")]
    Ray,
    #[serde(rename = "RAY_JOB_SUBMISSION_ID")]
    Submitter,
    #[default]
    #[serde(other)]
    None,
}

/// Moves the workload's container to the front. The others keep their order.
pub fn put_first(containers: &mut [Container], family: &FamilyLabels) {
    if containers.len() < 2 {
        return;
    }
    let marked = |marker| {
        containers.iter().position(|it| it.env.iter().any(|variable| variable.name == marker))
    };
    let main = marked(Marker::Ray)
        // In a head pod, the submitter is only a sidecar.
        .or_else(|| marked(Marker::Submitter).filter(|_| !matches!(family, FamilyLabels::Ray(_))))
        .or_else(|| containers.iter().position(|it| is_a_frameworks(&it.name)))
        .or_else(|| containers.iter().position(|it| !MESH_PROXIES.contains(&&*it.name)));
    containers[..=main.unwrap_or(0)].rotate_right(1);
}

/// Every training framework except MPI prescribes the name of its container.
fn is_a_frameworks(name: &str) -> bool {
    let mut endpoints = frameworks::ALL.into_iter().filter_map(|facts| facts.endpoint);
    endpoints.any(|endpoint| endpoint.container == name)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::view::Pod;

    fn order(containers: Value) -> Vec<String> {
        let pod: Pod =
            serde_json::from_str(&json!({"spec": {"containers": containers}}).to_string()).unwrap();
        pod.containers.into_iter().map(|container| container.name.to_string()).collect()
    }

    #[test]
    fn the_workloads_container_comes_first_whatever_was_injected() {
        let with = |name: &str, variable: &str| json!({"name": name, "env": [{"name": "A"}, {"name": variable}]});
        let (ray, submitter) =
            (with("mine", "KUBERAY_GEN_RAY_START_CMD"), with("submit", "RAY_JOB_SUBMISSION_ID"));
        assert_eq!(order(json!([{"name": "agent"}, submitter, ray])), ["mine", "agent", "submit"]);
        assert_eq!(order(json!([{"name": "agent"}, submitter])), ["submit", "agent"]);
        assert_eq!(order(json!([{"name": "agent"}, {"name": "pytorch"}])), ["pytorch", "agent"]);
        assert_eq!(
            order(json!([{"name": "linkerd-proxy"}, {"name": "a"}, {"name": "b"}])),
            ["a", "linkerd-proxy", "b"]
        );
    }
}
