//! Lets a new leader keep the pods that it has cached as a standby, in place of listing them again.
//!
//! A watch may lag behind the last leader's writes, and cannot be asked how far. But it delivers
//! changes in order: once it has delivered a write of the new leader, it has delivered all earlier
//! ones.

use std::time::Duration;

use client::Api;
use model::kind::{Key, Kind};
use model::object::View;
use model::view::Pod;
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Cache, Source};

const MARK: &str = "heliostat.dev/watch-mark";
const PATIENCE: Duration = Duration::from_secs(3);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// Returns whether the source can be read in `epoch`, which has just begun, without a list.
pub async fn catch_up(
    api: &Api,
    cache: &Cache,
    source: usize,
    epoch: &CancellationToken,
    least_pods: usize,
) -> bool {
    let Some((pod, uid, before)) = cache.pod_to_mark(source, least_pods) else { return false };
    let see_own_write = async {
        let mark = format!("{:x}", fastrand::u64(..));
        let patch = json!({"metadata": {"uid": uid, "annotations": {MARK: mark}}});
        // Through the status, no webhook can change the pod's image, which would restart it.
        let reply = api.merge_patch_status(&pod, &patch).await.ok()?;
        let written = (reply.annotation(MARK) == Some(&mark)).then(|| reply.version())?;
        while cache.watched(source)? < written {
            sleep(POLL_INTERVAL).await;
        }
        // After an etcd restore, the watch is ahead of the server.
        (before < written).then_some(())
    };
    let has_caught_up = timeout(PATIENCE, see_own_write).await == Ok(Some(()));
    if has_caught_up {
        cache.edit(|inner| {
            inner.sources[source].epoch = epoch.clone();
            inner.workload_keys()
        });
    }
    has_caught_up
}

impl Cache {
    /// A pod that Heliostat has created, its UID, and how far the watch has come.
    fn pod_to_mark(&self, source: usize, least_pods: usize) -> Option<(Key, String, u64)> {
        let inner = self.inner.lock();
        let Source { selector, content, outage, .. } = &inner.sources[source];
        let store =
            content.as_ref().ok().filter(|_| selector.kind == Kind::POD && outage.is_none())?;
        let is_ours = |pod: &Pod| {
            pod.ray().digests.is_some() || pod.rank().is_some_and(|it| it.revision.is_some())
        };
        let (key, pod) = store.all().find(|(_, it)| {
            Pod::of(it).is_some_and(|pod| is_ours(&pod) && !pod.meta.is_terminating())
        })?;
        (store.all().count() >= least_pods)
            .then(|| (key.clone(), pod.meta().uid.clone(), store.watched()))
    }

    fn watched(&self, source: usize) -> Option<u64> {
        self.inner.lock().sources[source].content.as_ref().ok().map(|store| store.watched())
    }
}
