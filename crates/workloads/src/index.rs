//! Objects by key and by controller. The operator's cache and a snapshot both use this.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use model::kind::Key;
use model::object::Object;

use crate::controller_of;

#[derive(Clone, Default)]
pub struct ObjectIndex {
    objects: BTreeMap<Arc<Key>, Object>,
    by_controller: HashMap<Key, BTreeSet<Arc<Key>>>,
}

impl ObjectIndex {
    pub fn get(&self, key: &Key) -> Option<&Object> {
        self.objects.get(key)
    }

    /// The caller must not change the object's controller.
    pub fn get_mut(&mut self, key: &Key) -> Option<&mut Object> {
        self.objects.get_mut(key)
    }

    /// Sorted by key.
    pub fn iter(&self) -> impl Iterator<Item = (&Key, &Object)> {
        self.objects.iter().map(|(key, object)| (&**key, object))
    }

    /// Sorted by key. Includes the children of an earlier controller that had the same name.
    pub fn controlled_by(
        &self,
        controller: &Key,
    ) -> impl Iterator<Item = (&Key, &Object)> + use<'_> {
        let keys = self.by_controller.get(controller).into_iter().flatten();
        keys.filter_map(|key| Some((&**key, self.objects.get(key)?)))
    }

    /// Returns the object that was replaced.
    pub fn insert(&mut self, key: Key, object: Object) -> Option<Object> {
        let (replaced, key) = (self.remove(&key), Arc::new(key));
        if let Some(controller) = controller_of(object.meta()) {
            self.by_controller.entry(controller).or_default().insert(key.clone());
        }
        self.objects.insert(key, object);
        replaced
    }

    pub fn remove(&mut self, key: &Key) -> Option<Object> {
        let object = self.objects.remove(key)?;
        if let Some(controller) = controller_of(object.meta())
            && let Some(siblings) = self.by_controller.get_mut(&controller)
        {
            siblings.remove(key);
            if siblings.is_empty() {
                self.by_controller.remove(&controller);
            }
        }
        Some(object)
    }
}
