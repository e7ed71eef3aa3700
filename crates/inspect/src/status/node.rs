//! One object in the output of `status`. This is also the JSON format.

use model::diagnosis::Diagnosis;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::{Object, View};
use model::time::Time;
use model::view::{ContainerStatus, Phase, Pod, Service};
use model::workload::Stored;
use serde::Serialize;

use workloads::{Snapshot, Summary};

#[derive(Default, PartialEq, Serialize)]
pub struct Node {
    pub kind: &'static str,
    pub namespace: String,
    pub name: String,
    pub created: Time,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub state: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub why: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub diagnosis: Option<Diagnosis>,
    /// Set only for a workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCount>,
    /// Set only for a pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restarts: Option<u32>,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub ip: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub endpoints: Vec<Endpoint>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Node>,
}

#[derive(PartialEq, Serialize)]
pub struct PodCount {
    pub ready: usize,
    pub total: usize,
}

#[derive(PartialEq, Serialize)]
pub struct Endpoint {
    pub name: String,
    pub host: String,
    pub port: i32,
}

/// Every workload, without its children.
pub fn list(snapshot: &Snapshot) -> Vec<Node> {
    let row = |key: &Key| Some(workload(snapshot, key, &*snapshot.workload(key)?));
    let mut nodes: Vec<_> = snapshot.workloads().iter().filter_map(row).collect();
    nodes.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    nodes
}

/// Includes a workload that this one only runs on, such as the cluster that a RayJob selects.
pub fn tree(snapshot: &Snapshot, key: &Key) -> Option<Node> {
    let subtree =
        |key: &Key| Some(with_children(snapshot, key, &Object::Stored(snapshot.workload(key)?)));
    let mut root = subtree(key)?;
    root.children.extend(snapshot.selected_by(key).and_then(|selected| subtree(&selected)));
    Some(root)
}

fn with_children(snapshot: &Snapshot, key: &Key, object: &Object) -> Node {
    let kind = key.kind;
    let node = match object {
        Object::Stored(stored) => workload(snapshot, key, stored),
        Object::Pod(it) => pod(it),
        Object::Service(it) => service(it),
        Object::Job(job) => Node {
            state: job.end().map_or("Running", |end| &end.r#type).into(),
            ..named(kind, &job.meta)
        },
        Object::Ingress(it) => named(kind, &it.meta),
    };
    let mut children = snapshot.children(key);
    children.sort_by_cached_key(|(key, child)| {
        (
            key.kind.is_workload(),
            workloads::position(key.kind),
            Pod::of(child).map(|pod| pod.display_order()),
        )
    });
    Node {
        children: children
            .into_iter()
            .map(|(key, child)| with_children(snapshot, key, child))
            .collect(),
        ..node
    }
}

fn named(kind: Kind, meta: &Meta) -> Node {
    let (namespace, name) = (meta.namespace.to_string(), meta.name.clone());
    Node { kind: kind.name(), namespace, name, created: meta.creation_timestamp, ..Node::default() }
}

fn workload(snapshot: &Snapshot, key: &Key, stored: &Stored) -> Node {
    let (summary, pods) = (Summary::of(key.kind, stored), snapshot.pods(key));
    let pods = Some(PodCount {
        ready: pods.iter().filter(|pod| pod.is_ready() && !pod.meta.is_terminating()).count(),
        total: pods.len(),
    });
    Node {
        why: summary.why(stored),
        state: summary.state,
        diagnosis: stored.diagnosis(),
        pods,
        ..named(key.kind, &stored.meta)
    }
}

fn pod(pod: &Pod) -> Node {
    let restarts =
        Some(pod.containers.iter().fold(0, |sum: u32, it| sum.saturating_add(it.restart_count)));
    Node {
        state: text::line(&pod_state(pod), 60),
        restarts,
        ip: pod.ip.clone(),
        ..named(Kind::POD, &pod.meta)
    }
}

/// In kubectl's words, except that a running pod is `Ready` or `NotReady`.
pub fn pod_state(pod: &Pod) -> String {
    let why_stopped = |it: &ContainerStatus| {
        Some(it.state.why_stopped()?.0.to_owned()).filter(|it| !it.is_empty())
    };
    let is_done = |it: &&ContainerStatus| {
        it.ready || it.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0)
    };
    let verdict =
        pod.unplaced.as_ref().and_then(|it| it.verdict.as_ref()).filter(|it| !it.reason.is_empty());
    if pod.meta.is_terminating() {
        "Terminating".to_owned()
    } else if pod.is_ready() {
        "Ready".to_owned()
    } else if pod.phase == Phase::Failed && pod.rank().is_some_and(|place| place.is_stopped) {
        "Stopped".to_owned()
    } else if !pod.reason.is_empty() {
        pod.reason.to_string()
    } else if let Some(verdict) = verdict {
        verdict.reason.to_string()
    } else if let Some(init) = pod.init_containers.iter().find(|it| !is_done(it)) {
        format!(
            "Init:{}",
            why_stopped(init).filter(|it| it != "PodInitializing").as_deref().unwrap_or(&init.name)
        )
    } else {
        let phase = || {
            if pod.phase == Phase::Running {
                "NotReady".to_owned()
            } else {
                format!("{:?}", pod.phase)
            }
        };
        pod.containers.iter().find_map(why_stopped).unwrap_or_else(phase)
    }
}

fn service(service: &Service) -> Node {
    let host = format!("{}.{}.svc", service.meta.name, service.meta.namespace);
    let endpoints = service.spec.ports.iter().map(|it| Endpoint {
        name: it.name.clone(),
        host: host.clone(),
        port: it.port,
    });
    let ip = if service.is_headless() { String::new() } else { service.spec.cluster_ip.clone() };
    Node { endpoints: endpoints.collect(), ip, ..named(Kind::SERVICE, &service.meta) }
}
