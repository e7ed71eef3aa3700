//! The in-memory state of one workload between reconciles. All of it is safe to lose.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use client::ApiError;
use diagnose::query::Query;
use model::kind::Kind;
use model::meta::Meta;
use model::refusal::{Refusal, Verb};
use plan::{PodBatch, PodNames};
use serde_json::{Map, Value};
use tokio::time::Instant;

use crate::evidence::{RayReplies, StallWatch};
use crate::log_once::LogOnce;

/// A transient error is reported only after this many attempts, which take under a second.
const TRIES_BEFORE_REPORTING: u32 = 3;

/// One reconcile each creates a cluster's Service, its head and its workers.
const MOST_DEFERRED_STATUSES: u8 = 3;

/// Pods tend to change together, and one write then covers them all.
const COUNTS_DELAY: Duration = Duration::from_secs(1);

/// The longest that a first status waits for a burst to end.
const BURST_PATIENCE: Duration = Duration::from_secs(60);

pub struct WorkloadState {
    first_seen: Instant,
    uid: String,
    generation: i64,
    pub pod_names: PodNames,
    /// The names of planned pods that are not in the cache yet, by slot. Some may exist, if the
    /// reply to their create was lost.
    unseen_pods: BTreeMap<String, String>,
    pub failures: BTreeMap<Write, Failure>,
    pub ray_replies: RayReplies,
    pub stall_watch: Option<StallWatch>,
    /// The queries that the rules asked for in the last reconcile.
    pub queries: BTreeSet<Query>,
    /// When to reconcile because a query result is new or has gone stale.
    pub queries_due_at: Option<Instant>,
    /// Until when the run history holds back planned deletions.
    pub deletions_due_at: Option<Instant>,
    pub pruned: Option<Pruned>,
    /// Consecutive reconciles that failed to write the workload's own status or metadata.
    pub failed_reconciles: u32,
    /// The end of the last such failure's `Retry-After`. No reconcile runs before then.
    pub throttled_until: Option<Instant>,
    pub log_once: LogOnce,
    statuses_deferred: u8,
    has_planned: bool,
    counts_unstored_since: Option<Instant>,
}

/// Identifies a write from one plan to the next.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Write {
    pub verb: Verb,
    pub kind: Kind,
    pub role: &'static str,
    /// The object's name, the pod group's name, or for a delete, the reason.
    pub subject: String,
}

pub struct Failure {
    pub refusal: Refusal,
    pub tries: u32,
    pub is_reported: bool,
    pub retry_at: Instant,
}

/// A status from which the CRD's schema pruned fields. While the stored status equals `kept`, the
/// operator reads `written` in its place, so that it does not rewrite the pruned fields forever.
pub struct Pruned {
    pub written: Value,
    pub kept: Map<String, Value>,
}

/// Exponential backoff, from 250 ms to 8 s.
pub fn backoff(tries: u32) -> Duration {
    Duration::from_millis(125 << tries.clamp(1, 6))
}

impl WorkloadState {
    /// Continues from the earlier state, or starts afresh if the UID has changed. A new generation
    /// clears the backoff of failed writes.
    pub fn resume(earlier: Option<Box<WorkloadState>>, meta: &Meta) -> Box<WorkloadState> {
        let mut state = earlier.filter(|state| state.uid == meta.uid).unwrap_or_else(|| {
            Box::new(WorkloadState {
                first_seen: Instant::now(),
                uid: meta.uid.clone(),
                generation: meta.generation,
                pod_names: PodNames::new(fastrand::u64(..)),
                unseen_pods: BTreeMap::new(),
                failures: BTreeMap::new(),
                ray_replies: RayReplies::default(),
                stall_watch: None,
                queries: BTreeSet::new(),
                queries_due_at: None,
                deletions_due_at: None,
                pruned: None,
                failed_reconciles: 0,
                throttled_until: None,
                log_once: LogOnce::default(),
                statuses_deferred: 0,
                has_planned: false,
                counts_unstored_since: None,
            })
        });
        if std::mem::replace(&mut state.generation, meta.generation) != meta.generation {
            state.failures.values_mut().for_each(|failure| failure.retry_at = Instant::now());
        }
        state
    }

