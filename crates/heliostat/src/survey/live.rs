//! Lists what a survey needs, and keeps it current.

use std::collections::BTreeMap;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use client::{Api, ApiError, Change, ListQuery};
use futures::StreamExt;
use futures::future::join_all;
use model::kind::{Family, Key, Kind};
use model::object::Object;
use model::{ray, training};
use tokio::sync::mpsc;

use super::Survey;

const PAUSE_AFTER_WATCH: Duration = Duration::from_secs(1);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(5);

pub struct Live {
    api: Api,
    feeds: Vec<Selector>,
    /// Absent until somebody waits for a change.
    updates: Option<mpsc::UnboundedReceiver<(usize, Update)>>,
}

struct Selector {
    query: ListQuery,
    /// By UID.
    objects: BTreeMap<String, Object>,
    /// The version of the latest list, or why there was none.
    listed: Result<String, ApiError>,
}

enum Update {
    Listed(Result<(Vec<Object>, String), ApiError>),
    Changed(Change),
}

impl Live {
    /// Every workload, with its pods. Fails unless some kind of workload can be listed.
    pub async fn of_all(api: &Api, namespace: Option<&str>) -> anyhow::Result<Live> {
        let kinds = workloads::served_kinds().chain([Kind::JOB]).map(|kind| (kind, ""));
        let live = Live::list(api, namespace, kinds.chain(Family::ALL.into_iter().flat_map(pods_of))).await?;
        let mut workloads = live.feeds.iter().filter(|feed| feed.query.kind.is_workload());
        if workloads.all(|feed| feed.listed.is_err()) {
            bail!(live.gaps().into_iter().next().unwrap_or(NO_CRDS.to_owned()));
        }
        Ok(live)
    }

    /// One workload, with all that is below it. Fails unless it exists.
    pub async fn of_one(api: &Api, key: &Key) -> anyhow::Result<Live> {
        let family = key.kind.family().unwrap_or(Family::RAY);
        let below: &[Kind] = if family == Family::RAY { &[Kind::RAY_CLUSTER, Kind::RAY_JOB, Kind::JOB] } else { &[] };
        let kinds = [key.kind, Kind::SERVICE].into_iter().chain(below.iter().copied().filter(|&it| it != key.kind));
        let live = Live::list(api, Some(&key.namespace), kinds.map(|kind| (kind, "")).chain(pods_of(family))).await?;
        match live.feeds.first().map(|own| &own.listed) {
            Some(Err(error)) if error.is_not_found() => bail!("the CRD {} is not installed", key.kind.resource()),
            Some(Err(error)) => Err(anyhow!(error.clone())),
            _ if live.survey().workload(key).is_none() => bail!("there is no {key}; `heliostat status -A` lists all"),
            _ => Ok(live),
        }
    }

    async fn list(
        api: &Api,
        namespace: Option<&str>,
        selections: impl Iterator<Item = (Kind, &'static str)>,
    ) -> anyhow::Result<Live> {
        api.ping().await.context("cannot reach the API server")?;
        let feeds = selections.map(async |(kind, selector)| {
            let query = ListQuery { kind, namespace: namespace.map(str::to_owned), selector };
            let listed = api.list(&query).await;
            let mut feed = Selector { query, objects: BTreeMap::new(), listed: Ok(String::new()) };
            feed.apply(Update::Listed(listed));
            feed
        });
        Ok(Live { api: api.clone(), feeds: join_all(feeds).await, updates: None })
    }

    pub fn survey(&self) -> Survey {
        self.feeds.iter().flat_map(|feed| feed.objects.values().map(|it| (feed.query.kind, it.clone()))).collect()
    }

    /// Why the survey is incomplete or stale. A kind without a CRD has no objects to miss.
    pub fn gaps(&self) -> Vec<String> {
        let errors = self.feeds.iter().filter_map(|feed| feed.listed.as_ref().err()).filter(|it| !it.is_not_found());
        let mut gaps: Vec<_> = errors.map(ApiError::to_string).collect();
        gaps.dedup();
        gaps
    }

    /// Waits for a change, and takes in all that have come. It loses none if it is cancelled.
    pub async fn changed(&mut self) {
        let updates = self.updates.get_or_insert_with(|| {
            let (sender, updates) = mpsc::unbounded_channel();
            for (index, feed) in self.feeds.iter().enumerate() {
                let sender = sender.clone();
                let send = move |update| drop(sender.send((index, update)));
                tokio::spawn(follow(self.api.clone(), feed.query.clone(), feed.listed.clone().ok(), send));
            }
            updates
        });
        let mut batch = Vec::new();
        updates.recv_many(&mut batch, usize::MAX).await;
        for (index, update) in batch {
            self.feeds[index].apply(update);
        }
    }
}

const NO_CRDS: &str = "the cluster has no CRD of Ray or of a training job; `heliostat crds --apply` installs them";

fn pods_of(family: Family) -> impl Iterator<Item = (Kind, &'static str)> {
    let selectors: &[&str] = match family {
        Family::RAY => &[ray::keys::NODE_TYPE, "job-name"],
        Family::TRAINING => &[training::keys::REPLICA_TYPE],
    };
    selectors.iter().map(|&selector| (Kind::POD, selector))
}

impl Selector {
    fn apply(&mut self, update: Update) {
        match update {
            Update::Listed(Ok((objects, version))) => {
                self.objects = objects.into_iter().map(|object| (object.meta().uid.clone(), object)).collect();
                self.listed = Ok(version);
            }
            Update::Listed(Err(error)) => self.listed = Err(error),
            Update::Changed(Change::Applied(object)) => drop(self.objects.insert(object.meta().uid.clone(), object)),
            Update::Changed(Change::Deleted(object)) => drop(self.objects.remove(&object.meta().uid)),
            Update::Changed(Change::Bookmark(_)) => {}
        }
    }
}

/// Lists anew whenever a watch ends, so for someone who may not watch, it polls.
async fn follow(api: Api, query: ListQuery, mut version: Option<String>, send: impl Fn(Update)) {
    loop {
        let mut pause = PAUSE_AFTER_REFUSAL;
        if let Some(version) = &version
            && let Ok(changes) = api.watch(&query, version).await
        {
            let mut changes = pin!(changes);
            while let Some(Ok(change)) = changes.next().await {
                send(Update::Changed(change));
            }
            pause = PAUSE_AFTER_WATCH;
        }
        tokio::time::sleep(pause).await;
        let listed = api.list(&query).await;
        version = listed.as_ref().ok().map(|(_, version)| version.clone());
        send(Update::Listed(listed));
    }
}
