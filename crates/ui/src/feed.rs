//! Keeps the workloads and the runs current, so that a page costs the API server nothing.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, ApiError, ListQuery, WatchEvent, Watcher};
use inspect::LiveSnapshot;
use jiff::Timestamp;
use model::kind::{Key, Kind};
use model::run::Run;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::sleep;
use workloads::Snapshot;

use crate::pages::Row;

/// The least time between two views, so that a burst of changes costs one.
const FRAME: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(2);

/// Why something is missing or stale.
#[derive(Clone)]
pub enum Trouble {
    Forbidden(String),
    Disconnected(String),
    NotInstalled(String),
}

impl Trouble {
    fn of(error: &ApiError) -> Trouble {
        match error.code {
            403 => Trouble::Forbidden(error.message.clone()),
            404 => Trouble::NotInstalled("The CRD runs.heliostat.dev is not installed.".to_owned()),
            _ => Trouble::Disconnected(error.message.clone()),
        }
    }
}

#[derive(Default)]
pub struct Workloads {
    /// `None` means all.
    pub namespace: Option<String>,
    pub snapshot: Snapshot,
    /// With trouble first.
    pub rows: Vec<Row>,
    pub trouble: Option<Trouble>,
    /// What the user may not list, if that is only a part.
    pub gaps: Vec<String>,
    /// When this was last known to be current.
    pub confirmed_at: Option<Timestamp>,
}

#[derive(Default)]
struct Runs {
    by_key: HashMap<Key, Arc<Run>>,
    trouble: Option<Trouble>,
}

/// Readers wait for the first list.
pub struct Feed {
    workloads: watch::Sender<Option<Arc<Workloads>>>,
    runs: Mutex<Runs>,
    has_runs: watch::Sender<bool>,
}

impl Feed {
    pub fn new() -> Feed {
        Feed {
            workloads: watch::Sender::new(None),
            runs: Mutex::default(),
            has_runs: watch::Sender::new(false),
        }
    }

    pub async fn workloads(&self) -> Arc<Workloads> {
        let mut changes = self.workloads.subscribe();
        let current = changes.wait_for(Option::is_some).await;
        current.ok().and_then(|it| it.clone()).unwrap_or_default()
    }

    /// The runs that `is_wanted` accepts, with the latest first.
    pub async fn runs(&self, is_wanted: impl Fn(&Run) -> bool) -> (Vec<Arc<Run>>, Option<Trouble>) {
        self.has_runs.subscribe().wait_for(|has_runs| *has_runs).await.ok();
        let runs = self.runs.lock();
        let mut wanted: Vec<_> =
            runs.by_key.values().filter(|run| is_wanted(run)).cloned().collect();
        wanted.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        inspect::history::sort(&mut wanted);
        (wanted, runs.trouble.clone())
    }

    /// Follows the first of `scopes` in which workloads can be listed.
    pub async fn follow(&self, api: &Api, scopes: &[Option<String>]) {
        let (live, namespace) = self.connect(api, scopes).await;
        tokio::join!(
            self.follow_workloads(live, &namespace),
            self.follow_runs(api, namespace.as_deref())
        );
    }

    async fn connect(
        &self,
        api: &Api,
        scopes: &[Option<String>],
    ) -> (LiveSnapshot, Option<String>) {
        loop {
            let mut failed = Workloads::default();
            for namespace in scopes {
                let error = match LiveSnapshot::of_all(api, namespace.as_deref()).await {
                    Ok(live) => return (live, namespace.clone()),
                    Err(error) => error,
                };
                let (message, cause) = (format!("{error:#}"), error.downcast_ref::<ApiError>());
                failed.namespace.clone_from(namespace);
                failed.trouble = Some(match cause.map(|cause| cause.code) {
                    Some(403) => Trouble::Forbidden(message),
                    Some(_) => Trouble::Disconnected(message),
                    None => Trouble::NotInstalled(message),
                });
            }
            self.runs.lock().trouble.clone_from(&failed.trouble);
            self.has_runs.send_replace(true);
            self.workloads.send_replace(Some(Arc::new(failed)));
            sleep(RETRY_INTERVAL).await;
        }
    }

    async fn follow_workloads(&self, mut live: LiveSnapshot, namespace: &Option<String>) {
        let mut confirmed_at = None;
        loop {
            let (snapshot, trouble) = (live.snapshot(), live.outage().map(Trouble::of));
            confirmed_at = trouble.is_none().then(Timestamp::now).or(confirmed_at);
            let gaps = if trouble.is_none() { live.gaps() } else { Vec::new() };
            let (rows, namespace) = (Row::all(&snapshot), namespace.clone());
            let view = Workloads { namespace, snapshot, rows, trouble, gaps, confirmed_at };
            self.workloads.send_replace(Some(Arc::new(view)));
            sleep(FRAME).await;
            live.changed().await;
        }
    }

    async fn follow_runs(&self, api: &Api, namespace: Option<&str>) {
        let query = ListQuery::new(Kind::RUN, namespace, "");
        let mut watcher =
            Watcher::new(api.clone(), query, |json| serde_json::from_str::<Run>(json));
        let key = |run: &Run| Key::new(Kind::RUN, &run.metadata.namespace, &run.metadata.name);
        let mut is_listing = false;
        loop {
            let (event, mut runs) = (watcher.next().await, self.runs.lock());
            match event {
                WatchEvent::Listing => is_listing = true,
                WatchEvent::Listed(all, _) => {
                    *runs = Runs {
                        by_key: all.into_iter().map(|it| (key(&it), it.into())).collect(),
                        trouble: None,
                    };
                    is_listing = false;
                }
                WatchEvent::Failed(error) if is_listing => {
                    (runs.trouble, is_listing) = (Some(Trouble::of(&error)), false)
                }
                WatchEvent::Applied(run) => drop(runs.by_key.insert(key(&run), run.into())),
                WatchEvent::Deleted(run) => drop(runs.by_key.remove(&key(&run))),
                _ => {}
            }
            self.has_runs
                .send_if_modified(|has_runs| !is_listing && !std::mem::replace(has_runs, true));
        }
    }
}
