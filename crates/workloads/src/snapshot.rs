//! Objects as they were at one moment, for deciding without an operator.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use diagnose::Report;
use jiff::Timestamp;
use model::kind::Key;
use model::object::{Object, View};
use model::workload::Stored;
use plan::Action;
use serde_json::{Value, json};

use crate::{CacheError, Decision, Selector, Input, Objects, Situation, Workload, for_workload};

#[derive(Clone, Default)]
pub struct Snapshot {
    objects: BTreeMap<Key, Object>,
    by_controller: BTreeMap<Key, BTreeSet<Key>>,
}

/// A decision, whatever its kind.
pub struct Verdict {
    pub report: Report,
    pub actions: Vec<Action>,
    pub(crate) wake: Option<Timestamp>,
    /// The status to store, had every pod come up.
    pub(crate) status_when_ready: Value,
}

impl Snapshot {
    pub fn insert(&mut self, key: Key, object: Object) {
        if let Some(controller) = object.meta().controller_key() {
            self.by_controller.entry(controller).or_default().insert(key.clone());
        }
        self.objects.insert(key, object);
    }

    pub fn workload(&self, key: &Key) -> Option<Arc<Stored>> {
        Stored::of(self.objects.get(key).filter(|_| key.kind.is_workload())?)
    }

    pub fn workloads(&self) -> impl Iterator<Item = &Key> {
        self.objects.keys().filter(|key| key.kind.is_workload())
    }

    pub fn children_of(&self, key: &Key) -> impl Iterator<Item = (&Key, &Object)> {
        let owner = self.objects.get(key).map(Object::meta);
        let named = self.by_controller.get(key).into_iter().flatten().filter_map(|it| self.objects.get_key_value(it));
        named.filter(move |(_, child)| owner.is_some_and(|owner| child.meta().is_controlled_by(owner)))
    }

    /// One object with all that it controls, directly or not.
    pub fn family(&self, root: &Key) -> Snapshot {
        let mut family = Snapshot::default();
        let mut pending: Vec<_> = self.objects.get_key_value(root).into_iter().collect();
        while let Some((key, object)) = pending.pop() {
            // Owner references can form a ring.
            if !family.objects.contains_key(key) {
                family.insert(key.clone(), object.clone());
                pending.extend(self.children_of(key));
            }
        }
        family
    }

    pub fn objects(&self) -> impl Iterator<Item = (&Key, &Object)> {
        self.objects.iter()
    }

    pub fn set_status(&mut self, key: &Key, status: &Value) {
        if let Some(Object::Stored(stored)) = self.objects.get_mut(key) {
            Arc::make_mut(stored).set_status(status);
        }
    }

    /// Nothing for a workload that is not there, or that is another controller's.
    pub fn decide(&self, key: &Key, situation: Situation) -> Option<Verdict> {
        let stored = self.workload(key)?;
        for_workload!(key.kind, W => self.decide_as::<W>(&stored, situation))?
    }

    fn decide_as<W: Workload>(&self, stored: &Stored, situation: Situation) -> Option<Verdict> {
        let input = Input { stored, status: &stored.status(), situation };
        let Decision { mut plan, report } = W::decide(&input, self).filter(|_| !stored.is_managed_elsewhere::<W>())?;
        W::assume_ready(&mut plan.status);
        Some(Verdict { report, actions: plan.actions, wake: plan.wake, status_when_ready: json!(plan.status) })
    }
}

impl Objects for Snapshot {
    fn find(&self, key: &Key) -> Result<Option<Object>, CacheError> {
        Ok(self.objects.get(key).cloned())
    }

    fn controlled_by(&self, feed: Selector, controller: &Key) -> Result<Vec<Object>, CacheError> {
        let keys = self.by_controller.get(controller).into_iter().flatten().filter(|key| key.kind == feed.kind);
        Ok(keys.filter_map(|key| self.objects.get(key)).cloned().collect())
    }
}
