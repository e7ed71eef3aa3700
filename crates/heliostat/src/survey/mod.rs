//! Workloads and what they own, as `status` and `logs` see them, whichever operator runs them.

mod live;
mod standing;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

pub use live::Live;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::{Object, View};
use model::view::Pod;
use model::workload::Stored;
pub use standing::Summary;

#[derive(Default)]
pub struct Survey {
    objects: BTreeMap<Key, Object>,
    /// By the owner's UID.
    owned: HashMap<String, Vec<Key>>,
}

impl FromIterator<(Kind, Object)> for Survey {
    fn from_iter<I: IntoIterator<Item = (Kind, Object)>>(objects: I) -> Survey {
        let objects: BTreeMap<_, _> = objects.into_iter().map(|(kind, it)| (it.meta().key(kind), it)).collect();
        let mut owned = HashMap::<_, Vec<_>>::new();
        for (key, object) in &objects {
            if let Some(owner) = &object.meta().controller {
                owned.entry(owner.uid.clone()).or_default().push(key.clone());
            }
        }
        Survey { objects, owned }
    }
}

impl Survey {
    pub fn workloads(&self) -> impl Iterator<Item = (Kind, Arc<Stored>)> {
        self.objects.iter().filter_map(|(key, object)| Some((key.kind, Stored::of(object)?)))
    }

    pub fn workload(&self, key: &Key) -> Option<Arc<Stored>> {
        Stored::of(self.objects.get(key)?)
    }

    pub fn children(&self, kind: Kind, owner: &Meta) -> impl Iterator<Item = (Kind, &Object)> + use<'_> {
        // Anyone can write an owner reference. Only those that lead downwards count, so that there is no cycle.
        let is_below = move |child: Kind| match kind {
            Kind::JOB => child == Kind::POD,
            _ => kind.is_workload() && (!child.is_workload() || child < kind),
        };
        let keys = self.owned.get(&owner.uid).into_iter().flatten().filter(move |key| is_below(key.kind));
        keys.filter_map(|key| Some((key.kind, self.objects.get(key)?)))
    }

    /// Its own pods and those of its children.
    pub fn pods(&self, kind: Kind, owner: &Meta) -> Vec<Arc<Pod>> {
        let below = |(kind, child): (Kind, &Object)| match child {
            Object::Pod(pod) => vec![pod.clone()],
            _ => self.pods(kind, child.meta()),
        };
        self.children(kind, owner).flat_map(below).collect()
    }

    /// The cluster that a RayJob runs on, which need not be its own.
    pub fn cluster_of(&self, job: &Stored) -> Option<Arc<Stored>> {
        let status = job.status_json();
        self.workload(&Key::new(Kind::RAY_CLUSTER, &job.meta.namespace, status.get("rayClusterName")?.as_str()?))
    }
}

/// Where a pod stands among its siblings: the head or the master first, and ranks by number.
pub fn order(pod: &Pod) -> impl Ord + use<> {
    let place = pod.place.as_ref().map(|place| (place.role.clone(), place.index));
    (pod.ray.node_type != Some(model::ray::keys::NodeType::Head), place, pod.meta.name.clone())
}

#[cfg(test)]
pub mod testing {
    use serde_json::{Value, json};

    use super::*;

    /// Each row is a kind, a name that is also the UID, the owner's name, and the rest of the object.
    pub fn survey<const N: usize>(rows: [(Kind, &str, &str, Value); N]) -> Survey {
        let object = |(kind, name, owner, mut object): (Kind, &str, &str, Value)| {
            for (field, value) in [("name", name), ("uid", name), ("namespace", "team")] {
                object["metadata"][field] = value.into();
            }
            object["metadata"]["ownerReferences"] = json!([{"uid": owner, "controller": true}]);
            (kind, Object::decode(kind, object.to_string().as_bytes()).unwrap())
        };
        rows.into_iter().map(object).collect()
    }

    pub fn running_pod(labels: Value, containers: &[&str]) -> Value {
        let each = |name| json!({"name": name, "ready": true, "state": {"running": {}}});
        let containers: Value = containers.iter().map(each).collect();
        let ready = json!([{"type": "Ready", "status": "True"}]);
        let status =
            json!({"phase": "Running", "podIP": "10.0.0.1", "conditions": ready, "containerStatuses": containers});
        json!({"metadata": {"labels": labels}, "spec": {"containers": containers}, "status": status})
    }
}
