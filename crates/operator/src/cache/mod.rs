//! The operator's cache of cluster objects. A change to an object queues the workloads that use it.

mod catch_up;
mod departed;
mod foreign_crds;
mod members;
mod nodes;
mod outage;
mod reader;
mod reflector;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use client::ListQuery;
use model::kind::{Key, Kind};
use model::nodes::{NodeAccess, Nodes};
use model::object::{Object, View};
use model::refusal::Unwatchable;
use model::time::Time;
use model::view::Pod;
use model::workload::Stored;
pub use nodes::watch_nodes;
pub use outage::log_outages;
use parking_lot::Mutex;
use plan::Target;
pub use reflector::run_reflectors;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use workloads::{CacheError, Selector, Workload};

use self::departed::Departed;
use self::outage::Outage;
use self::store::Store;
use crate::queue::Queue;

pub struct Cache {
    inner: Mutex<Inner>,
    nodes: Mutex<Arc<Nodes>>,
    queue: Arc<Queue>,
}

/// Receives the index and the query of each source that the cache opens.
pub type NewSources = mpsc::UnboundedReceiver<(usize, ListQuery)>;

struct Inner {
    scopes: Vec<Option<String>>,
    opened: mpsc::UnboundedSender<(usize, ListQuery)>,
    sources: Vec<Source>,
    departed: Departed,
    /// The kinds whose CRD is another project's.
    foreign: BTreeSet<Kind>,
    /// For each object, the workloads that read it or its children without being its controller.
    followers: HashMap<Key, BTreeSet<Key>>,
    followed: HashMap<Key, Vec<Key>>,
    /// Cancelled and replaced by [`Cache::relist_all`], which every reflector waits for.
    epoch: CancellationToken,
}

/// One watch and its store.
struct Source {
    selector: Selector,
    /// `None` means all namespaces.
    namespace: Option<String>,
    content: Result<Store, CacheError>,
    /// The epoch of the last list or catch-up. Once that is cancelled, no reconcile reads `content`.
    epoch: CancellationToken,
    /// Set while the watch is failing. `content` is then stale, and no reconcile reads it.
    outage: Option<Outage>,
}

impl Source {
    fn is_up(&self) -> bool {
        self.content.is_ok() && !self.outage.as_ref().is_some_and(Outage::has_lasted)
    }
}

impl Cache {
    /// Workload kinds are watched from the start. Most child kinds are watched only once a workload
    /// reads them.
    pub fn new(kinds: &[Kind], namespaces: &[String], queue: Arc<Queue>) -> (Cache, NewSources) {
        let scopes = if namespaces.is_empty() {
            vec![None]
        } else {
            namespaces.iter().cloned().map(Some).collect()
        };
        let (opened, new_sources) = mpsc::unbounded_channel();
        let (sources, departed, foreign, followers, followed, epoch) = Default::default();
        let mut inner =
            Inner { scopes, opened, sources, departed, foreign, followers, followed, epoch };
        kinds
            .iter()
            .filter(|kind| !kind.is_template())
            .for_each(|&kind| inner.open(Selector::of(kind)));
        let children =
            kinds.iter().filter_map(|&kind| workloads::of(kind)).flat_map(Workload::children);
        children
            .filter(|child| child.is_watched_from_start)
            .for_each(|child| inner.open(child.selector));
        let nodes = Mutex::new(Arc::new(Nodes::unknown(NodeAccess::Pending)));
        (Cache { inner: Mutex::new(inner), nodes, queue }, new_sources)
    }

    /// Whether every source has either synced or been found unwatchable.
    pub fn has_synced(&self) -> bool {
        self.inner
            .lock()
            .sources
            .iter()
            .all(|source| !matches!(source.content, Err(CacheError::NotSynced)))
    }

    /// Each resource that has a source, and whether all its watches are up.
    pub fn watches(&self) -> BTreeMap<String, bool> {
        let mut watches = BTreeMap::new();
        for source in &self.inner.lock().sources {
            *watches.entry(source.selector.kind.resource()).or_insert(true) &= source.is_up();
        }
        watches
    }

