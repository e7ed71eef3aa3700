//! What the operator knows of the cluster, and whom to wake when that changes.

mod feed;
mod outage;
mod store;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use client::{Change, ListQuery};
use workloads::{CacheError, Selector, Objects};
pub use feed::feed_from;
use model::kind::{Key, Kind};
use model::object::{Object, View};
use model::refusal::Unwatchable;
use model::time::Time;
use model::workload::Stored;
pub use outage::log_outages;
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use self::outage::Outage;
use self::store::Store;
use crate::queue::Queue;

pub struct Cache {
    inner: Mutex<Inner>,
    queue: Arc<Queue>,
}

/// Each source as it is opened, with its position.
pub type NewSources = mpsc::UnboundedReceiver<(usize, ListQuery)>;

struct Inner {
    scopes: Vec<Option<String>>,
    opened: mpsc::UnboundedSender<(usize, ListQuery)>,
    sources: Vec<Source>,
    /// For each object, the workloads that read it or its children without being its controller.
    followers: HashMap<Key, BTreeSet<Key>>,
    followed: HashMap<Key, Vec<Key>>,
    /// Cancelled when the lists so far no longer count.
    trust: CancellationToken,
}

/// One feed in one namespace, or in all.
struct Source {
    query: ListQuery,
    content: Result<Store, CacheError>,
    /// As it was when the last list began.
    trust: CancellationToken,
    /// While there is one, `content` is stale and no pass reads it.
    outage: Option<Outage>,
}

impl Source {
    fn is_up(&self) -> bool {
        self.content.is_ok() && !self.outage.as_ref().is_some_and(Outage::has_lasted)
    }

    fn is_of(&self, feed: Selector) -> bool {
        (self.query.kind, self.query.selector) == (feed.kind, feed.selector)
    }
}

impl Cache {
    /// Workloads are watched from the start, and a kind of child from when a workload first reads it.
    pub fn new(kinds: &[Kind], namespaces: &[String], queue: Arc<Queue>) -> (Cache, NewSources) {
        let scopes = if namespaces.is_empty() { vec![None] } else { namespaces.iter().cloned().map(Some).collect() };
        let (opened, new_sources) = mpsc::unbounded_channel();
        let (followers, followed, trust) = Default::default();
        let mut inner = Inner { scopes, opened, sources: Vec::new(), followers, followed, trust };
        kinds.iter().for_each(|&kind| inner.open(Selector::of(kind)));
        // A standby runs no pass, and should be ready only if it can read these.
        if kinds.contains(&Kind::RAY_CLUSTER) {
            [Kind::POD, Kind::SERVICE].into_iter().for_each(|kind| inner.open(Selector::of(kind)));
        }
        (Cache { inner: Mutex::new(inner), queue }, new_sources)
    }

    /// Whether every watch is running, or has said why it cannot.
    pub fn is_settled(&self) -> bool {
        self.inner.lock().sources.iter().all(|source| !matches!(source.content, Err(CacheError::NotSynced)))
    }

    /// Each kind that is wanted, and whether all its watches run.
    pub fn watches(&self) -> BTreeMap<Kind, bool> {
        let mut watches = BTreeMap::new();
        for source in &self.inner.lock().sources {
            *watches.entry(source.query.kind).or_insert(true) &= source.is_up();
        }
        watches
    }

    pub fn workloads(&self, kind: Kind) -> Vec<Arc<Stored>> {
        self.inner.lock().stores(kind).flat_map(Store::all).filter_map(|(_, object)| Stored::of(object)).collect()
    }

    /// For taking over from another operator. Each watch may lag behind its writes by another amount, and a status that
    /// names a head, beside no such pod, would lead to a second head. So passes wait for new lists, which wake them.
    pub fn distrust(&self) {
        std::mem::take(&mut self.inner.lock().trust).cancel();
    }

    pub fn wake_all(&self) {
        self.edit(|inner| inner.workload_keys());
    }

    fn trust(&self) -> CancellationToken {
        self.inner.lock().trust.clone()
    }

    pub fn has(&self, feed: Selector, key: &Key) -> bool {
        self.inner.lock().store(feed, &key.namespace).is_ok_and(|store| store.get(key).is_some())
    }

    /// Begins a pass. Whatever the workload reads from here on wakes it when it changes.
    pub fn reader<'a>(&'a self, workload: &'a Key) -> Reader<'a> {
        let mut inner = self.inner.lock();
        for key in inner.followed.remove(workload).unwrap_or_default() {
            if inner.followers.get_mut(&key).is_some_and(|followers| followers.remove(workload) && followers.is_empty())
            {
                inner.followers.remove(&key);
            }
        }
        Reader { cache: self, workload }
    }

    /// Takes the reply to one of the operator's own writes.
    pub fn absorb(&self, feed: Selector, object: Object) {
        let namespace = object.meta().namespace.clone();
        self.edit(|inner| inner.store(feed, &namespace).map(|store| store.put(object)).unwrap_or_default());
    }

    pub fn mark_deleted(&self, feed: Selector, key: &Key, uid: &str, now: Time) {
        self.edit(|inner| {
            let store = inner.store(feed, &key.namespace);
            store.map(|store| store.mark_deleted(key, uid, now)).unwrap_or_default()
        });
    }

    fn begin_list(&self, source: usize) {
        self.inner.lock().sources[source].content.iter_mut().for_each(Store::begin_list);
    }

