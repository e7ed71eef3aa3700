//! A plan is data. The executor carries it out in the order of its fields.

use jiff::Timestamp;
use model::kind::Kind;
use model::meta::{DIGEST, Meta};
use model::names::digest;
use model::ray::dashboard::Call;
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::child::{Child, PodBatch};

/// The executor writes the metadata and status first, and only if the workload is unchanged since
/// it was read. So every decision is stored before any action that depends on it.
#[derive(Debug, Serialize)]
pub struct Plan<Status> {
    /// A merge patch of the workload's own metadata.
    pub metadata: Map<String, Value>,
    pub status: Status,
    /// To avoid repeats, a planner adds an Event only together with the status change that it
    /// reports.
    pub events: Vec<Event>,
    /// Independent of each other: a failed action does not block the rest.
    pub actions: Vec<Action>,
    /// At most one call per pod and port.
    pub ray_calls: Vec<Call>,
    /// When to requeue the workload if no watch event arrives first.
    pub wake: Option<Timestamp>,
}

#[derive(Debug, Serialize)]
pub enum Action {
    Create(Child),
    CreatePods(PodBatch),
    Patch { target: Target, patch: Patch },
    Delete { targets: Vec<Target>, why: String },
}

/// An existing object. The UID is a precondition, so a newer object with the same name is never
/// touched.
#[derive(Clone, Debug, Serialize)]
pub struct Target {
    pub kind: Kind,
    /// The object's role as it appears in Event reasons.
    pub role: &'static str,
    pub name: String,
    pub uid: String,
    /// For a deletion: overrides the pod's `terminationGracePeriodSeconds`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<i64>,
    /// For a deletion: whether the object stays until its dependents are gone.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_foreground: bool,
    /// For a patch: whether it goes to the `status` subresource.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_status: bool,
}

/// JSON Patch `add` operations: each sets the value at a JSON Pointer.
pub type Patch = Vec<(String, Value)>;

#[derive(Debug, Serialize)]
pub struct Event {
    pub is_warning: bool,
    pub reason: String,
    /// What the operator was doing, such as `Reconcile` or `Create`.
    #[serde(skip)]
    pub action: &'static str,
    pub note: String,
}

/// The JSON Pointer of one label or annotation.
pub fn entry_pointer(map: &str, key: &str) -> String {
    format!("/metadata/{map}/{}", escape_pointer(key))
}

pub fn escape_pointer(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}

impl Target {
    pub fn new(kind: Kind, role: &'static str, meta: &Meta) -> Target {
        Target {
            kind,
            role,
            name: meta.name.clone(),
            uid: meta.uid.clone(),
            grace_seconds: None,
            is_foreground: false,
            is_status: false,
        }
    }

    pub fn status(self) -> Target {
        Target { is_status: true, ..self }
    }
}

impl<Status> Plan<Status> {
    /// A plan that only stores this status.
    pub fn new(status: Status) -> Plan<Status> {
        Plan {
            metadata: Map::new(),
            status,
            events: Vec::new(),
            actions: Vec::new(),
            ray_calls: Vec::new(),
            wake: None,
        }
    }

    pub fn map_status<T>(self, convert: impl FnOnce(Status) -> T) -> Plan<T> {
        let Plan { metadata, status, events, actions, ray_calls, wake } = self;
        Plan { metadata, status: convert(status), events, actions, ray_calls, wake }
    }

    pub fn create(&mut self, child: Child) {
        self.actions.push(Action::Create(child));
    }

    pub fn patch(&mut self, target: Target, patch: Patch) {
        self.actions.push(Action::Patch { target, patch });
    }

    /// Creates `child`, or patches it if the manifest's digest differs from the one last written.
    /// Labels and annotations that others added are kept.
    pub fn create_or_update(&mut self, child: Child, live: Option<&Meta>) {
        let wanted = digest(&[&child.manifest.to_string()]);
        if live.is_none_or(|live| live.annotation(DIGEST) != Some(&wanted)) {
            self.write(child, wanted, live);
        }
    }

    /// Like [`Plan::create_or_update`], but also reverts other clients' edits of the spec. Edits
    /// are detected by the generation, since defaulting and admission webhooks make specs always
    /// differ.
    pub fn enforce(&mut self, child: Child, live: Option<&Meta>) {
        let wanted = digest(&[&child.manifest.to_string()]);
        let generation = live.map_or(0, |live| live.generation);
        let written = live.and_then(|live| {
            live.annotation(DIGEST)?.strip_prefix(&wanted)?.strip_prefix('@')?.parse().ok()
        });
        if written.is_none_or(|written: i64| generation > written) {
            self.write(child, format!("{wanted}@{}", generation + 1), live);
        }
    }

