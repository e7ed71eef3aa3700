//! A model of the API server, which has no schemas and treats all resources alike.
//!
//! `tests/api/simulation.rs` compares it with the real API server.

mod object;
mod patch;
mod rest;
mod selector;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

pub use object::{Object, items, set_condition, text};
pub use rest::{Reply, Request, Route};
pub use selector::Selector;
use serde_json::{Value, json};
pub use watch::Watch;

use crate::clock::{self, Millis, SECOND};

/// The namespace of the run's workload.
pub const NAMESPACE: &str = "sim";
pub const NODES: &str = "nodes";
pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
pub const PODS: &str = "pods";
pub const JOBS: &str = "jobs";
pub const JOB_SETS: &str = "jobsets";
pub const CLUSTERS: &str = "rayclusters";

/// A resource version: the number of writes so far.
pub type Version = u64;

/// An error reply: the HTTP status and the message.
#[derive(Debug)]
pub struct Refusal(pub u16, pub &'static str);

type Stored = Result<Arc<Object>, Refusal>;

type ByName = BTreeMap<String, Arc<Object>>;

const FOREGROUND: &str = "foregroundDeletion";
const NOT_FOUND: Refusal = Refusal(404, "not found");

pub struct Change {
    pub before: Option<Arc<Object>>,
    pub after: Arc<Object>,
    /// The version at which `after` stopped being current.
    until: Version,
}

#[derive(Default)]
pub struct Server {
    pub now: Millis,
    /// How long a new pod tolerates an unreachable node, as an admission plugin sets it.
    pub toleration_seconds: Option<u64>,
    /// By resource, namespace and name.
    objects: BTreeMap<String, BTreeMap<String, ByName>>,
    /// Every change, in order. The Nth change produced version N.
    log: Vec<Change>,
    /// A watch from before this version gets 410 Gone.
    compacted: Version,
}

impl Server {
    pub fn version(&self) -> Version {
        self.log.len() as Version
    }

    pub fn get(&self, namespace: &str, resource: &str, name: &str) -> Option<&Arc<Object>> {
        self.objects.get(resource)?.get(namespace)?.get(name)
    }

    /// The object's current state, unless it is gone.
    pub fn current(&self, object: &Object) -> Option<&Arc<Object>> {
        self.get(&object.namespace, &object.resource, &object.name)
            .filter(|it| it.uid == object.uid)
    }

    pub fn list(&self, resource: &str) -> impl Iterator<Item = &Arc<Object>> + use<'_> {
        self.objects.get(resource).into_iter().flat_map(BTreeMap::values).flat_map(BTreeMap::values)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Object>> {
        self.objects.values().flat_map(BTreeMap::values).flat_map(BTreeMap::values)
    }

    pub fn children<'a>(
        &'a self,
        resource: &str,
        owner: &'a str,
    ) -> impl Iterator<Item = &'a Arc<Object>> + use<'a> {
        self.list(resource).filter(move |child| child.is_owned_by(owner))
    }

    pub fn changes_after(&self, version: Version) -> &[Change] {
        self.log.get(version as usize..).unwrap_or_default()
    }

    /// Every state that any object had at `version` or later, oldest first.
    pub fn states_since(&self, version: Version) -> impl Iterator<Item = &Object> + Clone {
        self.log.iter().filter(move |change| change.until > version).map(|change| &*change.after)
    }

    /// Expires every watch that is behind.
    pub fn compact(&mut self) {
        self.compacted = self.version();
    }

    /// Whether a watch may have missed changes from this version on.
    pub fn has_compacted(&self, version: Version) -> bool {
        version <= self.compacted
    }

    pub fn create(&mut self, namespace: &str, resource: &str, mut json: Value) -> Stored {
        if self.get(namespace, resource, text(&json["metadata"]["name"])).is_some() {
            return Err(Refusal(409, "already exists"));
        }
        if !namespace.is_empty() {
            json["metadata"]["namespace"] = json!(namespace);
        }
        if let Some(seconds) = self.toleration_seconds.filter(|_| resource == PODS) {
            json["spec"]["tolerations"] = json!([
                {"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": seconds},
            ]);
        }
        json["metadata"]["uid"] = json!(format!("uid-{}.", self.version() + 1));
        json["metadata"]["generation"] = json!(1);
        json["metadata"]["creationTimestamp"] = json!(clock::text(self.now));
        match resource {
            PODS => json["status"] = json!({"phase": "Pending"}),
            NODES => {}
            _ => patch::set(&mut json, "status", Value::Null),
        }
        Ok(self.commit(resource, json, false))
    }

    /// Applies `edit`. With `is_status` only the status changes, and otherwise everything else.
    pub fn update(
        &mut self,
        namespace: &str,
        resource: &str,
        name: &str,
        is_status: bool,
        edit: impl FnOnce(&mut Value) -> Result<(), Refusal>,
    ) -> Stored {
        let old = self.get(namespace, resource, name).ok_or(NOT_FOUND)?.clone();
        let mut new = old.json.clone();
        edit(&mut new)?;
        if new["metadata"]["resourceVersion"] != old.json["metadata"]["resourceVersion"] {
            return Err(Refusal(409, "the object has been modified"));
        }
        if new["metadata"]["uid"] != old.uid {
            return Err(Refusal(422, "metadata.uid: field is immutable"));
        }
        for field in if is_status { &["metadata", "spec"][..] } else { &["status"] } {
            if new[field] != old.json[field] {
                patch::set(&mut new, field, old.json[field].clone());
            }
        }
        let finalizers = items(&new["metadata"]["finalizers"]);
        if old.is_terminating && finalizers.iter().any(|it| !old.finalizers().contains(it)) {
            return Err(Refusal(
                422,
                "no new finalizers can be added if the object is being deleted",
            ));
        }
        if old.is_terminating && finalizers.is_empty() && old.grace_seconds() == Some(0) {
            return Ok(self.commit(resource, old.json.clone(), true));
        }
        if new == old.json {
            return Ok(old);
        }
        if new["spec"] != old.json["spec"] {
            new["metadata"]["generation"] = json!(old.generation() + 1);
        }
        Ok(self.commit(resource, new, false))
    }

    /// An update without a conflict check, for simulated actors, which always see the latest state.
    pub fn edit(&mut self, object: &Object, edit: impl FnOnce(&mut Value)) {
        let mut json = object.json.clone();
        edit(&mut json);
        if json["spec"] != object.json["spec"] && object.resource != PODS {
            json["metadata"]["generation"] = json!(object.generation() + 1);
        }
        if json != object.json {
            self.commit(&object.resource, json, false);
        }
    }

    /// [`Server::collect_garbage`] deletes the dependents.
    pub fn delete(
        &mut self,
        namespace: &str,
        resource: &str,
        name: &str,
        options: &Value,
    ) -> Stored {
        let old = self.get(namespace, resource, name).ok_or(NOT_FOUND)?.clone();
        if options["preconditions"]["uid"].as_str().is_some_and(|uid| uid != old.uid) {
            return Err(Refusal(
                409,
                "the UID in the precondition does not match the UID in record",
            ));
        }
        // Deletion is graceful only for a scheduled pod that has not ended.
        let is_graceful =
            resource == PODS && old.json["spec"]["nodeName"].is_string() && !old.has_ended();
        let asked = options["gracePeriodSeconds"].as_u64().or(old.grace_seconds()).unwrap_or(30);
        let grace = if is_graceful || old.is_terminating { asked } else { 0 };
        let is_foreground = options["propagationPolicy"] == "Foreground" && !old.is_terminating;
        let goes_now = grace == 0 && old.finalizers().is_empty() && !is_foreground;
        // A pod always gets a deletion timestamp first, even with a grace period of 0.
        if goes_now && resource != PODS {
            return Ok(self.commit(resource, old.json.clone(), true));
        }
        if old.grace_seconds().is_some_and(|current| current <= grace) {
            return Ok(old);
        }
        let mut json = old.json.clone();
        if is_foreground {
            json["metadata"]["finalizers"] =
                [old.finalizers(), &[json!(FOREGROUND)]].concat().into();
        }
        json["metadata"]["deletionTimestamp"] = json!(clock::text(self.now + grace * SECOND));
        json["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
        json["metadata"]["generation"] = json!(old.generation() + 1);
        let marked = self.commit(resource, json, false);
        Ok(if goes_now { self.commit(resource, marked.json.clone(), true) } else { marked })
    }

    /// Deletes on behalf of a simulated actor. `None` uses the object's own grace period.
    pub fn remove(&mut self, object: &Object, grace: Option<u64>) {
        let options = json!({"preconditions": {"uid": object.uid}, "gracePeriodSeconds": grace});
        // It fails only if the object is gone.
        let _ = self.delete(&object.namespace, &object.resource, &object.name, &options);
    }

    /// Deletes the objects whose owner is gone or waits for them. Their own dependents are left to
    /// the next call.
    pub fn collect_garbage(&mut self) {
        let waits = |object: &Object| object.finalizers().iter().any(|it| it == FOREGROUND);
        let is_orphan = |object: &&Arc<Object>| {
            let has_left = |uid: &String| self.all().all(|it| it.uid != *uid || waits(it));
            !object.is_terminating && object.controller.as_ref().is_some_and(has_left)
        };
        for orphan in self.all().filter(is_orphan).cloned().collect::<Vec<_>>() {
            self.remove(&orphan, None);
        }
        let is_done = |it: &&Arc<Object>| {
            waits(it) && !self.all().any(|child| child.is_controlled_by(&it.uid))
        };
        for owner in self.list(JOBS).filter(is_done).cloned().collect::<Vec<_>>() {
            self.commit(JOBS, owner.json.clone(), true);
        }
    }

    /// The UID of the JobSet or MPIJob whose Job has created this pod.
    fn workload_behind_job(&self, pod: &Object) -> Option<String> {
        if let Some(earlier) = self.current(pod) {
            return earlier.owner.clone();
        }
        let job = self.list(JOBS).find(|job| pod.is_controlled_by(&job.uid))?;
        let kind = text(&job.json["metadata"]["ownerReferences"][0]["kind"]);
        job.owner.clone().filter(|_| matches!(kind, "JobSet" | "MPIJob"))
    }

    fn commit(&mut self, resource: &str, json: Value, is_gone: bool) -> Arc<Object> {
        let version = self.version() + 1;
        let mut after = Object::new(resource, json, version, is_gone);
        after.owner = self.workload_behind_job(&after).or(after.owner);
        let after = Arc::new(after);
        let objects = self.objects.entry(resource.to_owned()).or_default();
        let objects = objects.entry(after.namespace.clone()).or_default();
        let before = if is_gone {
            objects.remove(&after.name)
        } else {
            objects.insert(after.name.clone(), after.clone())
        };
        if let Some(before) = &before {
            self.log[before.version as usize - 1].until = version;
        }
        self.log.push(Change {
            before,
            after: after.clone(),
            until: if is_gone { version } else { Version::MAX },
        });
        after
    }
}
