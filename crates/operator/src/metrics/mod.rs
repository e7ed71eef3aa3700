//! Prometheus metrics. Those that KubeRay also has keep its names, so that dashboards carry over.

mod diagnoses;
mod history;
mod process;
mod ray;
mod training;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::Method;
use model::kind::Kind;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::cache::Cache;
use crate::leader::Leadership;

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
pub struct Metrics {
    queue_depth: Family<Labels, Gauge>,
    queue_adds: Family<Labels, Counter>,
    queue_time: Timings,
    reconciles: Family<Labels, Counter>,
    reconcile_time: Timings,
    requests: Family<Labels, Counter>,
    request_time: Timings,
    pub evidence_shed: Counter,
    pub training: training::Counters,
    pub history: history::Counters,
}

struct Timings(Family<Labels, Histogram>);

impl Default for Timings {
    /// From half a millisecond to half a minute.
    fn default() -> Timings {
        Timings(Family::new_with_constructor(|| {
            Histogram::new(exponential_buckets(0.0005, 4.0, 9))
        }))
    }
}

impl Timings {
    fn observe(&self, labels: &Labels, time: Duration) {
        self.0.get_or_create(labels).observe(time.as_secs_f64());
    }
}

fn controller(kind: Kind) -> (&'static str, String) {
    ("controller", kind.name().to_lowercase())
}

fn queue(kind: Kind) -> Labels {
    vec![controller(kind), ("name", kind.name().to_lowercase())]
}

impl Metrics {
    pub fn registry(
        self: &Arc<Self>,
        cache: Arc<Cache>,
        leadership: Arc<Leadership>,
        per_workload: bool,
    ) -> Registry {
        let mut registry = Registry::default();
        registry.register(
            "workqueue_depth",
            "Workloads waiting for a reconcile",
            self.queue_depth.clone(),
        );
        registry.register(
            "workqueue_adds",
            "Times that a workload was queued",
            self.queue_adds.clone(),
        );
        registry.register(
            "workqueue_queue_duration_seconds",
            "Waits for a reconcile",
            self.queue_time.0.clone(),
        );
        registry.register(
            "controller_runtime_reconcile",
            "Reconciles, by result",
            self.reconciles.clone(),
        );
        registry.register(
            "controller_runtime_reconcile_time_seconds",
            "Reconciles",
            self.reconcile_time.0.clone(),
        );
        registry.register(
            "rest_client_requests",
            "API requests; code 0 means no answer",
            self.requests.clone(),
        );
        registry.register(
            "rest_client_request_duration_seconds",
            "API requests",
            self.request_time.0.clone(),
        );
        let shed = self.evidence_shed.clone();
        registry.register(
            "heliostat_evidence_shed",
            "Requests for evidence that were dropped because too many were waiting",
            shed,
        );
        self.training.register(&mut registry);
        self.history.register(&mut registry);
        let metrics = self.clone();
        registry.register_collector(Box::new(AtScrape {
            metrics,
            cache,
            leadership,
            per_workload,
        }));
        registry
    }

    pub fn queued(&self, kind: Kind) {
        self.queue_adds.get_or_create(&queue(kind)).inc();
        self.queue_depth.get_or_create(&queue(kind)).inc();
    }

    pub fn dequeued(&self, kind: Kind, waited: Duration) {
        self.queue_depth.get_or_create(&queue(kind)).dec();
        self.queue_time.observe(&queue(kind), waited);
    }

    pub fn reconciled(&self, kind: Kind, result: &str, took: Duration) {
        self.reconciles.get_or_create(&vec![controller(kind), ("result", result.to_owned())]).inc();
        self.reconcile_time.observe(&vec![controller(kind)], took);
    }

    pub fn api_observer(self: &Arc<Self>) -> impl Fn(&Method, u16, Duration) + use<> {
        let metrics = self.clone();
        move |method, code, took| {
            metrics
                .requests
                .get_or_create(&vec![("code", code.to_string()), ("method", method.to_string())])
                .inc();
            metrics.request_time.observe(&vec![("verb", method.to_string())], took);
        }
    }
}

/// Metrics that are computed at scrape time, so that they survive a restart and disappear when
/// their object is deleted.
struct AtScrape {
    metrics: Arc<Metrics>,
    cache: Arc<Cache>,
    leadership: Arc<Leadership>,
    per_workload: bool,
}

impl fmt::Debug for AtScrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AtScrape")
    }
}

impl Collector for AtScrape {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        let leads =
            (vec![("name", "heliostat-leader".to_owned())], self.leadership.is_held().into());
        gauge(&mut out, "leader_election_master_status", "1 on the leader", [leads])?;
        let watches = self
            .cache
            .watches()
            .into_iter()
            .map(|(resource, is_up)| (vec![("resource", resource)], is_up.into()));
        gauge(
            &mut out,
            "heliostat_watch_up",
            "0 while the watch fails, or lacks a CRD or a permission",
            watches,
        )?;
        process::encode(&mut out)?;
        // A standby caches the same workloads, and a sum over the replicas would count each twice.
        if !self.leadership.is_held() {
            return Ok(());
        }
        diagnoses::encode(&self.cache, &mut out)?;
        training::encode(&self.cache, &mut out)?;
        self.metrics.history.encode_usage(&mut out)?;
        if self.per_workload {
            ray::encode(&self.cache, &mut out)?;
        }
        Ok(())
    }
}

fn gauge(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels, f64)>,
) -> fmt::Result {
    let mut family = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series
        .into_iter()
        .try_for_each(|(labels, value)| family.encode_family(&labels)?.encode_gauge(&value))
}
