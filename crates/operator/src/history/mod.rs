//! Records each workload's `Run`, and saves its logs. Reconciles only report what they see: all
//! requests are made in the background, so a full store or a failed write affects no workload.

mod backlog;
mod capture;
mod holds;
mod ledger;
mod store;
mod upkeep;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, Bucket, RayClient};
pub use holds::Held;
pub use ledger::Limits;
use model::kind::{Key, Kind};
use model::run::name_of;
use model::time::Time;
use parking_lot::Mutex;
use tokio::sync::{RwLock, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use workloads::Summary;
use workloads::runs::{Members, Observation, Tracker, Update};

use self::backlog::Backlog;
use self::holds::Holds;
use self::ledger::Ledger;
use crate::Clock;
use crate::cache::Cache;
use crate::evidence::Gate;
use crate::leader::Leadership;
use crate::log_once::LogOnce;
use crate::metrics::Metrics;
use crate::queue::Queue;

/// A job that has ended without a record gets one, if it ended this recently. An operator may stop
/// between the job's last status and its record.
const LATE_SECONDS: i64 = 3600;
/// How long the clean-up of such a job waits to learn whether the job has a record.
const LOADING_PATIENCE: Duration = Duration::from_secs(10);
const LOADING_RETRY: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Options {
    pub limits: Limits,
    pub saves_logs: bool,
    pub bucket: Option<Bucket>,
}

/// What the history shares with the rest of the operator.
pub struct Shared {
    pub api: Api,
    pub ray: RayClient,
    pub cache: Arc<Cache>,
    pub gate: Arc<Gate>,
    pub leadership: Arc<Leadership>,
    pub metrics: Arc<Metrics>,
    pub clock: Clock,
}

pub struct History {
    shared: Shared,
    options: Options,
    tracks: Mutex<HashMap<Key, Track>>,
    holds: Arc<Holds>,
    backlog: Mutex<Backlog>,
    ledger: Mutex<Ledger>,
    state: watch::Sender<State>,
    /// Writers share this. A list of all records excludes them, or it could miss their writes.
    writing: RwLock<()>,
    log_once: Mutex<LogOnce>,
}

/// Whether the ledger says what is stored.
#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Holds since when.
    Loading(Instant),
    Ready,
    /// The CRD or a permission is missing.
    Unavailable,
}

struct Track {
    run: String,
    /// Another process may have recorded more of the run once this is cancelled.
    epoch: CancellationToken,
    /// `None` once the run has ended.
    tracker: Option<Box<Tracker>>,
}

impl History {
    pub fn start(
        shared: Shared,
        options: Options,
        queue: Arc<Queue>,
        namespaces: Vec<String>,
    ) -> Arc<History> {
        let history = Arc::new(History {
            ledger: Mutex::new(Ledger::new(options.limits)),
            shared,
            options,
            tracks: Mutex::default(),
            holds: Arc::new(Holds::new(queue)),
            backlog: Mutex::default(),
            state: watch::Sender::new(State::Loading(Instant::now())),
            writing: RwLock::default(),
            log_once: Mutex::default(),
        });
        tokio::spawn(history.clone().keep_up(namespaces));
        history
    }

    /// Call this between a reconcile's status write and its actions. `root` is the workload whose
    /// run `reconciled` is part of.
    pub fn observe(
        self: &Arc<Self>,
        root: &Key,
        reconciled: &Key,
        silent_since: Option<Time>,
    ) -> Held {
        let (cache, now) = (&self.shared.cache, self.now());
        let epoch = cache.epoch();
        // The reconciles of a workload and of its child may overlap, so read under the lock.
        let mut tracks = self.tracks.lock();
        let Some(run) = cache.peek(root).map(|it| name_of(&it.meta)) else {
            return Held::default();
        };
        if tracks.get(root).is_some_and(|it| it.run != run || it.epoch.is_cancelled()) {
            tracks.remove(root).into_iter().for_each(|earlier| self.close(root, earlier));
        }
        let has_ended = tracks.get(root).is_some_and(|track| track.tracker.is_none());
        if let Some(members) = (!has_ended).then(|| cache.members(root)).flatten() {
            if !tracks.contains_key(root) {
                let Some(is_wanted) = self.wants(&members, &run) else {
                    return Held::until(Instant::now() + LOADING_RETRY);
                };
                tracks.insert(
                    root.clone(),
                    Track { run, epoch, tracker: is_wanted.then(Box::default) },
                );
            }
            if let Some(Track { tracker, .. }) = tracks.get_mut(root) {
                let last_state = &|pod: &_| cache.last_state(pod);
                let observation = Observation { members, now, silent_since, last_state };
                let updates =
                    tracker.as_mut().map(|it| it.observe(observation)).unwrap_or_default();
                tracker.take_if(|_| updates.iter().any(|update| update.ending.is_some()));
                updates.into_iter().for_each(|update| self.submit(root, update));
            }
        }
        self.holds.on(root, reconciled)
    }

    /// For a workload that is gone, or that another operator serves now.
    pub fn forget(self: &Arc<Self>, key: &Key) {
        let mut tracks = self.tracks.lock();
        let is_gone = self.shared.cache.peek(key).is_none();
        tracks.remove(key).filter(|_| is_gone).into_iter().for_each(|track| self.close(key, track));
    }

    fn close(self: &Arc<Self>, root: &Key, track: Track) {
        let tracker = track.tracker.filter(|_| !track.epoch.is_cancelled());
        let updates = tracker.into_iter().flat_map(|it| it.observe_deletion(self.now()));
        updates.for_each(|update: Update| self.submit(root, update));
    }

    /// Whether a workload that is seen for the first time needs a record. `None` until that is
    /// known.
    fn wants(&self, members: &Members, run: &str) -> Option<bool> {
        if !Summary::of(members.kind, &members.root).phase.has_ended() {
            return Some(true);
        }
        let ended_at = workloads::of(members.kind)?.attempt(members).ended_at;
        let ended_at = ended_at.unwrap_or(members.root.meta.creation_timestamp);
        let key = Key::new(Kind::RUN, &members.root.meta.namespace, run);
        match *self.state.borrow() {
            _ if self.now().seconds_since(ended_at) > LATE_SECONDS => Some(false),
            State::Loading(since) => (since.elapsed() > LOADING_PATIENCE).then_some(true),
            State::Ready => Some(self.ledger.lock().lacks(&key, ended_at)),
            State::Unavailable => Some(false),
        }
    }

    fn now(&self) -> Time {
        (self.shared.clock)().into()
    }

    fn note_failure(&self, step: &'static str, namespace: &str, error: &dyn std::fmt::Display) {
        self.shared.metrics.history.note_failure(step);
        if self.log_once.lock().is_new(step) {
            tracing::warn!(step, namespace, %error, "a part of the run history is not saved");
        }
    }
}