    /// The cached copy of a listed object, if that is the same: listing anew then does not double the cache.
    fn deduplicate(&self, source: usize, listed: Object) -> Object {
        let inner = self.inner.lock();
        let Source { query, content, .. } = &inner.sources[source];
        let cached = content.as_ref().ok().and_then(|store| store.get(&listed.meta().key(query.kind)));
        cached.filter(|cached| cached.meta() == listed.meta()).cloned().unwrap_or(listed)
    }

    fn apply(&self, source: usize, change: Change) {
        self.edit(|inner| {
            if let Change::Deleted(object) = &change {
                inner.forget_unwatched_children(&object.meta().key(inner.sources[source].query.kind));
            }
            let Ok(store) = &mut inner.sources[source].content else { return Vec::new() };
            let version = change.meta().version();
            let concerned = match change {
                Change::Applied(object) => store.put(object),
                Change::Deleted(object) => store.remove(&object),
                Change::Bookmark(_) => Vec::new(),
            };
            store.advance(version);
            concerned
        });
    }

    /// Any workload may depend on a whole source, so all are woken: also those that are no longer there.
    fn replace(&self, source: usize, trust: &CancellationToken, listed: Result<(Vec<Object>, u64), Unwatchable>) {
        self.edit(|inner| {
            let before = inner.workload_keys();
            let mut gone = Vec::new();
            inner.sources[source].trust = trust.clone();
            let Source { query, content, .. } = &mut inner.sources[source];
            *content = listed.map_err(CacheError::Unwatchable).map(|(objects, version)| {
                let mut store =
                    std::mem::replace(content, Err(CacheError::NotSynced)).unwrap_or_else(|_| Store::new(query.kind));
                gone = store.relist(objects, version);
                store
            });
            gone.iter().for_each(|owner| inner.forget_unwatched_children(owner));
            [before, inner.workload_keys()].concat()
        });
    }

    fn edit(&self, change: impl FnOnce(&mut Inner) -> Vec<Key>) {
        let mut inner = self.inner.lock();
        for key in change(&mut inner) {
            let followers = inner.followers.get(&key).into_iter().flatten();
            followers.chain([&key]).filter(|key| key.kind.is_workload()).for_each(|key| self.queue.wake(key));
        }
    }
}

impl Inner {
    fn open(&mut self, feed: Selector) {
        if self.sources.iter().any(|source| source.is_of(feed)) {
            return;
        }
        for namespace in self.scopes.clone() {
            let query = ListQuery { kind: feed.kind, selector: feed.selector, namespace };
            let content = if feed.is_watched() {
                // Nobody listens once the process is ending.
                let _ = self.opened.send((self.sources.len(), query.clone()));
                Err(CacheError::NotSynced)
            } else {
                Ok(Store::new(feed.kind))
            };
            self.sources.push(Source { query, content, trust: CancellationToken::new(), outage: None });
        }
    }

    fn source(&mut self, feed: Selector, namespace: &str) -> Result<&mut Source, CacheError> {
        self.open(feed);
        let covers = |source: &Source| source.query.namespace.as_deref().is_none_or(|own| own == namespace);
        self.sources.iter_mut().find(|source| source.is_of(feed) && covers(source)).ok_or(CacheError::NotSynced)
    }

    fn store(&mut self, feed: Selector, namespace: &str) -> Result<&mut Store, CacheError> {
        self.source(feed, namespace)?.content.as_mut().map_err(|blind| blind.clone())
    }

    /// No watch tells when these go, so they go with their owner.
    fn forget_unwatched_children(&mut self, owner: &Key) {
        let unwatched = self.sources.iter_mut().filter(|source| !Selector::of(source.query.kind).is_watched());
        for store in unwatched.flat_map(|source| &mut source.content) {
            store.controlled_by(owner).cloned().collect::<Vec<_>>().iter().for_each(|child| drop(store.remove(child)));
        }
    }

    fn stores(&self, kind: Kind) -> impl Iterator<Item = &Store> {
        self.sources.iter().filter(move |source| source.query.kind == kind).flat_map(|source| &source.content)
    }

    /// In a fixed order, so that a simulated run can be replayed.
    fn workload_keys(&self) -> Vec<Key> {
        let stores = Kind::ALL.into_iter().filter(|kind| kind.is_workload()).flat_map(|kind| self.stores(kind));
        let mut keys: Vec<_> = stores.flat_map(Store::all).map(|(key, _)| key.clone()).collect();
        keys.sort_unstable();
        keys
    }
}

/// One workload's reads during one pass.
pub struct Reader<'a> {
    cache: &'a Cache,
    workload: &'a Key,
}

impl Objects for Reader<'_> {
    fn find(&self, key: &Key) -> Result<Option<Object>, CacheError> {
        self.read(Selector::of(key.kind), key, |store| store.get(key).cloned())
    }

    fn controlled_by(&self, feed: Selector, controller: &Key) -> Result<Vec<Object>, CacheError> {
        self.read(feed, controller, |store| store.controlled_by(controller).cloned().collect())
    }
}

impl Reader<'_> {
    fn read<T>(&self, feed: Selector, about: &Key, read: impl FnOnce(&Store) -> T) -> Result<T, CacheError> {
        let mut inner = self.cache.inner.lock();
        if about != self.workload && inner.followers.entry(about.clone()).or_default().insert(self.workload.clone()) {
            inner.followed.entry(self.workload.clone()).or_default().push(about.clone());
        }
        let Source { content, trust, outage, .. } = inner.source(feed, &about.namespace)?;
        if let Some(outage) = outage {
            outage.hold(self.workload);
            return Err(CacheError::NotSynced);
        }
        let store = content.as_ref().map_err(CacheError::clone)?;
        if trust.is_cancelled() { Err(CacheError::NotSynced) } else { Ok(read(store)) }
    }
}
