//! Reads a workload with all its descendants, for its record.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::meta::Meta;
use model::object::{Object, View};
use model::ray::keys::NodeType;
use model::view::Pod;
use model::workload::Stored;
use workloads::runs::Members;
use workloads::{CacheError, Workload};

use super::{Cache, Inner};

impl Cache {
    /// Unlike a reconcile's reads, this does not make the workload follow what it reads.
    pub fn peek(&self, key: &Key) -> Option<Arc<Stored>> {
        self.inner.lock().peek(key)
    }

    /// `None` while the workload or one of the watches for its pods is missing.
    pub fn members(&self, key: &Key) -> Option<Members> {
        let root = self.peek(key)?;
        let selected = workloads::of(key.kind)?.selected(&root).filter(|it| !it.kind.is_template());
        let mut inner = self.inner.lock();
        let mut members = inner.members(key.kind, root)?;
        let selected = selected.and_then(|key| Some((key.kind, inner.peek(&key)?)));
        let selected = selected.and_then(|(kind, cluster)| inner.members(kind, cluster));
        if let Some(Members { kind, root, pods, .. }) = selected {
            let heads = pods.into_iter().filter(|it| it.ray().node_type == Some(NodeType::Head));
            members.selected.extend(heads.map(|head| (Kind::POD, Object::Pod(head))));
            members.selected.push((kind, Object::Stored(root)));
        }
        Some(members)
    }

    /// Whether another object has this name now.
    pub fn is_replaced(&self, key: &Key, uid: &str) -> bool {
        let inner = self.inner.lock();
        inner.stores(key.kind).filter_map(|store| store.get(key)).any(|it| it.meta().uid != uid)
    }

    pub fn last_state(&self, pod: &Pod) -> Option<Arc<Pod>> {
        self.inner.lock().departed.last_state(pod)
    }
}

impl Inner {
    fn peek(&self, key: &Key) -> Option<Arc<Stored>> {
        self.stores(key.kind).find_map(|store| Stored::of(store.get(key)?))
    }

    fn members(&mut self, kind: Kind, root: Arc<Stored>) -> Option<Members> {
        let (pods, between, selected) = Default::default();
        let mut members = Members { kind, root: root.clone(), pods, between, selected };
        self.add_descendants(kind, &root.meta, &mut members).ok().map(|()| members)
    }

    fn add_descendants(
        &mut self,
        kind: Kind,
        owner: &Meta,
        members: &mut Members,
    ) -> Result<(), CacheError> {
        let mut kinds = Vec::from_iter((kind == Kind::JOB).then_some(Kind::POD));
        for child in workloads::of(kind).into_iter().flat_map(Workload::children) {
            // A kind that names its pods and Jobs by their labels has them all the time. Other
            // watches are open only if some workload has such a child.
            if matches!(child.selector.kind, Kind::POD | Kind::JOB)
                && !child.selector.selects_our_label()
            {
                self.open(child.selector);
            }
            kinds.push(child.selector.kind);
        }
        kinds.retain(|kind| matches!(*kind, Kind::POD | Kind::JOB) || kind.is_workload());
        let mut children = Vec::new();
        for source in self.sources.iter().filter(|it| kinds.contains(&it.selector.kind)) {
            match &source.content {
                Ok(store) => {
                    let own = store
                        .controlled_by(&owner.key(kind))
                        .filter(|it| it.meta().is_controlled_by(owner))
                        .cloned()
                        .collect::<Vec<_>>();
                    children.extend(own.into_iter().map(|child| (source.selector.kind, child)));
                }
                Err(CacheError::NotSynced) => return Err(CacheError::NotSynced),
                Err(CacheError::Unwatchable(_)) => {}
            }
        }
        // Two watches may select the same object.
        children.sort_by(|(a, x), (b, y)| (a, &x.meta().name).cmp(&(b, &y.meta().name)));
        children.dedup_by(|(_, a), (_, b)| a.meta().uid == b.meta().uid);
        for (kind, child) in children {
            match child {
                Object::Pod(pod) => members.pods.push(pod),
                _ => {
                    members.between.push((kind, child.clone()));
                    self.add_descendants(kind, child.meta(), members)?;
                }
            }
        }
        Ok(())
    }
}
