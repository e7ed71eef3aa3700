//! One of a service's clusters: its manifest, and in-place updates.

use std::ops::Deref;
use std::sync::Arc;

use model::kind::Kind;
use model::ray::keys;
use model::ray::service::RayService;
use model::ray::service::notes::{self, APPLIED, OWN_STORAGE, SHAPE};
use model::template::TemplateMeta;
use model::time::Time;
use model::view::Pod;
use model::workload::Stored;
use serde_json::{Map, Value, json};

use super::shape::{Shape, replace};
use super::{ServicePlan, origin_labels, services, storage};
use crate::plan::entry_pointer;
use crate::ray::job::ObservedCluster;
use crate::{Action, Child, Target};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub stored: Arc<Stored>,
    pub seen: ObservedCluster,
}

impl Deref for Cluster {
    type Target = ObservedCluster;

    fn deref(&self) -> &ObservedCluster {
        &self.seen
    }
}

impl Cluster {
    pub(super) fn ready_head(&self) -> Option<&Pod> {
        self.children.head().filter(|head| head.is_ready() && !head.meta.is_terminating())
    }

    pub(super) fn is_suspended(&self) -> bool {
        self.spec.as_ref().is_some_and(|spec| spec.suspend)
    }

    /// The pods that a serve Service sends requests to.
    pub(super) fn endpoints(&self) -> usize {
        let serves = |pod: &&Arc<Pod>| {
            pod.is_ready() && !pod.meta.is_terminating() && pod.ray().serves == Some(true)
        };
        self.children.pods.iter().filter(serves).count()
    }

    pub(super) fn noted_time(&self, key: &str) -> Option<Time> {
        self.meta.annotation(key)?.parse::<jiff::Timestamp>().ok().map(Time::from)
    }

    /// Sets an annotation on the cluster. Returns whether it already had this value. `role` goes
    /// into the Event's reason.
    pub(super) fn note(
        &self,
        role: &'static str,
        key: &str,
        value: &str,
        plan: &mut ServicePlan,
    ) -> bool {
        let is_noted = self.meta.annotation(key).unwrap_or_default() == value;
        if !is_noted {
            let map = self
                .meta
                .annotations
                .is_empty()
                .then(|| ("/metadata/annotations".to_owned(), json!({})));
            let patch = map
                .into_iter()
                .chain([(entry_pointer("annotations", key), json!(value))])
                .collect();
            plan.patch(Target::new(Kind::RAY_CLUSTER, role, &self.meta), patch);
        }
        is_noted
    }
}

/// The spec that each of the service's clusters should have.
pub fn wanted_spec(service: &RayService) -> Value {
    let mut spec = service.written("rayClusterConfig");
    if let Some(head_service) = spec.pointer_mut("/headGroupSpec/headService") {
        services::without_fixed_addresses(head_service);
    }
    spec
}

/// `starts_small` leaves the number of workers to the autoscaler.
pub fn create(service: &RayService, name: &str, starts_small: bool, plan: &mut ServicePlan) {
    if let Some(Action::Create(child)) = keep(service, name, None, plan).filter(|_| starts_small) {
        let groups =
            child.manifest.pointer_mut("/spec/workerGroupSpecs").and_then(Value::as_array_mut);
        groups
            .into_iter()
            .flatten()
            .for_each(|group| drop(replace(group, "/replicas", Value::Null)));
    }
}

