//! Slim, read-only views of children for the cache. A full typed Pod takes over 30 kB.

mod family_labels;
mod job;
mod main_container;
mod node;
mod pod;

pub use family_labels::FamilyLabels;
pub use job::BatchJob;
pub use node::{Health, NODE_FIELDS, Node, Proof, Taint};
pub use pod::{ContainerState, ContainerStatus, Phase, Pod, Termination, Unplaced, is_spread};
use serde::Deserialize;

use crate::condition::Truth;
use crate::interned::Interned;
use crate::meta::Meta;
use crate::shared_map::SharedMap;
use crate::template::ServicePort;
use crate::time::Time;
use crate::workload::Stored;

/// A condition of a built-in kind, where every field may be absent.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChildCondition {
    pub r#type: Interned,
    pub status: Truth,
    pub reason: Interned,
    pub message: String,
    pub last_transition_time: Option<Time>,
}

/// Whether a cert-manager Certificate has been issued at least once. A renewal may be pending.
pub fn has_been_issued(certificate: &Stored) -> bool {
    let status = certificate.status_json();
    let mut conditions =
        status.get("conditions").and_then(|it| it.as_array()).into_iter().flatten();
    status.contains_key("revision")
        || conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Service {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: ServiceSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct ServiceSpec {
    #[serde(rename = "clusterIP")]
    pub cluster_ip: String,
    pub ports: Box<[ServicePort]>,
    pub selector: SharedMap,
}

impl Service {
    pub fn is_headless(&self) -> bool {
        self.spec.cluster_ip == "None"
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Ingress {
    #[serde(rename = "metadata")]
    pub meta: Meta,
    pub spec: IngressSpec,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct IngressSpec {
    pub ingress_class_name: Option<String>,
}
