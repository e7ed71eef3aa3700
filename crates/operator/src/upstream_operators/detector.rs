//! Watches one signal (pods or Leases) for upstream operators. A missing permission to watch is
//! logged and blocks nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError, WatchEvent, Watcher};
use futures::future::join_all;
use k8s_openapi::api::authorization::v1::ResourceAttributes;
use model::kind::Kind;
use tokio::time::Instant;
use tracing::info;

use super::UpstreamOperators;
use super::sightings::{ObjectRef, Sighting, UpstreamOperator};
use super::signal::{Candidate, Claim, Signal};
use crate::Options;

/// Bounds the access reviews that one change of a pod can cause.
const MOST_REVIEWS: usize = 64;
/// Access reviews are cached this long, since many pods of one template need the same review.
const REVIEW_LIFETIME: Duration = Duration::from_secs(1);

/// The namespaces in which RBAC lets the detector watch.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Visibility {
    Nowhere,
    WatchedNamespaces,
    Everywhere,
}

#[derive(Clone)]
pub struct Detector {
    operators: Arc<UpstreamOperators>,
    api: Api,
    signal: Signal,
    /// The namespace to watch. `None` means all.
    namespace: Option<String>,
    /// The namespaces that Heliostat serves.
    served: Arc<[String]>,
    /// Cached access reviews, by service account, kind and namespace.
    reviews: HashMap<(String, Kind, String), (bool, Instant)>,
}

impl Detector {
    /// Watches all namespaces if permitted, or else each served one. Returns after the first list.
    pub async fn start(
        operators: &Arc<UpstreamOperators>,
        api: &Api,
        signal: Signal,
        options: &Options,
    ) -> Visibility {
        let (operators, api, served) =
            (operators.clone(), api.clone(), options.namespaces.as_slice().into());
        let everywhere =
            Detector { operators, api, signal, namespace: None, served, reviews: HashMap::new() };
        if everywhere.clone().spawn().await.is_ok() {
            return Visibility::Everywhere;
        }
        let each = options
            .namespaces
            .iter()
            .map(|it| Detector { namespace: Some(it.clone()), ..everywhere.clone() });
        let started = join_all(each.map(Detector::spawn)).await;
        if started.iter().any(Result::is_ok) {
            Visibility::WatchedNamespaces
        } else {
            Visibility::Nowhere
        }
    }

    async fn spawn(mut self) -> Result<(), ApiError> {
        let (signal, clock) = (self.signal, self.operators.clock);
        let query = signal.query(self.namespace.as_deref());
        let mut watcher =
            Watcher::new(self.api.clone(), query, move |json| signal.decode(json, clock()));
        self.run_until_watching(&mut watcher).await?;
        tokio::spawn(async move {
            loop {
                if let Err(error) = self.run_until_watching(&mut watcher).await {
                    return info!(?signal, %error, "upstream operators are no longer looked for");
                }
            }
        });
        Ok(())
    }

    /// Handles events until a watch opens. Fails only on a 403 or 404.
    async fn run_until_watching(
        &mut self,
        watcher: &mut Watcher<Candidate>,
    ) -> Result<(), ApiError> {
        loop {
            match watcher.next().await {
                WatchEvent::Watching => return Ok(()),
                WatchEvent::Failed(error) if matches!(error.code, 403 | 404) => {
                    self.forget(|_| true);
                    return Err(error);
                }
                WatchEvent::Listed(candidates, _) => {
                    self.forget(|object| candidates.iter().all(|listed| listed.object != *object));
                    for candidate in candidates {
                        self.consider(candidate).await;
                    }
                }
                WatchEvent::Applied(candidate) => self.consider(candidate).await,
                WatchEvent::Deleted(candidate) => self.forget(|object| *object == candidate.object),
                WatchEvent::Listing
                | WatchEvent::Synced
                | WatchEvent::Bookmark(_)
                | WatchEvent::Failed(_) => {}
            }
        }
    }

    async fn consider(&mut self, Candidate { object, claim, .. }: Candidate) {
        let Some(Claim { operator, account, until }) = claim else {
            return self.forget(|other| *other == object);
        };
        // Skip the access review in a namespaced detector: reviews need a cluster-wide permission,
        // which a namespace-scoped installation lacks.
        let operator =
            match (operator.within(&self.served), account.filter(|_| self.namespace.is_none())) {
                (Some(operator), Some(account)) => {
                    self.narrow_to_permissions(operator, &account, &object.namespace).await
                }
                (operator, _) => operator,
            };
        self.operators.update(|sightings| sightings.saw(object, Sighting { operator, until }));
    }

    fn forget(&self, is_gone: impl Fn(&ObjectRef) -> bool) {
        let is_ours = |object: &ObjectRef| {
            object.signal == self.signal
                && self.namespace.as_ref().is_none_or(|it| *it == object.namespace)
        };
        self.operators.update(|sightings| {
            sightings.lost(|it| is_ours(it) && is_gone(it), (self.operators.clock)())
        });
    }

    /// Keeps only the namespaces in which the pod's service account may write workloads' status.
    async fn narrow_to_permissions(
        &mut self,
        operator: UpstreamOperator,
        account: &str,
        own_namespace: &str,
    ) -> Option<UpstreamOperator> {
        let kind = workloads::kinds()
            .find(|&kind| operator.product.knows(kind) && operator.kinds.allow(kind))?;
        if self.may_write_status(account, kind, "").await {
            return Some(operator);
        }
        // An operator that reads its namespaces from a config file appears to watch all of them.
        // Check its own namespace, which is the most likely one.
        let own = [own_namespace.to_owned()];
        let claimed = if operator.namespaces.is_empty() { &own[..] } else { &operator.namespaces };
        let mut namespaces = Vec::new();
        for namespace in claimed.iter().take(MOST_REVIEWS) {
            if self.may_write_status(account, kind, namespace).await {
                namespaces.push(namespace.clone());
            }
        }
        (!namespaces.is_empty()).then_some(UpstreamOperator { namespaces, ..operator })
    }

    /// Tells an operator from a tenant's pod, since users' roles seldom allow status writes. An
    /// empty namespace means all.
    async fn may_write_status(&mut self, account: &str, kind: Kind, namespace: &str) -> bool {
        let key = (account.to_owned(), kind, namespace.to_owned());
        self.reviews.retain(|_, (_, at)| at.elapsed() < REVIEW_LIFETIME);
        if let Some((is_allowed, _)) = self.reviews.get(&key) {
            return *is_allowed;
        }
        let action = ResourceAttributes {
            namespace: Some(namespace.to_owned()),
            // The upstream roles grant `patch`. So does our role, which replaces them when the Helm
            // release is upgraded.
            verb: Some("patch".to_owned()),
            group: Some(kind.group().to_owned()),
            resource: Some(kind.plural().to_owned()),
            subresource: Some("status".to_owned()),
            ..ResourceAttributes::default()
        };
        // If the review fails, assume that the pod is an operator. Waiting does less harm than
        // creating a second head.
        let is_allowed = self.api.is_allowed(account, &action).await.unwrap_or(true);
        self.reviews.insert(key, (is_allowed, Instant::now()));
        is_allowed
    }
}
