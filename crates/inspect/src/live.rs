//! Lists workloads and their pods, and watches them if the caller waits for changes.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, anyhow, bail};
use client::{Api, ApiError, ListQuery, WatchEvent, Watcher};
use futures::future::join_all;
use model::kind::{Key, Kind};
use model::object::Object;
use tokio::sync::mpsc;
use workloads::{Snapshot, Workload};

const NO_CRDS: &str =
    "the cluster has no CRD of Ray or of a training job; `heliostat crds --apply` installs them";

pub struct LiveSnapshot {
    sources: Vec<Source>,
    /// Idle after their first list, until [`LiveSnapshot::changed`] starts them.
    watchers: Vec<Watcher<Object>>,
    sender: mpsc::UnboundedSender<(usize, WatchEvent<Object>)>,
    events: mpsc::UnboundedReceiver<(usize, WatchEvent<Object>)>,
}

struct Source {
    kind: Kind,
    /// By UID.
    objects: BTreeMap<String, Object>,
    is_listing: bool,
    /// Why the latest list failed. A failed watch is not recorded, because the watcher then
    /// relists, which amounts to polling.
    error: Option<ApiError>,
}

impl LiveSnapshot {
    /// Every workload, with its pods. Fails unless some kind of workload can be listed.
    pub async fn of_all(api: &Api, namespace: Option<&str>) -> anyhow::Result<LiveSnapshot> {
        let live = LiveSnapshot::list(
            api,
            namespace,
            workloads::kinds().filter(|it| !it.is_template()).chain([Kind::JOB]).collect(),
        )
        .await?;
        let mut workloads = live.sources.iter().filter(|source| source.kind.is_workload());
        if workloads.all(|source| source.error.is_some()) {
            let mut errors = live.sources.iter().flat_map(|source| &source.error);
            let error = errors.find(|error| !error.is_not_found());
            return Err(error.map_or_else(|| anyhow!(NO_CRDS), |error| anyhow!(error.clone())));
        }
        Ok(live)
    }

    /// One workload, with its descendants. Fails unless it exists.
    pub async fn of_one(api: &Api, key: &Key) -> anyhow::Result<LiveSnapshot> {
        LiveSnapshot::find(api, key).await?.ok_or_else(|| LiveSnapshot::not_found(key))
    }

    pub fn not_found(key: &Key) -> anyhow::Error {
        anyhow!(
            "there is no {key}; `heliostat status -A` lists all, and `heliostat history` past runs"
        )
    }

    /// `None` if the workload does not exist.
    pub async fn find(api: &Api, key: &Key) -> anyhow::Result<Option<LiveSnapshot>> {
        let mut kinds = workloads::descendant_kinds(key.kind);
        kinds.retain(|kind| kind.is_workload() || [Kind::SERVICE, Kind::JOB].contains(kind));
        let live = LiveSnapshot::list(api, Some(&key.namespace), kinds).await?;
        match live.sources.first().and_then(|own| own.error.as_ref()) {
            Some(error) if error.is_not_found() => {
                bail!("the CRD {} is not installed", key.kind.resource())
            }
            Some(error) => Err(anyhow!(error.clone())),
            None => Ok(live.snapshot().workload(key).map(|_| live)),
        }
    }

    /// Lists these kinds without a selector, since another operator's children lack our label, and
    /// then their pods.
    async fn list(
        api: &Api,
        namespace: Option<&str>,
        kinds: Vec<Kind>,
    ) -> anyhow::Result<LiveSnapshot> {
        api.ping().await.context("cannot reach the API server")?;
        let open = async |kind, labels, is_listing| {
            let mut watcher =
                Watcher::of_objects(api.clone(), ListQuery::new(kind, namespace, labels));
            let mut source = Source { kind, objects: BTreeMap::new(), is_listing, error: None };
            while source.is_listing {
                source.apply(watcher.next().await);
            }
            (source, watcher)
        };
        let owners = join_all(kinds.iter().map(|&kind| open(kind, "", true))).await;
        // For each selector the server reads all pods, so those of absent kinds wait for a watch.
        let present = owners.iter().filter(|(it, _)| !it.objects.is_empty()).map(|it| it.0.kind);
        let needed = pod_selectors(&Vec::from_iter(present));
        let selectors = pod_selectors(&kinds).into_iter();
        let pods = join_all(selectors.map(|it| open(Kind::POD, it, needed.contains(it)))).await;
        let (sources, watchers) = owners.into_iter().chain(pods).unzip();
        let (sender, events) = mpsc::unbounded_channel();
        Ok(LiveSnapshot { sources, watchers, sender, events })
    }

    pub fn snapshot(&self) -> Snapshot {
        self.sources
            .iter()
            .flat_map(|source| source.objects.values().map(|it| (source.kind, it.clone())))
            .collect()
    }

    /// Why the snapshot is incomplete or stale. A missing CRD is not a gap, since it has no
    /// objects.
    pub fn gaps(&self) -> Vec<String> {
        let errors = self
            .sources
            .iter()
            .flat_map(|source| &source.error)
            .filter(|error| !error.is_not_found());
        let mut gaps: Vec<_> = errors.map(ApiError::to_string).collect();
        gaps.dedup();
        gaps
    }

    /// Why the API server cannot be used at all, as when it is unreachable or a login has expired.
    pub fn outage(&self) -> Option<&ApiError> {
        let mut errors = self.sources.iter().flat_map(|source| &source.error);
        errors.find(|error| !matches!(error.code, 403 | 404))
    }

    /// Waits for an event, and applies all that have arrived. Safe to cancel.
    pub async fn changed(&mut self) {
        for (index, mut watcher) in self.watchers.drain(..).enumerate() {
            let sender = self.sender.clone();
            tokio::spawn(
                async move { while sender.send((index, watcher.next().await)).is_ok() {} },
            );
        }
        let mut batch = Vec::new();
        self.events.recv_many(&mut batch, usize::MAX).await;
        for (index, event) in batch {
            self.sources[index].apply(event);
        }
    }
}

/// The label selectors that find the pods of these kinds, whichever operator created them.
pub fn pod_selectors(kinds: &[Kind]) -> BTreeSet<&'static str> {
    let children =
        kinds.iter().filter_map(|&kind| workloads::of(kind)).flat_map(Workload::children);
    let own =
        children.map(|child| child.selector).filter(|it| it.kind == Kind::POD).map(|it| it.labels);
    own.chain(kinds.contains(&Kind::JOB).then_some("job-name")).collect()
}

impl Source {
    fn apply(&mut self, event: WatchEvent<Object>) {
        match event {
            WatchEvent::Listing => self.is_listing = true,
            WatchEvent::Listed(objects, _) => {
                self.objects =
                    objects.into_iter().map(|object| (object.meta().uid.clone(), object)).collect();
                (self.is_listing, self.error) = (false, None);
            }
            WatchEvent::Failed(error) if self.is_listing => {
                (self.is_listing, self.error) = (false, Some(error))
            }
            WatchEvent::Applied(object) => {
                drop(self.objects.insert(object.meta().uid.clone(), object))
            }
            WatchEvent::Deleted(object) => drop(self.objects.remove(&object.meta().uid)),
            WatchEvent::Watching
            | WatchEvent::Synced
            | WatchEvent::Bookmark(_)
            | WatchEvent::Failed(_) => {}
        }
    }
}
