//! Where a decision reads its workload's children.

use std::sync::Arc;

use model::kind::{Family, Key, Kind};
use model::meta::{MANAGED_LABEL, Meta};
use model::object::{Object, View};
use model::refusal::Unwatchable;

/// A kind and a label selector. Nothing else of that kind costs the operator any memory.
#[derive(Clone, Copy, PartialEq)]
pub struct Selector {
    pub kind: Kind,
    pub selector: &'static str,
}

impl Selector {
    pub const SUBMITTER_PODS: Selector = Selector { kind: Kind::POD, selector: "ray.io/originated-from-crd=RayJob" };

    /// The feed that has the workloads of a kind, or the children that the operator creates.
    pub fn of(kind: Kind) -> Selector {
        let selector = match kind {
            Kind::POD => "ray.io/node-type in (head,worker)",
            _ if kind.is_workload() => "",
            _ => MANAGED_LABEL,
        };
        Selector { kind, selector }
    }

    /// The same, for the children of one kind of workload: each family labels its pods in its own way.
    pub fn below(workload: Kind, kind: Kind) -> Selector {
        match (workload.family(), kind) {
            (Some(Family::TRAINING), Kind::POD) => Selector { kind, selector: "training.kubeflow.org/replica-type" },
            _ => Selector::of(kind),
        }
    }

    /// The operator may not list Secrets. It knows of those that it has made, or found by name.
    pub fn is_watched(self) -> bool {
        self.kind != Kind::SECRET
    }

    pub fn selects_our_label(self) -> bool {
        self.selector == MANAGED_LABEL
    }
}

/// Why a feed cannot be read.
#[derive(Clone, Debug, PartialEq)]
pub enum CacheError {
    /// Its first list is under way.
    NotSynced,
    Unwatchable(Unwatchable),
}

pub trait Objects {
    fn find(&self, key: &Key) -> Result<Option<Object>, CacheError>;

    /// Sorted by name. Those of an earlier controller with the same name are among them.
    fn controlled_by(&self, feed: Selector, controller: &Key) -> Result<Vec<Object>, CacheError>;
}

impl dyn Objects + '_ {
    pub fn get<T: View>(&self, key: &Key) -> Result<Option<Arc<T>>, CacheError> {
        Ok(self.find(key)?.as_ref().and_then(T::of))
    }

    /// The objects of a feed that `owner` controls.
    pub fn children<T: View>(&self, feed: Selector, owner_kind: Kind, owner: &Meta) -> Result<Vec<Arc<T>>, CacheError> {
        let named = self.controlled_by(feed, &owner.key(owner_kind))?;
        Ok(named.iter().filter(|child| child.meta().is_controlled_by(owner)).filter_map(T::of).collect())
    }
}
