//! Detects a running upstream operator, such as KubeRay, and leaves its workloads to it. Two
//! operators would create two heads for one cluster.

mod detector;
mod sightings;
mod signal;

use std::collections::BTreeSet;
use std::sync::Arc;

use client::Api;
use diagnose::installation::Product;
use futures::future::join_all;
use model::kind::Key;
use parking_lot::Mutex;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;
use tracing::{info, warn};

use self::detector::{Detector, Visibility};
use self::sightings::{Sightings, UpstreamOperator};
use self::signal::Signal;
use crate::cache::Cache;
use crate::{Clock, Options};

pub struct UpstreamOperators {
    sightings: Mutex<Sightings>,
    changed: Notify,
    waiting: Family<[(&'static str, String); 2], Gauge>,
    clock: Clock,
}

impl UpstreamOperators {
    pub fn new(registry: &mut Registry, clock: Clock) -> Arc<UpstreamOperators> {
        let waiting = Family::default();
        registry.register(
            "heliostat_upstream_operator",
            "1 for each that workloads are left to",
            waiting.clone(),
        );
        Arc::new(UpstreamOperators {
            sightings: Mutex::default(),
            changed: Notify::new(),
            waiting,
            clock,
        })
    }

    /// Whether an upstream operator currently serves the workload.
    pub fn manage(&self, workload: &Key) -> bool {
        self.sightings
            .lock()
            .operators()
            .any(|operator| operator.serves(workload.kind, &workload.namespace))
    }

    /// Returns after the first lists, and keeps watching in the background.
    pub async fn watch(self: &Arc<Self>, api: &Api, options: &Options, cache: Arc<Cache>) {
        if options.ignore_upstream_operators {
            return;
        }
        let competes = |product: &Product| options.kinds.iter().any(|kind| product.knows(*kind));
        let products = Product::UPSTREAM.into_iter().filter(competes);
        let signals = products.flat_map(|product| [Signal::Pod(product), Signal::Lease(product)]);
        let reaches =
            join_all(signals.map(|signal| Detector::start(self, api, signal, options))).await;
        if let Some(reach) =
            reaches.into_iter().min().filter(|reach| *reach < Visibility::Everywhere)
        {
            let fix = "If one runs, stop it yourself.";
            info!(?reach, fix, "may not watch upstream operators' pods and Leases everywhere");
        }
        tokio::spawn(self.clone().announce(cache, options.namespaces.clone()));
    }

    fn update(&self, change: impl FnOnce(&mut Sightings)) {
        change(&mut self.sightings.lock());
        self.changed.notify_one();
    }

    async fn announce(self: Arc<Self>, cache: Arc<Cache>, served: Vec<String>) {
        let mut known = BTreeSet::<UpstreamOperator>::new();
        loop {
            let now = (self.clock)();
            let next_lapse = self.sightings.lock().forget_lapsed(now);
            let present: BTreeSet<UpstreamOperator> =
                self.sightings.lock().operators().cloned().collect();
            for gone in known.difference(&present) {
                self.waiting.remove(&labels(gone));
                info!(seen = gone.seen_as, "{} is gone", gone.product);
            }
            for new in present.difference(&known) {
                self.waiting.get_or_create(&labels(new)).set(1);
                warn!(seen = new.seen_as, fix = new.fix(), "{}", new.summary());
            }
            // A relist pauses every workload, so relist only if the stopped operator served all our
            // namespaces. One tenant's operator restarting must not pause other tenants.
            if known.difference(&present).any(|gone| gone.serves_all_of(&served)) {
                cache.relist_all();
            } else if !known.is_subset(&present) {
                cache.wake_all();
            }
            known = present;
            match next_lapse.map(|time| time.duration_since(now).unsigned_abs()) {
                Some(wait) => drop(tokio::time::timeout(wait, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }
}

fn labels(operator: &UpstreamOperator) -> [(&'static str, String); 2] {
    [("product", format!("{:?}", operator.product)), ("seen", operator.seen_as.clone())]
}
