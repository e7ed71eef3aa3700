//! Tracks sources whose list or watch is failing. Reconciles that need such a source wait. An
//! outage that lasts is logged and fails the readiness probe.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use diagnose::installation::WATCHES_FAILING;
use model::kind::Key;
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::Cache;

/// A shorter outage is routine: an expired version, or one API server of several restarting.
const GRACE: Duration = Duration::from_secs(10);
/// The warning is repeated this often, because `doctor` reads only the end of the log.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

pub struct Outage {
    since: Instant,
    /// The latest error.
    error: String,
    /// The workloads to requeue when the outage ends.
    held: BTreeSet<Key>,
}

impl Outage {
    pub fn has_lasted(&self) -> bool {
        self.since.elapsed() >= GRACE
    }

    pub fn hold(&mut self, workload: &Key) {
        self.held.insert(workload.clone());
    }
}

impl Cache {
    /// The resources whose outage has outlasted `GRACE`, and one of their errors.
    pub fn outage(&self) -> Option<(String, String)> {
        let inner = self.inner.lock();
        let outages = inner
            .sources
            .iter()
            .filter_map(|source| Some((source.selector.kind, source.outage.as_ref()?)));
        let mut lasting = outages.filter(|(_, outage)| outage.has_lasted()).peekable();
        let error = lasting.peek()?.1.error.clone();
        let resources: BTreeSet<String> = lasting.map(|(kind, _)| kind.resource()).collect();
        Some((Vec::from_iter(resources).join(", "), error))
    }

    pub(super) fn note_outage(&self, source: usize, error: String) {
        let begun =
            || Outage { since: Instant::now(), error: String::new(), held: BTreeSet::new() };
        self.inner.lock().sources[source].outage.get_or_insert_with(begun).error = error;
    }

    pub(super) fn end_outage(&self, source: usize) {
        let ended = self.inner.lock().sources[source].outage.take();
        ended.iter().flat_map(|outage| &outage.held).for_each(|workload| self.queue.wake(workload));
    }
}

/// Logs one line for all failing sources, since they usually fail together.
pub async fn log_outages(cache: Arc<Cache>) {
    let mut logged_at: Option<Instant> = None;
    loop {
        sleep(GRACE / 5).await;
        match cache.outage() {
            Some((resources, error))
                if logged_at.is_none_or(|time| time.elapsed() >= LOG_INTERVAL) =>
            {
                warn!(error, "{WATCHES_FAILING}{resources}; the workloads that need them wait");
                logged_at = Some(Instant::now());
            }
            None if logged_at.take().is_some() => info!("the watches have recovered"),
            _ => {}
        }
    }
}