    pub fn workloads(&self, kind: Kind) -> Vec<Arc<Stored>> {
        self.inner
            .lock()
            .stores(kind)
            .flat_map(Store::all)
            .filter_map(|(_, object)| Stored::of(object))
            .collect()
    }

    /// Makes every source relist or catch up. Reconciles wait for that, which requeues all workloads.
    ///
    /// Called when taking over from another operator, because each watch may lag behind that
    /// operator's writes by a different amount. A status that names a head pod which is not cached
    /// yet would lead to a second head.
    pub fn relist_all(&self) {
        std::mem::take(&mut self.inner.lock().epoch).cancel();
    }

    pub fn wake_all(&self) {
        self.edit(|inner| inner.workload_keys());
    }

    /// Cancelled when this process takes over from another.
    pub fn epoch(&self) -> CancellationToken {
        self.inner.lock().epoch.clone()
    }

    pub fn has(&self, selector: Selector, key: &Key) -> bool {
        self.inner
            .lock()
            .store(selector, &key.namespace)
            .is_ok_and(|store| store.get(key).is_some())
    }

    /// Merges the reply to one of the operator's own writes into the cache.
    pub fn merge_write(&self, selector: Selector, object: Object) {
        let namespace = object.meta().namespace.clone();
        self.edit(|inner| {
            if let Object::Pod(pod) = &object {
                inner.departed.replace(pod);
            }
            inner.store(selector, &namespace).map(|store| store.put(object)).unwrap_or_default()
        });
    }

    pub fn mark_deleted(&self, selector: Selector, key: &Key, target: &Target, now: Time) {
        self.edit(|inner| {
            let store = inner.store(selector, &key.namespace);
            let is_forced = target.grace_seconds == Some(0);
            store
                .map(|store| store.mark_deleted(key, &target.uid, now, is_forced))
                .unwrap_or_default()
        });
    }

    fn retarget(&self, source: usize, kind: Kind) {
        let source = &mut self.inner.lock().sources[source];
        (source.selector.kind, source.content) = (kind, Err(CacheError::NotSynced));
    }

    fn begin_list(&self, source: usize) {
        self.inner.lock().sources[source].content.iter_mut().for_each(Store::begin_list);
    }

    /// Returns the cached copy of a listed object if it is unchanged, so that a relist does not
    /// double the cache's memory.
    fn deduplicate(&self, source: usize, listed: Object) -> Object {
        let inner = self.inner.lock();
        let cached =
            inner.sources[source].content.as_ref().ok().and_then(|store| store.copy_of(&listed));
        cached.cloned().unwrap_or(listed)
    }

    fn apply(&self, source: usize, object: Object) {
        let version = object.meta().version();
        self.edit(|inner| {
            if let Object::Pod(pod) = &object {
                inner.departed.replace(pod);
            }
            inner.take_from_watch(source, version, |store| store.put(object))
        });
    }

    fn delete(&self, source: usize, object: &Object) {
        self.edit(|inner| {
            inner
                .forget_unwatched_children(&object.meta().key(inner.sources[source].selector.kind));
            let mut last = object.clone();
            let affected = inner.take_from_watch(source, object.meta().version(), |store| {
                store.keep_first_deletion(last.meta_mut());
                store.remove(object)
            });
            if let Some(pod) = Pod::of(&last).filter(|_| !affected.is_empty()) {
                inner.departed.add(pod);
            }
            affected
        });
    }

    fn advance(&self, source: usize, version: u64) {
        self.edit(|inner| inner.take_from_watch(source, version, |_| Vec::new()));
    }

