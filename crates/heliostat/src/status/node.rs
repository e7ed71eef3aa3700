//! What `status` says of each object. This is also the form of its JSON.

use model::diagnosis::Diagnosis;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::{Object, View};
use model::time::Time;
use model::view::{ContainerStatus, Phase, Pod, Service};
use model::workload::Stored;
use serde::Serialize;

use crate::survey::{Summary, Survey, order};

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
    /// Of a workload.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pods: Option<PodCount>,
    /// Of a pod.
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
pub fn list(survey: &Survey) -> Vec<Node> {
    let mut nodes: Vec<_> = survey.workloads().map(|(kind, stored)| workload(survey, kind, &stored)).collect();
    nodes.sort_by(|a, b| a.namespace.cmp(&b.namespace));
    nodes
}

/// A RayJob's tree includes a cluster that it only selects.
pub fn tree(survey: &Survey, key: &Key) -> Option<Node> {
    let stored = survey.workload(key)?;
    let mut root = with_children(survey, key.kind, &Object::Stored(stored.clone()));
    let selected = survey.cluster_of(&stored).filter(|cluster| !cluster.meta.is_controlled_by(&stored.meta));
    root.children.extend(selected.map(|cluster| with_children(survey, Kind::RAY_CLUSTER, &Object::Stored(cluster))));
    Some(root)
}

fn with_children(survey: &Survey, kind: Kind, object: &Object) -> Node {
    let node = match object {
        Object::Stored(stored) => workload(survey, kind, stored),
        Object::Pod(it) => pod(it),
        Object::Service(it) => service(it),
        Object::Job(job) => {
            Node { state: job.end().map_or("Running", |end| &end.r#type).into(), ..named(kind, &job.meta) }
        }
        Object::Ingress(it) => named(kind, &it.meta),
    };
    let mut children: Vec<_> = survey.children(kind, object.meta()).collect();
    children.sort_by_cached_key(|&(kind, child)| (kind.is_workload(), kind, Pod::of(child).map(|pod| order(&pod))));
    Node { children: children.into_iter().map(|(kind, child)| with_children(survey, kind, child)).collect(), ..node }
}

fn named(kind: Kind, meta: &Meta) -> Node {
    let (namespace, name) = (meta.namespace.clone(), meta.name.clone());
    Node { kind: kind.name(), namespace, name, created: meta.creation_timestamp, ..Node::default() }
}

fn workload(survey: &Survey, kind: Kind, stored: &Stored) -> Node {
    let (standing, pods) = (Summary::of(kind, stored), survey.pods(kind, &stored.meta));
    let pods = Some(PodCount {
        ready: pods.iter().filter(|pod| pod.is_ready() && !pod.meta.is_terminating()).count(),
        total: pods.len(),
    });
    Node {
        why: standing.why(),
        state: standing.state,
        diagnosis: standing.diagnosis,
        pods,
        ..named(kind, &stored.meta)
    }
}

fn pod(pod: &Pod) -> Node {
    let restarts = Some(pod.containers.iter().fold(0, |sum: u32, it| sum.saturating_add(it.restart_count)));
    Node { state: text::line(&pod_state(pod), 60), restarts, ip: pod.ip.clone(), ..named(Kind::POD, &pod.meta) }
}

/// In kubectl's words, except that a running pod is `Ready` or `NotReady`.
fn pod_state(pod: &Pod) -> String {
    let why_stopped = |it: &ContainerStatus| Some(it.state.why_stopped()?.0.to_owned()).filter(|it| !it.is_empty());
    let is_done =
        |it: &&ContainerStatus| it.ready || it.state.terminated.as_ref().is_some_and(|end| end.exit_code == 0);
    let verdict = pod.unplaced.as_ref().and_then(|it| it.verdict.as_ref()).filter(|it| !it.reason.is_empty());
    if pod.meta.is_terminating() {
        "Terminating".to_owned()
    } else if pod.is_ready() {
        "Ready".to_owned()
    } else if pod.phase == Phase::Failed && pod.place.as_ref().is_some_and(|place| place.is_stopped) {
        "Stopped".to_owned()
    } else if !pod.reason.is_empty() {
        pod.reason.clone()
    } else if let Some(verdict) = verdict {
        verdict.reason.clone()
    } else if let Some(init) = pod.init_containers.iter().find(|it| !is_done(it)) {
        format!("Init:{}", why_stopped(init).filter(|it| it != "PodInitializing").as_ref().unwrap_or(&init.name))
    } else {
        let phase = || if pod.phase == Phase::Running { "NotReady".to_owned() } else { format!("{:?}", pod.phase) };
        pod.containers.iter().find_map(why_stopped).unwrap_or_else(phase)
    }
}

fn service(service: &Service) -> Node {
    let host = format!("{}.{}.svc", service.meta.name, service.meta.namespace);
    let endpoints =
        service.spec.ports.iter().map(|it| Endpoint { name: it.name.clone(), host: host.clone(), port: it.port });
    let ip = if service.is_headless() { String::new() } else { service.spec.cluster_ip.clone() };
    Node { endpoints: endpoints.collect(), ip, ..named(Kind::SERVICE, &service.meta) }
}
