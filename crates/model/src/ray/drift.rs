//! Finds the pods that were created from an earlier spec.
//!
//! Each pod is annotated with digests of the spec fields that the user wrote. Comparing the pod
//! itself with the spec would not work, since admission webhooks and new operator releases change
//! pods. Within one `VERSION`, neither the set of fields nor their normalization may change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::cluster::RayCluster;
use super::keys::{DIGESTS, NodeType};
use super::node::Node;
use crate::meta::{KUEUE_LABEL, Meta};
use crate::names::digest;
use crate::quantity::Quantity;
use crate::view::Pod;

const VERSION: &str = "v1";
const OF_EVERY_POD: [&str; 5] =
    ["authOptions", "gcsFaultToleranceOptions", "historyServerOptions", "rayVersion", "tlsOptions"];
const OF_THE_HEAD: [&str; 2] = ["autoscalerOptions", "enableInTreeAutoscaling"];
/// Options that do not affect pods: the running autoscaler reads them, or they describe the PVC.
const BESIDE_THE_PODS: [&str; 6] = [
    "idleTimeoutSeconds",
    "upscalingMode",
    "accessModes",
    "deletionPolicy",
    "size",
    "storageClassName",
];
/// What Kueue sets when it admits a workload.
const KUEUES: [&str; 5] =
    ["nodeSelector", "tolerations", "schedulingGates", "metadata.labels", "metadata.annotations"];

/// A digest for each field path. Paths that start with `spec.` are in the cluster's spec; the
/// others are relative to the group.
#[derive(Debug, PartialEq)]
pub struct Digests(BTreeMap<String, String>);

/// The outdated pods of one group.
#[derive(Debug)]
pub struct Drift {
    pub node_type: NodeType,
    pub group: String,
    /// The paths in the RayCluster of the fields that changed.
    pub fields: BTreeSet<String>,
    pub pods: BTreeSet<String>,
}

impl Digests {
    /// `spec` is the cluster's spec as the user wrote it.
    pub fn of(spec: &Value, node: &Node) -> Digests {
        let is_head = node.r#type == NodeType::Head;
        let mut workers = spec["workerGroupSpecs"].as_array().into_iter().flatten();
        let group = if is_head {
            Some(&spec["headGroupSpec"])
        } else {
            workers.find(|it| it["groupName"] == node.group)
        };
        let group = group.unwrap_or(&Value::Null);

        let mut fields: Vec<(String, Value)> = Vec::new();
        let mut add = |path: String, value: &Value| fields.push((path, value.clone()));
        for field in OF_EVERY_POD.iter().chain(OF_THE_HEAD.iter().filter(|_| is_head)) {
            let mut value = spec[field].clone();
            for part in ["", "/storage"] {
                if let Some(Value::Object(options)) = value.pointer_mut(part) {
                    options.retain(|option, _| !BESIDE_THE_PODS.contains(&option.as_str()));
                }
            }
            add(format!("spec.{field}"), if value == false { &Value::Null } else { &value });
        }
        ["rayStartParams", "resources", "labels"]
            .into_iter()
            .for_each(|field| add(field.to_owned(), &group[field]));
        if !is_head {
            add(
                "spec.headGroupSpec.rayStartParams.port".to_owned(),
                &spec["headGroupSpec"]["rayStartParams"]["port"],
            );
        }
        for part in ["metadata", "spec"] {
            for (field, value) in entries(&group["template"][part]) {
                let Some(containers) = value.as_array().filter(|_| field == "containers") else {
                    add(format!("template.{part}.{field}"), value);
                    continue;
                };
                for (index, container) in containers.iter().enumerate() {
                    entries(container).for_each(|(field, it)| {
                        add(format!("template.spec.containers[{index}].{field}"), it)
                    });
                }
            }
        }
        Digests::new(fields)
    }

    pub fn of_head_service(spec: &Value) -> Digests {
        let head = |field: &str| {
            (format!("spec.headGroupSpec.{field}"), spec["headGroupSpec"][field].clone())
        };
        let ports = "template.spec.containers[0].ports";
        Digests::new(vec![
            head("serviceType"),
            head("headService"),
            (
                format!("spec.headGroupSpec.{ports}"),
                spec["headGroupSpec"]["template"]["spec"]["containers"][0]["ports"].clone(),
            ),
            ("spec.headServiceAnnotations".to_owned(), spec["headServiceAnnotations"].clone()),
        ])
    }

    pub fn new(fields: Vec<(String, Value)>) -> Digests {
        let digests = fields.into_iter().filter_map(|(path, value)| {
            let text = plain(path.rsplit('.').next().unwrap_or_default(), value)?.to_string();
            Some((path, digest(&[&text]).chars().take(8).collect()))
        });
        Digests(digests.collect())
    }

    /// `None` for digests of another version, which cannot be compared.
    pub fn parse(text: &str) -> Option<Digests> {
        let mut words = text.split(' ');
        let is_ours = words.next() == Some(VERSION);
        let pairs = words
            .filter_map(|word| word.split_once('='))
            .map(|(path, it)| (path.to_owned(), it.to_owned()));
        is_ours.then(|| Digests(pairs.collect()))
    }

