//! Notes the kinds whose CRD is another project's. Their objects are cached, but not reconciled.

use std::sync::Arc;
use std::time::Duration;

use client::{Api, ListQuery};
use model::kind::Kind;
use tracing::{debug, info};

use super::Cache;

const RECHECK: Duration = Duration::from_secs(10);

/// Call this before a list is stored. Keeps checking in the background while the CRD is foreign.
pub async fn check(api: &Api, cache: &Arc<Cache>, query: &ListQuery) {
    let kind = query.kind;
    if !kind.yields_to_foreign_crd() || kind.is_template() || !is_foreign(api, query).await {
        return;
    }
    if cache.inner.lock().foreign.insert(kind) {
        info!(
            "{} is not Heliostat's CRD, so {kind}s are left to their controller",
            kind.resource()
        );
        tokio::spawn(take_over_later(api.clone(), cache.clone(), query.clone()));
    }
}

async fn take_over_later(api: Api, cache: Arc<Cache>, query: ListQuery) {
    while is_foreign(&api, &query).await {
        tokio::time::sleep(RECHECK).await;
    }
    info!("{} is now Heliostat's CRD", query.kind.resource());
    cache.inner.lock().foreign.remove(&query.kind);
    cache.wake_all();
}

/// A CRD counts as foreign until it is known not to be.
async fn is_foreign(api: &Api, query: &ListQuery) -> bool {
    let is_ours = client::crds::has_why_column(api, query.kind, query.namespace.as_deref()).await;
    !is_ours.inspect_err(|error| debug!(%error, "cannot tell whose the CRD is")).unwrap_or(false)
}

impl Cache {
    pub fn has_foreign_crd(&self, kind: Kind) -> bool {
        self.inner.lock().foreign.contains(&kind)
    }
}
