//! One reconcile's view of the cache. Reads are tracked, so that a change to an object requeues the
//! workloads that read it.

use std::sync::Arc;

use model::kind::Key;
use model::meta::Meta;
use model::object::Object;
use model::view::Pod;
use workloads::{CacheError, Objects, Selector};

use super::store::Store;
use super::{Cache, Source};

impl Cache {
    /// Starts a reconcile's reads, and clears the reads tracked for the workload's last reconcile.
    pub fn reader<'a>(&'a self, workload: &'a Key) -> Reader<'a> {
        let mut inner = self.inner.lock();
        for key in inner.followed.remove(workload).unwrap_or_default() {
            if inner
                .followers
                .get_mut(&key)
                .is_some_and(|followers| followers.remove(workload) && followers.is_empty())
            {
                inner.followers.remove(&key);
            }
        }
        Reader { cache: self, workload }
    }
}

pub struct Reader<'a> {
    cache: &'a Cache,
    workload: &'a Key,
}

impl Objects for Reader<'_> {
    fn find(&self, key: &Key) -> Result<Option<Object>, CacheError> {
        self.read(Selector::of(key.kind), key, |store| store.get(key).cloned())
    }

    fn controlled_by(
        &self,
        selector: Selector,
        controller: &Key,
    ) -> Result<Vec<Object>, CacheError> {
        self.read(selector, controller, |store| store.controlled_by(controller).cloned().collect())
    }

    fn departed_pods(&self, controller: &Meta) -> Vec<Arc<Pod>> {
        self.cache.inner.lock().departed.of(&controller.uid)
    }
}

impl Reader<'_> {
    fn read<T>(
        &self,
        selector: Selector,
        about: &Key,
        read: impl FnOnce(&Store) -> T,
    ) -> Result<T, CacheError> {
        let mut inner = self.cache.inner.lock();
        if about != self.workload
            && inner.followers.entry(about.clone()).or_default().insert(self.workload.clone())
        {
            inner.followed.entry(self.workload.clone()).or_default().push(about.clone());
        }
        let Source { content, epoch, outage, .. } = inner.source(selector, &about.namespace)?;
        if let Some(outage) = outage {
            outage.hold(self.workload);
            return Err(CacheError::NotSynced);
        }
        let store = content.as_ref().map_err(CacheError::clone)?;
        if epoch.is_cancelled() { Err(CacheError::NotSynced) } else { Ok(read(store)) }
    }
}
