//! Watches one trace of upstream operators. Where it may not, it says so and holds up nothing.

use std::collections::HashMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError, Body};
use futures::{Stream, TryStreamExt};
use http::Method;
use serde_json::Value;
use tokio::time::Instant;
use tracing::info;

use super::Rivals;
use super::evidence::{Account, Claim, Trace};
use super::sightings::{Place, Rival, Sighting};
use crate::Options;

const RETRY_INTERVAL: Duration = Duration::from_secs(2);
/// Bounds the requests that one change of a pod can cause.
const MOST_REVIEWS: usize = 64;
/// A thousand pods of one template ask the same question.
const REVIEW_LIFE: Duration = Duration::from_secs(1);

type Changes = Pin<Box<dyn Stream<Item = Result<(String, Value), ApiError>> + Send>>;

/// How far the operator's rights let it look.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reach {
    Nowhere,
    WatchedNamespaces,
    Everywhere,
}

#[derive(Clone)]
pub struct Follower {
    rivals: Arc<Rivals>,
    api: Api,
    trace: Trace,
    /// Where it looks; everywhere, if absent.
    namespace: Option<String>,
    /// The namespaces that Heliostat serves.
    ours: Arc<[String]>,
    /// Where to resume. Absent if a list is needed first.
    version: Option<String>,
    reviews: HashMap<Value, (bool, Instant)>,
}

impl Follower {
    /// Looks everywhere, or failing that in the namespaces that are served. Returns after the first look.
    pub async fn start(rivals: &Arc<Rivals>, api: &Api, trace: Trace, options: &Options) -> Reach {
        let (rivals, api, ours) = (rivals.clone(), api.clone(), options.namespaces.as_slice().into());
        let everywhere = Follower { rivals, api, trace, namespace: None, ours, version: None, reviews: HashMap::new() };
        if everywhere.clone().spawn().await.is_ok() {
            return Reach::Everywhere;
        }
        let nearby = options.namespaces.iter().map(|it| Follower { namespace: Some(it.clone()), ..everywhere.clone() });
        let nearby = futures::future::join_all(nearby.map(Follower::spawn)).await;
        if nearby.iter().any(Result::is_ok) { Reach::WatchedNamespaces } else { Reach::Nowhere }
    }

    async fn spawn(mut self) -> Result<(), ApiError> {
        let changes = self.open().await?;
        tokio::spawn(self.run(changes));
        Ok(())
    }

    async fn run(mut self, mut changes: Changes) {
        loop {
            // Paces a server that closes every watch at once, too.
            let pause = tokio::time::sleep(RETRY_INTERVAL);
            if let Err(error) = self.follow(changes).await {
                self.prepare_retry(&error).await;
            }
            pause.await;
            changes = match self.open().await {
                Ok(changes) => changes,
                Err(error) => {
                    info!(trace = ?self.trace, %error, "upstream operators are no longer looked for");
                    return self.lose(|_| true);
                }
            };
        }
    }

    /// Fails only if it is refused for good.
    async fn open(&mut self) -> Result<Changes, ApiError> {
        loop {
            match self.try_open().await {
                Err(error) if !matches!(error.code, 403 | 404) => self.prepare_retry(&error).await,
                opened => return opened,
            }
            tokio::time::sleep(RETRY_INTERVAL).await;
        }
    }

    /// A server that broke off may come back restored from a backup, and these lists are small.
    async fn prepare_retry(&mut self, error: &ApiError) {
        self.version = self.version.take().filter(|_| error.is_throttled());
        tokio::time::sleep(error.retry_after).await;
    }

    async fn try_open(&mut self) -> Result<Changes, ApiError> {
        let path = self.trace.path(self.namespace.as_deref());
        let version = match self.version.clone() {
            Some(version) => version,
            None => self.list(&path).await?,
        };
        let changes = self.api.watch_at(&path, &version).await?;
        self.version = Some(version);
        Ok(Box::pin(changes))
    }

    async fn list(&mut self, path: &str) -> Result<String, ApiError> {
        let read = |json: &str| {
            let object = serde_json::from_str(json).map_err(|error| ApiError::unanswered(error.to_string()))?;
            Ok(self.trace.claim(&object, (self.rivals.clock)()).map(|claim| (self.trace.place(&object), claim)))
        };
        // From the server's cache: etcd would read every pod to find these.
        let (claims, version) = self.api.list_at(&format!("{path}&resourceVersion=0"), read).await?;
        self.lose(|place| claims.iter().all(|(listed, _)| listed != place));
        for (place, claim) in claims {
            let sighting = self.judge(claim).await;
            self.rivals.note(|sightings| sightings.saw(place, sighting));
        }
        Ok(version)
    }

    async fn follow(&mut self, mut changes: Changes) -> Result<(), ApiError> {
        while let Some((change, object)) = changes.try_next().await? {
            self.version = object["metadata"]["resourceVersion"].as_str().map(str::to_owned);
            let place = self.trace.place(&object);
            match self.trace.claim(&object, (self.rivals.clock)()).filter(|_| change != "DELETED") {
                Some(claim) => {
                    let sighting = self.judge(claim).await;
                    self.rivals.note(|sightings| sightings.saw(place, sighting));
                }
                None => self.lose(|other| *other == place),
            }
        }
        Ok(())
    }

    fn lose(&self, is_gone: impl Fn(&Place) -> bool) {
        let is_in_sight = |place: &Place| {
            place.trace == self.trace && self.namespace.as_ref().is_none_or(|it| *it == place.namespace)
        };
        self.rivals.note(|sightings| sightings.lost(|it| is_in_sight(it) && is_gone(it), (self.rivals.clock)()));
    }

    /// A review takes a cluster-wide right, which an operator that cannot look everywhere does not have.
    async fn judge(&mut self, Claim { rival, account, until }: Claim) -> Sighting {
        let rival = match (rival.within(&self.ours), account.filter(|_| self.namespace.is_none())) {
            (Some(rival), Some(account)) => self.as_far_as_allowed(rival, &account).await,
            (rival, _) => rival,
        };
        Sighting { rival, until }
    }

    async fn as_far_as_allowed(&mut self, rival: Rival, account: &Account) -> Option<Rival> {
        if self.allows(account, &rival, "").await {
            return Some(rival);
        }
        // One that reads its namespaces from a file claims all, and most likely serves its own.
        let own = [account.namespace.clone()];
        let claimed = if rival.namespaces.is_empty() { &own[..] } else { &rival.namespaces };
        let mut namespaces = Vec::new();
        for namespace in claimed.iter().take(MOST_REVIEWS) {
            if self.allows(account, &rival, namespace).await {
                namespaces.push(namespace.clone());
            }
        }
        (!namespaces.is_empty()).then_some(Rival { namespaces, ..rival })
    }

    /// Without an answer the pod is believed: waiting does less harm than a second head.
    async fn allows(&mut self, account: &Account, rival: &Rival, namespace: &str) -> bool {
        let review = account.review(rival, namespace);
        self.reviews.retain(|_, (_, at)| at.elapsed() < REVIEW_LIFE);
        if let Some((is_allowed, _)) = self.reviews.get(&review) {
            return *is_allowed;
        }
        let path = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        let reply = self.api.call(Method::POST, path, Body::Json(&review)).await.ok();
        let reply = reply.and_then(|reply| serde_json::from_slice::<Value>(&reply).ok());
        let is_allowed = reply.is_none_or(|reply| reply["status"]["allowed"] == true);
        self.reviews.insert(review, (is_allowed, Instant::now()));
        is_allowed
    }
}