    fn write(&mut self, mut child: Child, digest: String, live: Option<&Meta>) {
        child.manifest["metadata"]["annotations"][DIGEST] = json!(digest);
        let Some(live) = live else { return self.create(child) };
        if live.is_terminating() {
            return;
        }
        let mut patch = Patch::new();
        for (map, stored) in [("labels", &live.labels), ("annotations", &live.annotations)] {
            patch.extend(stored.is_empty().then(|| (format!("/metadata/{map}"), json!({}))));
            let entries = child.manifest["metadata"][map].as_object().into_iter().flatten();
            patch.extend(entries.map(|(key, value)| (entry_pointer(map, key), value.clone())));
        }
        let fields = child.manifest.as_object().into_iter().flatten();
        let content = fields
            .filter(|(field, _)| !matches!(field.as_str(), "apiVersion" | "kind" | "metadata"));
        patch.extend(content.map(|(field, value)| (format!("/{field}"), value.clone())));
        self.patch(Target::new(child.kind, child.role, live), patch);
    }

    pub fn warn(&mut self, reason: &str, note: impl Into<String>) {
        self.events.push(Event {
            is_warning: true,
            reason: reason.to_owned(),
            action: "Reconcile",
            note: note.into(),
        });
    }

    pub fn emit(&mut self, reason: &str, note: impl Into<String>) {
        self.events.push(Event {
            is_warning: false,
            reason: reason.to_owned(),
            action: "Reconcile",
            note: note.into(),
        });
    }

    /// Deletes pods with this grace period. Terminating pods are included, to shorten theirs.
    pub fn delete_pods_within<'a>(
        &mut self,
        seconds: i64,
        role: &'static str,
        pods: impl IntoIterator<Item = &'a Meta>,
        why: impl Into<String>,
    ) {
        let target =
            |meta| Target { grace_seconds: Some(seconds), ..Target::new(Kind::POD, role, meta) };
        self.delete_all(pods.into_iter().map(target), why);
    }

    /// Skips objects that are already terminating.
    pub fn delete<'a>(
        &mut self,
        kind: Kind,
        role: &'static str,
        objects: impl IntoIterator<Item = &'a Meta>,
        why: impl Into<String>,
    ) {
        let staying = objects.into_iter().filter(|meta| !meta.is_terminating());
        self.delete_all(staying.map(|meta| Target::new(kind, role, meta)), why);
    }

    /// Deletes Jobs so that each stays, and keeps its name, until its pods are gone.
    pub fn delete_with_pods<'a>(
        &mut self,
        role: &'static str,
        jobs: impl IntoIterator<Item = &'a Meta>,
        why: impl Into<String>,
    ) {
        let target = |meta| Target { is_foreground: true, ..Target::new(Kind::JOB, role, meta) };
        self.delete_all(jobs.into_iter().filter(|it| !it.is_terminating()).map(target), why);
    }

    fn delete_all(&mut self, targets: impl Iterator<Item = Target>, why: impl Into<String>) {
        let targets: Vec<_> = targets.collect();
        if !targets.is_empty() {
            self.actions.push(Action::Delete { targets, why: why.into() });
        }
    }

    pub fn annotate(&mut self, meta: &Meta, key: &str, value: &str) {
        if meta.annotation(key) != Some(value) {
            self.metadata.entry("annotations").or_insert(json!({}))[key] = json!(value);
        }
    }

    pub fn remove_annotation(&mut self, meta: &Meta, key: &str) {
        if meta.annotation(key).is_some() {
            self.metadata.entry("annotations").or_insert(json!({}))[key] = Value::Null;
        }
    }

    pub fn set_finalizer(&mut self, meta: &Meta, finalizer: &str, is_wanted: bool) {
        if meta.finalizers.iter().any(|name| name == finalizer) != is_wanted {
            let others =
                meta.finalizers.iter().map(String::as_str).filter(|name| *name != finalizer);
            self.metadata.insert(
                "finalizers".to_owned(),
                others.chain(is_wanted.then_some(finalizer)).collect(),
            );
        }
    }

    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake = Some(self.wake.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `time` has come. If not, requeues the workload for that time.
    pub fn is_due(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if now < time {
            self.wake_at(time);
        }
        now >= time
    }
}
