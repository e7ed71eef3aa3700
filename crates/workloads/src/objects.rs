//! Where a decision reads its workload's children.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::meta::{MANAGED_LABEL, Meta};
use model::object::{Object, View};
use model::refusal::Unwatchable;
use model::view::Pod;

/// What one watch selects. Other objects of that kind cost the operator no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Selector {
    pub kind: Kind,
    /// A label selector. Empty selects everything.
    pub labels: &'static str,
}

impl Selector {
    /// All workloads of a kind. For any other kind, the children that Heliostat has created.
    pub const fn of(kind: Kind) -> Selector {
        Selector { kind, labels: if kind.is_workload() { "" } else { MANAGED_LABEL } }
    }

    /// Secrets are not watched, because the operator may not list them. It caches only those that
    /// it has created or fetched by name.
    pub fn is_watched(self) -> bool {
        self.kind != Kind::SECRET
    }

    pub fn selects_our_label(self) -> bool {
        self.labels == MANAGED_LABEL
    }
}

/// Why the cache cannot answer.
#[derive(Clone, Debug, PartialEq)]
pub enum CacheError {
    /// The watch has not finished its first list, or is reconnecting.
    NotSynced,
    Unwatchable(Unwatchable),
}

pub trait Objects {
    fn find(&self, key: &Key) -> Result<Option<Object>, CacheError>;

    /// Sorted by name. Includes the children of an earlier controller that had the same name.
    fn controlled_by(
        &self,
        selector: Selector,
        controller: &Key,
    ) -> Result<Vec<Object>, CacheError>;

    /// The last state of the controller's pods that were deleted in the last minute. A pod can end
    /// and be deleted between two reconciles.
    fn departed_pods(&self, _controller: &Meta) -> Vec<Arc<Pod>> {
        Vec::new()
    }
}

impl dyn Objects + '_ {
    pub fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, CacheError> {
        Ok(self.find(key)?.as_ref().and_then(T::of))
    }

    /// The selected objects that `owner` controls.
    pub fn children<T: View>(
        &self,
        selector: Selector,
        owner_kind: Kind,
        owner: &Meta,
    ) -> Result<Vec<Arc<T>>, CacheError> {
        let named = self.controlled_by(selector, &owner.key(owner_kind))?;
        Ok(named
            .iter()
            .filter(|child| child.meta().is_controlled_by(owner))
            .filter_map(T::of)
            .collect())
    }
}