    /// True on the first call only.
    pub fn is_first_plan(&mut self) -> bool {
        !std::mem::replace(&mut self.has_planned, true)
    }

    /// Whether the first status write may be deferred for one more reconcile. It may not after a
    /// failed write, which the status must report.
    pub fn defers_status(&mut self) -> bool {
        let defers = self.failures.is_empty() && self.statuses_deferred < MOST_DEFERRED_STATUSES;
        self.statuses_deferred += u8::from(defers);
        defers
    }

    /// `None` means now.
    pub fn first_status_due_at(&self) -> Option<Instant> {
        Some(self.first_seen + BURST_PATIENCE).filter(|due| Instant::now() < *due)
    }

    /// Whether a next reconcile would learn nothing from this state, if it creates nothing.
    pub fn is_idle(&self) -> bool {
        self.failures.is_empty()
            && self.queries.is_empty()
            && self.ray_replies.is_empty()
            && self.stall_watch.is_none()
            && self.pruned.is_none()
    }

    /// Remembers the name of each pod of the batch that may or may not exist now.
    pub fn note_pods(
        &mut self,
        batch: &PodBatch,
        created: &BTreeSet<String>,
        failure: Option<&Failure>,
    ) {
        let taken = failure.map(|it| &it.refusal).filter(|it| it.code == 409).map(|it| &it.name);
        for pod in &batch.pods {
            if created.contains(&pod.name) || taken == Some(&pod.name) {
                self.unseen_pods.remove(&pod.slot);
            } else {
                self.unseen_pods.insert(pod.slot.clone(), pod.name.clone());
            }
        }
    }

    /// Reseeds the names of future pods. An unseen pod keeps its name, even through reconciles that
    /// do not plan it, as when a group shrinks and grows again.
    pub fn renew_pod_names(&mut self, is_cached: impl Fn(&str) -> bool) {
        self.unseen_pods.retain(|_, name| !is_cached(name));
        self.pod_names =
            self.pod_names.next(fastrand::u64(..), self.unseen_pods.keys().map(String::as_str));
    }

    pub fn next_retry(&self) -> Option<Instant> {
        self.failures.values().map(|failure| failure.retry_at).min()
    }

    /// When to write a status in which only pod counts changed. `None` means now.
    pub fn counts_due_at(&mut self, has_only_new_counts: bool) -> Option<Instant> {
        let since = self.counts_unstored_since.take().unwrap_or_else(Instant::now);
        self.counts_unstored_since =
            Some(since).filter(|since| has_only_new_counts && since.elapsed() < COUNTS_DELAY);
        self.counts_unstored_since.map(|since| since + COUNTS_DELAY)
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        self.failures
            .values()
            .filter(|failure| failure.is_reported)
            .map(|failure| failure.refusal.clone())
            .collect()
    }
}

impl Failure {
    pub fn after(
        earlier: Option<&Failure>,
        write: &Write,
        name: String,
        error: ApiError,
    ) -> Failure {
        let tries = earlier.map_or(1, |earlier| earlier.tries.saturating_add(1));
        Failure {
            tries,
            is_reported: !error.is_transient()
                || tries >= TRIES_BEFORE_REPORTING
                || earlier.is_some_and(|it| it.is_reported),
            retry_at: Instant::now() + backoff(tries).max(error.retry_after),
            refusal: write.refused(name, error),
        }
    }
}

impl Write {
    pub fn refused(&self, name: String, ApiError { code, message, .. }: ApiError) -> Refusal {
        Refusal {
            verb: self.verb,
            kind: self.kind,
            role: self.role.to_owned(),
            name,
            code,
            message,
        }
    }
}
