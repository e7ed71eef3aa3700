//! Manifests of the objects that a workload owns.

use std::collections::BTreeMap;

use model::StringMap;
use model::kind::Kind;
use model::meta::MANAGED_LABEL;
use model::template::{PodSpec, PodTemplate, TemplateMeta};
use model::workload::{Spec, Valid};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Serialize)]
pub struct Child {
    pub kind: Kind,
    /// The child's role as it appears in Event reasons.
    pub role: &'static str,
    pub name: String,
    pub manifest: Value,
    /// What the executor adds to this Secret. Plans are deterministic, so a plan cannot hold random
    /// bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generated: Option<Generated>,
    /// Whether an existing object of this name is used as it is, whoever owns it.
    #[serde(skip)]
    pub may_be_shared: bool,
}

pub const SSH_PRIVATE_KEY: &str = "ssh-privatekey";
pub const SSH_PUBLIC_KEY: &str = "ssh-publickey";

#[derive(Clone, Copy, Debug, Serialize)]
pub enum Generated {
    /// Random bytes under this key.
    Token(&'static str),
    /// [`SSH_PRIVATE_KEY`] and [`SSH_PUBLIC_KEY`].
    SshKey,
    /// A ZeroMQ CURVE key pair under this key.
    CurveCertificate(&'static str),
}

/// Pods that differ only in name and a few labels, and share one copy of the template.
#[derive(Debug, Serialize)]
pub struct PodBatch {
    pub role: &'static str,
    pub group: String,
    shared: Value,
    pub pods: Vec<NewPod>,
    /// Specs by pod name, for pods that cannot share the template's spec, such as training ranks.
    #[serde(skip)]
    pub(crate) own_specs: BTreeMap<String, PodSpec>,
    /// The nodes that the scheduler should choose last.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    avoided_nodes: Vec<String>,
    /// How many more pods the group needs. Later reconciles create them.
    #[serde(skip)]
    pub deferred: usize,
}

#[derive(Debug, Serialize)]
pub struct NewPod {
    /// See [`crate::PodNames`].
    pub slot: String,
    pub name: String,
    pub labels: StringMap,
}

impl Child {
    pub fn new<S: Spec>(
        owner: &Valid<S>,
        kind: Kind,
        role: &'static str,
        mut metadata: TemplateMeta,
        spec: impl Serialize,
    ) -> Child {
        metadata.labels.insert(MANAGED_LABEL.to_owned(), "true".to_owned());
        Child {
            kind,
            role,
            manifest: manifest(owner, kind, &metadata, spec),
            name: metadata.name,
            generated: None,
            may_be_shared: false,
        }
    }

    /// For a kind without a `spec`, such as a Role. `fields` go at the top level of the manifest.
    pub fn without_spec<S: Spec>(
        owner: &Valid<S>,
        kind: Kind,
        role: &'static str,
        metadata: TemplateMeta,
        fields: Value,
    ) -> Child {
        let mut child = Child::new(owner, kind, role, metadata, ());
        if let (Value::Object(manifest), Value::Object(fields)) = (&mut child.manifest, fields) {
            manifest.remove("spec");
            manifest.extend(fields);
        }
        child
    }
}

impl PodBatch {
    pub fn new<S: Spec>(
        owner: &Valid<S>,
        role: &'static str,
        group: &str,
        template: PodTemplate,
        pods: Vec<NewPod>,
    ) -> PodBatch {
        let shared = manifest(owner, Kind::POD, &template.metadata, template.spec);
        PodBatch {
            role,
            group: group.to_owned(),
            shared,
            pods,
            own_specs: BTreeMap::new(),
            avoided_nodes: Vec::new(),
            deferred: 0,
        }
    }

    pub fn avoid_nodes(&mut self, nodes: &[&str]) {
        self.avoided_nodes = nodes.iter().map(|&node| node.to_owned()).collect();
    }

    pub fn child(&self, pod: &NewPod) -> Child {
        let mut manifest = self.shared.clone();
        manifest["metadata"]["name"] = json!(pod.name);
        if let Some(spec) = self.own_specs.get(&pod.name) {
            manifest["spec"] = json!(spec);
        }
        if !self.avoided_nodes.is_empty() {
            prefer_other_nodes(&mut manifest["spec"], &self.avoided_nodes);
        }
        for (key, value) in &pod.labels {
            manifest["metadata"]["labels"][key] = json!(value);
        }
        Child {
            kind: Kind::POD,
            role: self.role,
            name: pod.name.clone(),
            manifest,
            generated: None,
            may_be_shared: false,
        }
    }
}

/// A preference, so that a pod still runs if only these nodes have room.
pub(crate) fn prefer_other_nodes(spec: &mut Value, nodes: &[String]) {
    // A requirement on a field may list only one value.
    let other_than = |node| json!({"key": "metadata.name", "operator": "NotIn", "values": [node]});
    let fields: Vec<_> = nodes.iter().map(other_than).collect();
    let path = ["affinity", "nodeAffinity", "preferredDuringSchedulingIgnoredDuringExecution"];
    append(spec, &path, json!({"weight": 100, "preference": {"matchFields": fields}}));
}

/// Adds an item to the list at `path`. A value of the wrong shape is left for the API server to
/// reject.
pub(crate) fn append(root: &mut Value, path: &[&str], item: Value) {
    let list = path.iter().try_fold(root, |parent, field| {
        (parent.is_object() || parent.is_null()).then(|| &mut parent[field])
    });
    match list {
        Some(Value::Array(items)) => items.push(item),
        Some(list @ Value::Null) => *list = json!([item]),
        _ => {}
    }
}

fn manifest<S: Spec>(
    owner: &Valid<S>,
    kind: Kind,
    metadata: &TemplateMeta,
    spec: impl Serialize,
) -> Value {
    let mut metadata = json!(metadata);
    if kind.is_namespaced() {
        metadata["namespace"] = json!(owner.meta.namespace);
    }
    metadata["ownerReferences"] = owned_by(owner);
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

pub(crate) fn owned_by<S: Spec>(owner: &Valid<S>) -> Value {
    json!([{
        "apiVersion": S::KIND.api_version(),
        "kind": S::KIND.name(),
        "name": owner.meta.name,
        "uid": owner.meta.uid,
        "controller": true,
        "blockOwnerDeletion": true,
    }])
}
