//! What the operator remembers of one workload between passes. All of it is safe to lose.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use client::ApiError;
use diagnose::query::Query;
use model::kind::Kind;
use model::meta::Meta;
use model::ray::dashboard::{Answer, Dashboard};
use model::refusal::{Refusal, Verb};
use parking_lot::Mutex;
use plan::PodNames;
use serde_json::{Map, Value};
use tokio::time::Instant;

use crate::log_once::LogOnce;

/// A fault that may pass by itself is reported only after this many tries, which take under a second.
const TRIES_BEFORE_REPORTING: u32 = 3;

/// Pods tend to change together, and one write then covers them all.
const COUNTS_DELAY: Duration = Duration::from_secs(1);

pub struct Memory {
    uid: String,
    generation: i64,
    pub pod_names: PodNames,
    /// By slot, the names of the pods that were planned and have not been seen. Some of them may exist.
    pub unseen_pods: BTreeMap<String, String>,
    pub failures: BTreeMap<Write, Failure>,
    pub ray: Arc<Mutex<RayExchange>>,
    /// What the rules asked for in the last pass.
    pub queries: BTreeSet<Query>,
    pub pruned: Option<Pruned>,
    /// Passes in a row that could not store the workload's own status or metadata.
    pub failed_passes: u32,
    /// From the `Retry-After` of the last of those. No wake brings the next pass forward.
    pub throttled_until: Option<Instant>,
    pub log_once: LogOnce,
    statuses_put_off: u8,
    has_planned: bool,
    counts_unstored_since: Option<Instant>,
}

/// Identifies a write from one plan to the next.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Write {
    pub verb: Verb,
    pub kind: Kind,
    pub role: &'static str,
    /// An object's name, a group's, or the reason that a set of objects is deleted for.
    pub subject: String,
}

pub struct Failure {
    pub refusal: Refusal,
    pub tries: u32,
    pub is_reported: bool,
    pub retry_at: Instant,
}

#[derive(Default)]
pub struct RayExchange {
    pub asking: BTreeSet<Dashboard>,
    /// The newest last.
    pub answers: Vec<Answer>,
}

impl RayExchange {
    /// More than any workload has heads and ports at one time.
    const KEPT: usize = 8;

    pub fn settle(&mut self, dashboard: &Dashboard, answer: Option<Answer>) {
        self.asking.remove(dashboard);
        self.answers.retain(|earlier| earlier.call.dashboard != *dashboard);
        self.answers.extend(answer);
        self.answers.drain(..self.answers.len().saturating_sub(Self::KEPT));
    }
}

/// A status that the CRD did not keep whole. While `kept` is what is stored, `written` stands in for it,
/// so that a field the schema lacks is not written again and again.
pub struct Pruned {
    pub written: Value,
    pub kept: Map<String, Value>,
}

/// From a quarter of a second up to eight.
pub fn backoff(tries: u32) -> Duration {
    Duration::from_millis(125 << tries.clamp(1, 6))
}

impl Memory {
    /// Starts afresh for a namesake, and retries at once after an edit.
    pub fn recall(stored: Option<Memory>, meta: &Meta) -> Memory {
        let mut memory = stored.filter(|memory| memory.uid == meta.uid).unwrap_or_else(|| Memory {
            uid: meta.uid.clone(),
            generation: meta.generation,
            pod_names: PodNames::new(fastrand::u64(..)),
            unseen_pods: BTreeMap::new(),
            failures: BTreeMap::new(),
            ray: Arc::default(),
            queries: BTreeSet::new(),
            pruned: None,
            failed_passes: 0,
            throttled_until: None,
            log_once: LogOnce::default(),
            statuses_put_off: 0,
            has_planned: false,
            counts_unstored_since: None,
        });
        if std::mem::replace(&mut memory.generation, meta.generation) != meta.generation {
            memory.failures.values_mut().for_each(|failure| failure.retry_at = Instant::now());
        }
        memory
    }

    /// Says yes once.
    pub fn is_first_plan(&mut self) -> bool {
        !std::mem::replace(&mut self.has_planned, true)
    }

    /// Counts the times that it says yes. After a failure it does not: that is news.
    pub fn may_put_status_off(&mut self, most_times: u8) -> bool {
        let may = self.failures.is_empty() && self.statuses_put_off < most_times;
        self.statuses_put_off += u8::from(may);
        may
    }

    /// When a status with no news but counts of pods is to be stored, unless that is now.
    pub fn counts_due_at(&mut self, has_only_new_counts: bool) -> Option<Instant> {
        let since = self.counts_unstored_since.take().unwrap_or_else(Instant::now);
        self.counts_unstored_since = Some(since).filter(|since| has_only_new_counts && since.elapsed() < COUNTS_DELAY);
        self.counts_unstored_since.map(|since| since + COUNTS_DELAY)
    }

    pub fn refusals(&self) -> Vec<Refusal> {
        self.failures.values().filter(|failure| failure.is_reported).map(|failure| failure.refusal.clone()).collect()
    }
}

impl Failure {
    pub fn after(earlier: Option<&Failure>, write: &Write, name: String, error: ApiError) -> Failure {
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
        Refusal { verb: self.verb, kind: self.kind, role: self.role.to_owned(), name, code, message }
    }
}