/// Updates the cluster in place. The autoscaler and queues also set replicas and `suspend`, so
/// those fields keep their live values until the user edits them.
pub fn update(service: &RayService, cluster: &Cluster, plan: &mut ServicePlan) {
    let Some(Action::Patch { patch, .. }) = keep(service, &cluster.meta.name, Some(cluster), plan)
    else {
        return;
    };
    let Some((_, spec)) = patch.iter_mut().find(|(path, _)| path == "/spec") else { return };
    let (live, applied) = (cluster.stored.spec_json(), applied(cluster));
    for (pointer, wanted) in shared_fields(spec) {
        let is_edited =
            applied.as_ref().is_some_and(|applied| applied.get(&pointer) != Some(&wanted));
        let is_in_new_group =
            pointer.rsplit_once('/').is_some_and(|(parent, _)| live.pointer(parent).is_none());
        if !is_edited && !is_in_new_group {
            replace(spec, &pointer, live.pointer(&pointer).cloned().unwrap_or_default());
        }
    }
    // If the autoscaler has written meanwhile, this precondition fails and the service is requeued.
    patch.push(("/metadata/resourceVersion".to_owned(), json!(cluster.meta.resource_version)));
}

/// Suspends a cluster that no longer matches the spec. A queue that evicts a service also edits the
/// templates.
pub fn suspend(cluster: &Cluster, plan: &mut ServicePlan) {
    let Some(mut applied) =
        applied(cluster).filter(|applied| applied.get("/suspend") != Some(&json!(true)))
    else {
        return;
    };
    applied.insert("/suspend".to_owned(), json!(true));
    let note = |key, text: String| (entry_pointer("annotations", key), json!(text));
    // Clearing the digest forces the next update, even if the spec returns to its earlier value.
    let notes =
        [note(APPLIED, json!(applied).to_string()), note(model::meta::DIGEST, String::new())];
    let patch = notes.into_iter().chain([("/spec/suspend".to_owned(), json!(true))]).collect();
    plan.patch(Target::new(Kind::RAY_CLUSTER, "RayCluster", &cluster.meta), patch);
}

/// The shared fields as the service last set them.
fn applied(cluster: &Cluster) -> Option<Map<String, Value>> {
    serde_json::from_str(cluster.meta.annotation(APPLIED)?).ok()
}

/// Plans a create or an update of the cluster if one is needed, and returns that action.
fn keep<'a>(
    service: &RayService,
    name: &str,
    live: Option<&Cluster>,
    plan: &'a mut ServicePlan,
) -> Option<&'a mut Action> {
    let mut spec = wanted_spec(service);
    let mut metadata = TemplateMeta {
        name: name.to_owned(),
        labels: service.meta.labels.to_map(),
        annotations: service.meta.annotations.to_map(),
        finalizers: Vec::new(),
    };
    metadata.labels.extend(origin_labels(&service.meta.name));
    metadata
        .annotations
        .retain(|key, _| !notes::ALL.contains(&&**key) && key != keys::PREVIOUS_HEAD);
    metadata.annotations.insert(SHAPE.to_owned(), Shape::of(&spec).to_string());
    metadata.annotations.insert(APPLIED.to_owned(), json!(shared_fields(&spec)).to_string());
    if live.is_none_or(|live| live.meta.annotation(OWN_STORAGE).is_some()) {
        metadata.annotations.insert(OWN_STORAGE.to_owned(), "true".to_owned());
        storage::isolate(name, &mut spec, &mut metadata.annotations);
    }

    let next = plan.actions.len();
    plan.create_or_update(
        Child::new(service, Kind::RAY_CLUSTER, "RayCluster", metadata, spec),
        live.map(|it| &it.meta),
    );
    plan.actions.get_mut(next)
}

/// The fields that the autoscaler or a queue also sets, by JSON Pointer. Null if unset.
fn shared_fields(spec: &Value) -> Map<String, Value> {
    let groups = 0..spec["workerGroupSpecs"].as_array().map_or(0, Vec::len);
    let of_group = |index| {
        ["replicas", "scaleStrategy"].map(|field| format!("/workerGroupSpecs/{index}/{field}"))
    };
    let pointers = groups.flat_map(of_group).chain(["/suspend".to_owned()]);
    pointers
        .map(|pointer| (pointer.clone(), spec.pointer(&pointer).cloned().unwrap_or_default()))
        .collect()
}
