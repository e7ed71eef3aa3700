//! The fields of a Deployment or a pod from which an operator is recognised.

use model::StringMap;
use model::meta::Meta;
use model::template::{PodSpec, PodTemplate};
use model::view::{ChildCondition, Phase};
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Deployment {
    pub metadata: Meta,
    pub spec: DeploymentSpec,
    pub status: DeploymentStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DeploymentSpec {
    pub replicas: Option<i64>,
    pub selector: LabelSelector,
    pub template: PodTemplate,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct LabelSelector {
    pub match_labels: Option<StringMap>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeploymentStatus {
    pub available_replicas: i64,
    pub conditions: Vec<ChildCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OperatorPod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: OperatorPodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct OperatorPodStatus {
    pub phase: Phase,
}
