//! Keeps each source of the cache current, on its own: one that cannot be watched holds up no other.

use std::collections::HashSet;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError, Change, ListQuery};
use futures::{Stream, TryStreamExt};
use model::kind::Kind;
use model::object::Object;
use model::refusal::{Unwatchable, UnwatchableCause};
use tokio::time::{Instant, sleep_until, timeout};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Cache, NewSources};
use crate::log_once::LogOnce;

/// Also how soon a CRD or a permission is noticed once it is there.
const RETRY_INTERVAL: Duration = Duration::from_secs(2);
const LONGEST_RETRY_INTERVAL: Duration = Duration::from_secs(15);
/// After an outage, a watch gets this long to catch up, and to show that it holds, before passes read from it.
const CATCH_UP: Duration = Duration::from_secs(1);
/// After a longer outage, a new list is quicker than catching up, and passes see no state that is long past.
const LONGEST_RESUMED_OUTAGE: Duration = Duration::from_secs(40);

pub async fn feed_from(api: Api, cache: Arc<Cache>, mut new_sources: NewSources) {
    let mut kinds = HashSet::new();
    while let Some((source, query)) = new_sources.recv().await {
        // Sources of one kind fail together, and a missing CRD is named once.
        let (api, cache, speaks_for_kind) = (api.clone(), cache.clone(), kinds.insert(query.kind));
        let (log_once, trust) = (LogOnce::default(), cache.trust());
        tokio::spawn(Feeder { api, cache, source, query, speaks_for_kind, position: None, trust, log_once }.run());
    }
}

struct Feeder {
    api: Api,
    cache: Arc<Cache>,
    source: usize,
    query: ListQuery,
    speaks_for_kind: bool,
    /// Absent if a list is needed first.
    position: Option<Position>,
    trust: CancellationToken,
    log_once: LogOnce,
}

/// Where to watch from.
struct Position {
    version: String,
    /// A list counts only once its watch is open: without one it would go stale unnoticed.
    listed: Option<Vec<Object>>,
}

impl Feeder {
    async fn run(mut self) {
        loop {
            self.trust.clone().run_until_cancelled(self.keep_following()).await;
            (self.trust, self.position) = (self.cache.trust(), None);
        }
    }

    async fn keep_following(&mut self) {
        loop {
            let began = Instant::now();
            let (followed, may_resume) = match self.open().await {
                Ok(changes) => (self.follow(changes).await, true),
                Err(error) => (Err(error), false),
            };
            let Err(error) = followed else { continue };
            // After a broken connection the version is likely still good. A server that then refuses or cannot be
            // reached may come back with another history.
            if !(error.is_throttled() || (may_resume && error.code == 0)) {
                self.position = None;
            }
            let retry_at = Instant::now() + error.retry_after;
            self.report(error).await;
            let interval = self.cache.outage_of(self.source).unwrap_or_default() / 4;
            sleep_until(retry_at.max(began + interval.clamp(RETRY_INTERVAL, LONGEST_RETRY_INTERVAL))).await;
        }
    }

    async fn open(&mut self) -> Result<impl Stream<Item = Result<Change, ApiError>> + use<>, ApiError> {
        if !self.can_resume().await? {
            self.position = None;
        }
        let position = match &mut self.position {
            Some(position) => position,
            absent => {
                self.cache.begin_list(self.source);
                let listing = self.api.list_through(&self.query, |object| self.cache.deduplicate(self.source, object));
                let (objects, version) = listing.await?;
                absent.insert(Position { version, listed: Some(objects) })
            }
        };
        let changes = self.api.watch(&self.query, &position.version).await?;
        if let Some(objects) = position.listed.take() {
            self.cache.replace(self.source, &self.trust, Ok((objects, number(&position.version))));
        }
        if self.log_once.withdraw() {
            info!(resource = self.query.kind.resource(), namespace = self.query.namespace, "watching");
        }
        Ok(changes)
    }

    /// A restored etcd is back at an earlier version. The server accepts a watch from a later one, and sends nothing.
    async fn can_resume(&self) -> Result<bool, ApiError> {
        let is_recent = self.cache.outage_of(self.source).is_none_or(|lasted| lasted < LONGEST_RESUMED_OUTAGE);
        let Some(position) = self.position.as_ref().filter(|_| is_recent) else { return Ok(false) };
        Ok(number(&self.api.current_version(&self.query).await?) >= number(&position.version))
    }

    async fn follow(&mut self, changes: impl Stream<Item = Result<Change, ApiError>>) -> Result<(), ApiError> {
        let Feeder { cache, source, position, .. } = self;
        let mut applying = pin!(changes.try_for_each(|change| {
            *position = Some(Position { version: change.meta().resource_version.clone(), listed: None });
            cache.apply(*source, change);
            std::future::ready(Ok(()))
        }));
        if let Ok(ended) = timeout(CATCH_UP, &mut applying).await {
            return ended;
        }
        cache.end_outage(*source);
        applying.await
    }

    async fn report(&mut self, error: ApiError) {
        // Reporting may wait for the API server, and no pass is to read on meanwhile.
        self.cache.note_outage(self.source, error.message.clone());
        let kind = self.query.kind;
        let cause = match error.code {
            404 => UnwatchableCause::NotInstalled,
            403 => UnwatchableCause::Forbidden(error.message),
            _ => return,
        };
        let is_echo = cause == UnwatchableCause::NotInstalled && !self.speaks_for_kind;
        let unwatchable = Unwatchable { kind, cause };
        if self.log_once.is_new(&unwatchable.summary()) {
            if kind == Kind::MPI_JOB && error.code == 404 && client::crds::serves_mpi_operator(&self.api).await {
                warn!("the MPI Operator's CRD holds the name {}, so MPIJob is left to it", kind.resource());
            } else if !is_echo {
                warn!(fix = unwatchable.fix(), "{}", unwatchable.summary());
            }
            self.cache.replace(self.source, &self.trust, Err(unwatchable));
        }
        // Passes now learn the cause, and put it in their workloads' status.
        self.cache.end_outage(self.source);
    }
}

fn number(version: &str) -> u64 {
    version.parse().unwrap_or_default()
}