    pub fn differences<'a>(&'a self, other: &'a Digests) -> impl Iterator<Item = &'a String> {
        self.0.keys().chain(other.0.keys()).filter(|path| self.0.get(*path) != other.0.get(*path))
    }
}

impl fmt::Display for Digests {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(VERSION)?;
        self.0.iter().try_for_each(|(path, digest)| write!(f, " {path}={digest}"))
    }
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}

/// Removes the differences that a round trip through a typed client causes: empty fields, and the
/// spelling of quantities.
pub(crate) fn plain(field: &str, value: Value) -> Option<Value> {
    let amount = |value: &Value| {
        <Quantity as serde::Deserialize>::deserialize(value).ok().map(Quantity::as_number)
    };
    let value = match value {
        Value::Object(fields) if matches!(field, "limits" | "requests") => fields
            .into_iter()
            .map(|(name, value)| (name, amount(&value).unwrap_or(value)))
            .collect(),
        Value::Object(fields) => {
            let kept = fields
                .into_iter()
                .filter_map(|(name, value)| plain(&name, value).map(|value| (name, value)));
            Value::Object(kept.collect::<Map<_, _>>())
        }
        Value::Array(items) => items.into_iter().map(|item| plain("", item)).collect(),
        _ if matches!(field, "sizeLimit" | "divisor") => {
            amount(&value).filter(|it| *it != 0).unwrap_or_default()
        }
        scalar => scalar,
    };
    (![Value::Null, json!(""), json!([]), json!({})].contains(&value)).then_some(value)
}

/// The outdated pods by group, starting with the head. A pod without digests, such as one that
/// KubeRay created, counts as up to date.
pub fn find(cluster: &RayCluster, pods: &[Arc<Pod>]) -> Vec<Drift> {
    let spec = cluster.written_tree();
    let is_queued = cluster.meta.label(KUEUE_LABEL).is_some();
    let is_kueues = |path: &str| {
        is_queued && path.starts_with("template.") && KUEUES.iter().any(|it| path.ends_with(it))
    };
    let drift_of = |(path, node): (String, Node)| {
        let wanted = Digests::of(spec, &node);
        let wanted_text = wanted.to_string();
        let (mut fields, mut outdated) = (BTreeSet::new(), BTreeSet::new());
        for pod in pods
            .iter()
            .filter(|pod| pod.ray().node_type == Some(node.r#type) && pod.ray().group == node.group)
        {
            let stored = pod
                .ray()
                .digests
                .as_deref()
                .filter(|text| *text != wanted_text && !pod.meta.is_terminating());
            let Some(stored) = stored.and_then(Digests::parse) else { continue };
            for field in wanted.differences(&stored).filter(|field| !is_kueues(field)) {
                fields.insert(if field.starts_with("spec.") {
                    field.clone()
                } else {
                    format!("{path}.{field}")
                });
                outdated.insert(pod.meta.name.clone());
            }
        }
        (!outdated.is_empty()).then(|| Drift {
            node_type: node.r#type,
            group: node.group.to_owned(),
            fields,
            pods: outdated,
        })
    };
    cluster.spec.nodes("spec").filter_map(drift_of).collect()
}

/// The fields that have changed since the head Service was created from them.
pub fn of_head_service(cluster: &RayCluster, service: &Meta) -> BTreeSet<String> {
    let stored = service.annotation(DIGESTS).and_then(Digests::parse);
    let differences = |stored: Digests| {
        Digests::of_head_service(cluster.written_tree()).differences(&stored).cloned().collect()
    };
    stored.map(differences).unwrap_or_default()
}

/// The changed fields for a message, such as "a, b, c and 2 more".
pub fn changed_fields(drift: &[Drift]) -> String {
    let fields: BTreeSet<&String> = drift.iter().flat_map(|drift| &drift.fields).collect();
    text::some_of(&Vec::from_iter(fields))
}

#[cfg(test)]
mod tests {
    use serde::Deserialize;

    use super::*;
    use crate::ray::cluster::RayClusterSpec;

    fn digests(container: Value) -> String {
        let spec = json!({"rayVersion": "2.55.1", "headGroupSpec": {"template": {"spec": {"containers": [container]}}}});
        Digests::of(&spec, &RayClusterSpec::deserialize(&spec).unwrap().head()).to_string()
    }

    /// Each value is the start of `printf %s JSON | sha256sum`. If this fails, an upgrade would
    /// replace pods.
    #[test]
    fn stored_digests_never_change() {
        let container =
            json!({"image": "ray", "resources": {"limits": {"cpu": "500m", "memory": "1Ki"}}});
        assert_eq!(
            digests(container),
            "v1 spec.rayVersion=884c1058 template.spec.containers[0].image=41ad4507 template.spec.containers[0].resources=5f517c04"
        );
    }

    #[test]
    fn a_typed_client_changes_nothing() {
        let written =
            json!({"image": "ray", "resources": {"limits": {"cpu": 1, "memory": "0.5Gi"}}});
        let respelt = json!({"image": "ray", "env": [], "resources": {"requests": {}, "limits": {"cpu": "1", "memory": "512Mi"}}});
        assert_eq!(digests(written), digests(respelt));
    }
}