    /// Replaces a source's content with a list result. Any workload may depend on the source, so
    /// all workloads are queued, including those that the list removed.
    fn replace(
        &self,
        source: usize,
        epoch: &CancellationToken,
        listed: Result<(Vec<Object>, u64), Unwatchable>,
    ) {
        self.edit(|inner| {
            let before = inner.workload_keys();
            let mut gone = Vec::new();
            let old_epoch = std::mem::replace(&mut inner.sources[source].epoch, epoch.clone());
            let Source { selector, content, .. } = &mut inner.sources[source];
            *content = listed.map_err(CacheError::Unwatchable).map(|(objects, version)| {
                let mut store = std::mem::replace(content, Err(CacheError::NotSynced))
                    .unwrap_or_else(|_| Store::new(selector.kind));
                gone = store.relist(objects, version);
                store
            });
            let kind = selector.kind;
            gone.iter().for_each(|it| inner.forget_unwatched_children(&it.meta().key(kind)));
            // After a takeover, the previous leader may have deleted these pods on purpose.
            if !old_epoch.is_cancelled() {
                gone.iter().filter_map(Pod::of).for_each(|pod| inner.departed.add_unseen(&pod));
            }
            [before, inner.workload_keys()].concat()
        });
    }

    fn edit(&self, change: impl FnOnce(&mut Inner) -> Vec<Key>) {
        let mut inner = self.inner.lock();
        for key in change(&mut inner) {
            let followers = inner.followers.get(&key).into_iter().flatten();
            followers
                .chain([&key])
                .filter(|key| key.kind.is_workload() && !key.kind.is_template())
                .for_each(|key| self.queue.wake(key));
        }
    }
}

impl Inner {
    fn open(&mut self, selector: Selector) {
        // Two namesakes share a source, which follows the one that is served.
        let is_shared = |other: Selector| Some(other.kind) == selector.kind.namesake();
        if self.sources.iter().any(|it| it.selector == selector || is_shared(it.selector)) {
            return;
        }
        let scopes = if selector.kind.is_namespaced() { self.scopes.clone() } else { vec![None] };
        for namespace in scopes {
            let query = ListQuery::new(selector.kind, namespace.as_deref(), selector.labels);
            let content = if selector.is_watched() {
                // The receiver is gone only during shutdown.
                let _ = self.opened.send((self.sources.len(), query));
                Err(CacheError::NotSynced)
            } else {
                Ok(Store::new(selector.kind))
            };
            self.sources.push(Source {
                selector,
                namespace,
                content,
                epoch: CancellationToken::new(),
                outage: None,
            });
        }
    }

    fn source(&mut self, selector: Selector, namespace: &str) -> Result<&mut Source, CacheError> {
        self.open(selector);
        let covers =
            |source: &Source| source.namespace.as_deref().is_none_or(|own| own == namespace);
        self.sources
            .iter_mut()
            .find(|source| source.selector == selector && covers(source))
            .ok_or(CacheError::NotSynced)
    }

    fn store(&mut self, selector: Selector, namespace: &str) -> Result<&mut Store, CacheError> {
        self.source(selector, namespace)?.content.as_mut().map_err(|error| error.clone())
    }

    /// Applies a watch event to a source's store, and returns the keys that it affects.
    fn take_from_watch(
        &mut self,
        source: usize,
        version: u64,
        change: impl FnOnce(&mut Store) -> Vec<Key>,
    ) -> Vec<Key> {
        let Ok(store) = &mut self.sources[source].content else { return Vec::new() };
        let concerned = change(store);
        store.advance(version);
        concerned
    }

    /// Evicts the owner's unwatched children (Secrets), since no watch reports their deletion.
    fn forget_unwatched_children(&mut self, owner: &Key) {
        let unwatched = self.sources.iter_mut().filter(|source| !source.selector.is_watched());
        for store in unwatched.flat_map(|source| &mut source.content) {
            store
                .controlled_by(owner)
                .cloned()
                .collect::<Vec<_>>()
                .iter()
                .for_each(|child| drop(store.remove(child)));
        }
    }

    fn stores(&self, kind: Kind) -> impl Iterator<Item = &Store> {
        self.sources
            .iter()
            .filter(move |source| source.selector.kind == kind)
            .flat_map(|source| &source.content)
    }

    fn workload_keys(&self) -> Vec<Key> {
        let stores = workloads::kinds().flat_map(|kind| self.stores(kind));
        stores.flat_map(Store::all).map(|(key, _)| key.clone()).collect()
    }
}
