//! Keeps each store of the cache current from its own watch. A kind that cannot be watched does not
//! block the others.

use std::collections::HashSet;
use std::sync::Arc;

use client::crds::served_namesake;
use client::{Api, ApiError, ListQuery, WatchEvent, Watcher};
use model::object::Object;
use model::refusal::{Unwatchable, UnwatchableCause};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::catch_up::catch_up;
use super::{Cache, NewSources, foreign_crds};
use crate::log_once::LogOnce;

/// Starts a reflector for each source that the cache opens.
pub async fn run_reflectors(
    api: Api,
    cache: Arc<Cache>,
    mut new_sources: NewSources,
    catch_up_from: usize,
) {
    let mut kinds = HashSet::new();
    while let Some((source, query)) = new_sources.recv().await {
        let (api, cache, is_first_of_kind) = (api.clone(), cache.clone(), kinds.insert(query.kind));
        tokio::spawn(
            Reflector { api, cache, source, query, is_first_of_kind, log_once: LogOnce::default() }
                .run(catch_up_from),
        );
    }
}

struct Reflector {
    api: Api,
    cache: Arc<Cache>,
    source: usize,
    query: ListQuery,
    /// All sources of a kind fail together if its CRD is missing, and only the first logs that.
    is_first_of_kind: bool,
    log_once: LogOnce,
}

impl Reflector {
    async fn run(mut self, catch_up_from: usize) {
        let (api, cache, source) = (self.api.clone(), self.cache.clone(), self.source);
        loop {
            let epoch = Mutex::new(cache.epoch());
            let until_relist = async {
                loop {
                    let current = epoch.lock().clone();
                    current.cancelled().await;
                    let next = cache.epoch();
                    if !catch_up(&api, &cache, source, &next, catch_up_from).await {
                        return;
                    }
                    *epoch.lock() = next;
                }
            };
            tokio::select! {
                biased;
                () = until_relist => {}
                () = self.reflect(&epoch) => {}
            }
        }
    }

    async fn reflect(&mut self, epoch: &Mutex<CancellationToken>) {
        let (cache, source, kind) = (self.cache.clone(), self.source, self.query.kind);
        let decode =
            move |json: &str| Ok(cache.deduplicate(source, Object::decode(kind, json.as_bytes())?));
        let mut watcher = Watcher::new(self.api.clone(), self.query.clone(), decode);
        // A list is stored only once its watch is open. Without a watch it would go stale
        // unnoticed.
        let mut listed = None;
        loop {
            match watcher.next().await {
                WatchEvent::Listing => {
                    listed = None;
                    self.cache.begin_list(source);
                }
                WatchEvent::Listed(objects, version) => {
                    foreign_crds::check(&self.api, &self.cache, &self.query).await;
                    listed = Some((objects, version));
                }
                WatchEvent::Watching => {
                    listed
                        .take()
                        .into_iter()
                        .for_each(|list| self.cache.replace(source, &epoch.lock(), Ok(list)));
                    if self.log_once.reset() {
                        info!(
                            resource = kind.resource(),
                            namespace = self.query.namespace,
                            "watching"
                        );
                    }
                }
                WatchEvent::Synced => self.cache.end_outage(source),
                WatchEvent::Applied(object) => self.cache.apply(source, object),
                WatchEvent::Deleted(object) => self.cache.delete(source, &object),
                WatchEvent::Bookmark(version) => self.cache.advance(source, version),
                WatchEvent::Failed(error) => {
                    // Mark the outage first: the code below may wait for the API server, and no
                    // reconcile may read the stale store meanwhile.
                    self.cache.note_outage(source, error.message.clone());
                    if error.is_not_found() && self.follow_namesake().await {
                        return;
                    }
                    self.report(error, &epoch.lock());
                }
            }
        }
    }

    /// Turns to the kind's [namesake](model::kind::Kind::namesake), if the cluster serves that.
    async fn follow_namesake(&mut self) -> bool {
        let Ok(Some(other)) = served_namesake(&self.api, self.query.kind).await else {
            return false;
        };
        self.query.kind = other;
        self.cache.retarget(self.source, other);
        true
    }

    fn report(&mut self, error: ApiError, epoch: &CancellationToken) {
        let kind = self.query.kind;
        let cause = match error.code {
            404 => UnwatchableCause::NotInstalled,
            403 => UnwatchableCause::Forbidden(error.message),
            _ => return,
        };
        let is_missing = cause == UnwatchableCause::NotInstalled;
        let unwatchable = Unwatchable { kind, cause };
        if self.log_once.is_new(&unwatchable.summary()) {
            if !is_missing || self.is_first_of_kind {
                warn!(fix = unwatchable.fix(), "{}", unwatchable.summary());
            }
            self.cache.replace(self.source, epoch, Err(unwatchable));
        }
        // Reconciles now get the cause from the cache, and put it in their workloads' status.
        self.cache.end_outage(self.source);
    }
}
