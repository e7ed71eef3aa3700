//! Objects as they were at one moment, for deciding and reporting without an operator.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::object::{Object, View};
use model::ray::dashboard::Dashboard;
use model::ray::keys::NodeType;
use model::view::Pod;
use model::workload::Stored;
use serde_json::Value;

use crate::runs::Members;
use crate::{CacheError, Decision, ObjectIndex, Objects, Selector, Situation, position};

#[derive(Clone, Default)]
pub struct Snapshot(ObjectIndex);

impl FromIterator<(Kind, Object)> for Snapshot {
    fn from_iter<I: IntoIterator<Item = (Kind, Object)>>(objects: I) -> Snapshot {
        let mut snapshot = Snapshot::default();
        objects.into_iter().for_each(|(kind, object)| snapshot.insert(kind, object));
        snapshot
    }
}

impl Snapshot {
    pub fn insert(&mut self, kind: Kind, object: Object) {
        self.0.insert(object.meta().key(kind), object);
    }

    pub fn workload(&self, key: &Key) -> Option<Arc<Stored>> {
        Stored::of(self.0.get(key).filter(|_| key.kind.is_workload())?)
    }

    /// The keys of all workloads, with child kinds before the kinds that create them.
    pub fn workloads(&self) -> Vec<Key> {
        let mut keys: Vec<Key> = self
            .0
            .iter()
            .map(|(key, _)| key)
            .filter(|key| key.kind.is_workload() && !key.kind.is_template())
            .cloned()
            .collect();
        keys.sort_by_key(|key| position(key.kind));
        keys
    }

    /// The children of `parent`. Anyone can write an owner reference, so only declared child kinds
    /// count, which rules out cycles.
    pub fn children(&self, parent: &Key) -> Vec<(&Key, &Object)> {
        let Some(owner) = self.0.get(parent).map(Object::meta) else { return Vec::new() };
        let declared: Vec<Kind> = match crate::of(parent.kind) {
            Some(workload) => workload.children().iter().map(|child| child.selector.kind).collect(),
            None => Vec::from_iter((parent.kind == Kind::JOB).then_some(Kind::POD)),
        };
        let is_child = |(key, child): &(&Key, &Object)| {
            declared.contains(&key.kind) && child.meta().is_controlled_by(owner)
        };
        self.0.controlled_by(parent).filter(is_child).collect()
    }

    /// The object's own pods, and those of its descendants.
    pub fn pods(&self, owner: &Key) -> Vec<Arc<Pod>> {
        let below = |(key, child): (&Key, &Object)| {
            Pod::of(child).map_or_else(|| self.pods(key), |pod| vec![pod])
        };
        self.children(owner).into_iter().flat_map(below).collect()
    }

    /// The workload that this one runs on and does not own, if both exist.
    pub fn selected_by(&self, key: &Key) -> Option<Key> {
        let selected = crate::of(key.kind)?.selected(&*self.workload(key)?)?;
        self.workload(&selected).filter(|_| !selected.kind.is_template()).map(|_| selected)
    }

    /// The oldest ready head of the workload's clusters. During a RayService's upgrade, that is the
    /// one that serves.
    pub fn ray_head(&self, key: &Key) -> Option<Dashboard> {
        let pods = self
            .selected_by(key)
            .iter()
            .chain([key])
            .flat_map(|it| self.pods(it))
            .collect::<Vec<_>>();
        let is_head = |pod: &&Arc<Pod>| {
            pod.ray().node_type == Some(NodeType::Head)
                && pod.is_ready()
                && !pod.meta.is_terminating()
        };
        let head = pods.iter().filter(is_head).min_by_key(|head| head.meta.creation_timestamp)?;
        Some(crate::stacks::dashboard(head, self))
    }

    pub fn members(&self, key: &Key) -> Option<Members> {
        let children = self.children(key).into_iter().filter(|(key, _)| key.kind.is_workload());
        let between = children.map(|(key, child)| (key.kind, child.clone())).collect();
        let (root, pods) = (self.workload(key)?, self.pods(key));
        Some(Members { kind: key.kind, root, pods, between, selected: Vec::new() })
    }

    /// One object with all its descendants.
    pub fn subtree(&self, root: &Key) -> Snapshot {
        let mut subtree = Snapshot::default();
        let mut pending = Vec::from_iter(self.0.get(root).map(|object| (root, object)));
        while let Some((key, object)) = pending.pop() {
            subtree.insert(key.kind, object.clone());
            pending.extend(self.children(key));
        }
        subtree
    }

    pub fn set_status(&mut self, key: &Key, status: &Value) {
        if let Some(Object::Stored(stored)) = self.0.get_mut(key) {
            Arc::make_mut(stored).set_status(status);
        }
    }

    /// `None` if the workload does not exist, or another controller manages it.
    pub fn decide(&self, key: &Key, situation: Situation) -> Option<Decision> {
        crate::of(key.kind)?.decide(&*self.workload(key)?, situation, self)
    }
}

impl Objects for Snapshot {
    fn find(&self, key: &Key) -> Result<Option<Object>, CacheError> {
        Ok(self.0.get(key).cloned())
    }

    fn controlled_by(
        &self,
        selector: Selector,
        controller: &Key,
    ) -> Result<Vec<Object>, CacheError> {
        let children =
            self.0.controlled_by(controller).filter(|(key, _)| key.kind == selector.kind);
        Ok(children.map(|(_, child)| child.clone()).collect())
    }
}
