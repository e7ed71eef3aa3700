//! A slim view of a Node. It holds nothing that a heartbeat changes, so two views are equal unless
//! something happened to the node.

use internment::ArcIntern;
use serde::Deserialize;

use super::ChildCondition;
use crate::StringMap;
use crate::condition::Truth;
use crate::shared_map::SharedMap;
use crate::time::Time;

/// The fields that the view is made from, as paths for a projection.
pub const NODE_FIELDS: [&str; 7] = [
    "metadata/name",
    "metadata/labels",
    "metadata/creationTimestamp",
    "spec/providerID",
    "spec/taints",
    "status/allocatable",
    "status/conditions",
];

const OUT_OF_SERVICE: &str = "node.kubernetes.io/out-of-service";
const CLOUD_SHUTDOWN: &str = "node.cloudprovider.kubernetes.io/shutdown";

/// Parts of the condition types with which Node Problem Detector, its GPU plugins and the clouds'
/// node agents report broken hardware.
const HARDWARE_WORDS: [&str; 16] = [
    "GPU",
    "Gpu",
    "XID",
    "Xid",
    "ECC",
    "Ecc",
    "NVLink",
    "Nvlink",
    "NVSwitch",
    "Hardware",
    "InfiniBand",
    "Infiniband",
    "KernelDeadlock",
    "KernelReady",
    "ReadonlyFilesystem",
    "StorageReady",
];

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(from = "wire::Node")]
pub struct Node {
    pub name: String,
    pub health: Health,
    /// A condition that reports broken hardware, such as `KernelDeadlock=True`.
    pub hardware_fault: Option<Box<str>>,
    pub labels: SharedMap,
    pub allocatable: SharedMap,
    pub taints: Box<[ArcIntern<Taint>]>,
    /// Whether a cloud provider manages the node.
    pub has_provider: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Health {
    /// The kubelet reports, whether or not the node is ready.
    #[default]
    Reporting,
    /// The kubelet has not reported since this time. The node's pods may still be running.
    Silent(Time),
    /// The node is known to be off.
    Stopped(Proof),
}

/// How Kubernetes knows that a node is off.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Proof {
    Deleted,
    OutOfService,
    CloudShutdown,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: String,
}

impl From<wire::Node> for Node {
    fn from(wire::Node { metadata, spec, status }: wire::Node) -> Node {
        let ready = status.conditions.iter().find(|condition| condition.r#type == "Ready");
        let has_taint = |key| spec.taints.iter().any(|taint| taint.key == key);
        let health = match ready.filter(|ready| ready.status != Truth::True) {
            Some(_) if has_taint(OUT_OF_SERVICE) => Health::Stopped(Proof::OutOfService),
            Some(_) if has_taint(CLOUD_SHUTDOWN) => Health::Stopped(Proof::CloudShutdown),
            Some(ready) if ready.status == Truth::Unknown => {
                Health::Silent(ready.last_transition_time.unwrap_or(metadata.creation_timestamp))
            }
            _ => Health::Reporting,
        };
        let fault = status.conditions.iter().find(|condition| is_hardware_fault(condition));
        Node {
            name: metadata.name,
            health,
            hardware_fault: fault
                .map(|it| text::line(&format!("{}={:?}", it.r#type, it.status), 100).into()),
            labels: metadata.labels.into(),
            allocatable: status.allocatable.into(),
            taints: spec.taints.into_iter().map(ArcIntern::new).collect(),
            has_provider: !spec.provider_id.is_empty(),
        }
    }
}

/// A type such as `AcceleratedHardwareReady` reports a fault when it is false. Any other type names
/// the fault.
fn is_hardware_fault(condition: &ChildCondition) -> bool {
    let name = &condition.r#type;
    let names_health = ["Ready", "Healthy", "Available", "OK", "Ok"]
        .iter()
        .any(|word| name.strip_suffix(word).is_some_and(|start| !start.ends_with("Not")));
    HARDWARE_WORDS.iter().any(|word| name.contains(word))
        && condition.status == Truth::from(!names_health)
}

/// The fields of the API server's JSON that the view is made from.
mod wire {
    use super::{ChildCondition, Deserialize, StringMap, Taint, Time};

    #[derive(Default, Deserialize)]
    #[serde(default)]
    pub struct Node {
        pub metadata: Metadata,
        pub spec: Spec,
        pub status: Status,
    }

    #[derive(Default, Deserialize)]
    #[serde(default, rename_all = "camelCase")]
    pub struct Metadata {
        pub name: String,
        pub labels: StringMap,
        pub creation_timestamp: Time,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    pub struct Spec {
        #[serde(rename = "providerID")]
        pub provider_id: String,
        pub taints: Vec<Taint>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    pub struct Status {
        pub allocatable: StringMap,
        pub conditions: Vec<ChildCondition>,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(conditions: Value, taint: &str) -> Node {
        let spec = json!({"taints": [{"key": taint, "effect": "NoExecute"}]});
        serde_json::from_value(json!({"spec": spec, "status": {"conditions": conditions}})).unwrap()
    }

    #[test]
    fn a_taint_proves_a_stop_only_if_the_node_is_not_ready() {
        let health = |ready, taint| node(json!([{"type": "Ready", "status": ready}]), taint).health;
        assert_eq!(health("True", OUT_OF_SERVICE), Health::Reporting);
        assert_eq!(health("False", "other"), Health::Reporting);
        assert_eq!(health("Unknown", "other"), Health::Silent(Time::default()));
        assert_eq!(health("Unknown", OUT_OF_SERVICE), Health::Stopped(Proof::OutOfService));
        assert_eq!(health("False", CLOUD_SHUTDOWN), Health::Stopped(Proof::CloudShutdown));
    }

    #[test]
    fn a_hardware_condition_is_read_in_its_own_sense() {
        for (name, fault) in [
            ("KernelDeadlock", Some("True")),
            ("GpuUnhealthy", Some("True")),
            ("GPUNotReady", Some("True")),
            ("AcceleratedHardwareReady", Some("False")),
            ("MemoryPressure", None),
            ("Ready", None),
        ] {
            for status in ["True", "False", "Unknown"] {
                let node = node(json!([{"type": name, "status": status}]), "");
                let expected = (fault == Some(status)).then(|| format!("{name}={status}").into());
                assert_eq!(node.hardware_fault, expected);
            }
        }
    }

    #[test]
    fn a_heartbeat_leaves_the_view_equal() {
        let at = |time| json!([{"type": "Ready", "status": "True", "lastHeartbeatTime": time}]);
        assert_eq!(node(at("2030-01-01T00:00:00Z"), ""), node(at("2030-01-01T00:05:00Z"), ""));
    }
}
