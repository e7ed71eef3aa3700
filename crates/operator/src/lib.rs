//! The operator process. Watches fill the cache and queue workloads. Start reading at
//! `reconcile/mod.rs`.

mod burst;
mod cache;
mod dispatch;
mod events;
mod evidence;
mod history;
mod leader;
mod log_once;
mod metrics;
mod pool;
mod queue;
mod reconcile;
mod server;
mod status_server;
mod upstream_operators;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, RayClient};
use jiff::Timestamp;
use model::kind::{Key, Kind};
use parking_lot::Mutex;
use plan::Settings;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::burst::Burst;
use crate::cache::Cache;
use crate::events::Events;
use crate::evidence::{Gate, Queries, RayCalls, Stalls};
use crate::history::History;
pub use crate::history::{Limits as HistoryLimits, Options as HistoryOptions};
use crate::leader::{Elector, Leadership};
use crate::metrics::Metrics;
use crate::pool::Pool;
use crate::queue::Queue;
use crate::reconcile::WorkloadState;
pub use crate::server::ListenError;
use crate::upstream_operators::UpstreamOperators;

/// How long a shutdown waits for each of: records, requests in flight, Events, and the release of the lease.
const SHUTDOWN_STEP: Duration = Duration::from_secs(3);

/// The wall clock. Intervals use tokio's clock instead. A simulation can drive both.
pub type Clock = fn() -> Timestamp;

pub struct Options {
    /// The workloads to serve.
    pub kinds: Vec<Kind>,
    /// The namespaces to watch. Empty means all.
    pub namespaces: Vec<String>,
    pub health_address: Option<SocketAddr>,
    pub metrics_address: Option<SocketAddr>,
    /// Where the server of `settings.training.status_server` listens.
    pub status_address: Option<SocketAddr>,
    /// Whether to export a series for each workload.
    pub workload_metrics: bool,
    /// The namespace of the leader election Lease. If `None`, this process always leads.
    pub lease_namespace: Option<String>,
    /// A new leader lists a watch's pods again if it has cached fewer than this.
    pub catch_up_from: usize,
    /// Whether to serve workloads even while an upstream operator does.
    pub ignore_upstream_operators: bool,
    pub use_kubernetes_proxy: bool,
    /// If `None`, no run is recorded.
    pub history: Option<HistoryOptions>,
    /// Detected if absent.
    pub cluster_domain: Option<String>,
    /// `ray.use_routes` takes effect only on OpenShift.
    pub settings: Settings,
    pub clock: Clock,
}

/// The state that all reconciles share.
struct Operator {
    api: Api,
    kinds: Vec<Kind>,
    settings: Settings,
    clock: Clock,
    cache: Arc<Cache>,
    queue: Arc<Queue>,
    leadership: Arc<Leadership>,
    upstream_operators: Arc<UpstreamOperators>,
    events: Events,
    queries: Arc<Queries>,
    ray_calls: Arc<RayCalls>,
    stalls: Arc<Stalls>,
    history: Option<Arc<History>>,
    metrics: Arc<Metrics>,
    writes: Pool,
    burst: Arc<Burst>,
    states: Mutex<HashMap<Key, Box<WorkloadState>>>,
}

/// Runs until `shutdown`. Once its ports are open, nothing in the cluster can make it fail.
pub async fn run(
    api: Api,
    options: Options,
    shutdown: CancellationToken,
) -> Result<(), ListenError> {
    let metrics = Arc::new(Metrics::default());
    let queue = Arc::new(Queue::new(metrics.clone()));
    let (cache, new_sources) = Cache::new(&options.kinds, &options.namespaces, queue.clone());
    let cache = Arc::new(cache);
    let leadership = Arc::new(Leadership::default());
    let mut registry =
        metrics.registry(cache.clone(), leadership.clone(), options.workload_metrics);
    let upstream_operators = UpstreamOperators::new(&mut registry, options.clock);
    server::start(&options, cache.clone(), registry).await?;
    let status_listener = server::listen(
        "TrainJobs' reports",
        options.status_address,
        "--status-server-bind-address",
    )
    .await?;

    let api = api.observed_by(metrics.api_observer());
    let identity = leader::identity();
    tokio::spawn(cache::run_reflectors(
        api.clone(),
        cache.clone(),
        new_sources,
        options.catch_up_from,
    ));
    tokio::spawn(cache::watch_nodes(
        api.clone(),
        cache.clone(),
        options.clock,
        options.namespaces.is_empty(),
    ));
    tokio::spawn(cache::log_outages(cache.clone()));
    let (events, publisher) = Events::start(api.clone(), identity.clone(), options.clock);
    let elector = Elector::new(api.clone(), &options, identity, leadership.clone());

    let relisted = cache.clone();
    let lead = async {
        let by_proxy = options.use_kubernetes_proxy || !api.is_in_cluster();
        let ray = if by_proxy {
            RayClient::via_api_proxy(api.clone())
        } else {
            RayClient::by_pod_address(api.clone())
        };
        let has_routes = shutdown.run_until_cancelled(is_openshift(&api)).await.unwrap_or_default();
        shutdown.run_until_cancelled(upstream_operators.watch(&api, &options, cache.clone())).await;
        let mut settings = with_cluster_domain(&api, &options).await;
        settings.ray.use_routes &= has_routes;
        if let Some((listener, server)) =
            status_listener.zip(settings.training.status_server.take())
        {
            let started =
                shutdown.run_until_cancelled(status_server::start(&api, listener, server));
            settings.training.status_server = started.await.flatten();
        }
        info!(
            version = env!("CARGO_PKG_VERSION"),
            domain = settings.cluster_domain,
            ray_by_proxy = by_proxy,
            "started"
        );
        let gate = Gate::new(metrics.clone());
        let queries = Queries::new(api.clone(), ray.clone(), queue.clone(), gate.clone());
        let training = &settings.training;
        let stalls = Arc::new(Stalls {
            api: api.clone(),
            gate: gate.clone(),
            queue: queue.clone(),
            clock: options.clock,
            stacks_image: training.takes_stacks.then(|| training.own_image.clone()),
        });
        let history = options.history.clone().map(|own| {
            let shared = history::Shared {
                api: api.clone(),
                ray: ray.clone(),
                cache: cache.clone(),
                gate: gate.clone(),
                leadership: leadership.clone(),
                metrics: metrics.clone(),
                clock: options.clock,
            };
            let history = History::start(shared, own, queue.clone(), options.namespaces.clone());
            metrics.history.source.get_or_init(|| Arc::downgrade(&history));
            history
        });
        let ray_calls = Arc::new(RayCalls {
            ray,
            gate,
            leadership: leadership.clone(),
            queue: queue.clone(),
            clock: options.clock,
        });
        let operator = Arc::new(Operator {
            api,
            kinds: options.kinds.clone(),
            settings,
            clock: options.clock,
            cache,
            burst: Burst::new(queue.clone()),
            queue,
            leadership: leadership.clone(),
            upstream_operators,
            events,
            queries,
            ray_calls,
            stalls,
            history,
            metrics,
            writes: Pool::new(pool::WRITES),
            states: Mutex::default(),
        });
        let reconciles =
            dispatch::dispatch(&operator, &operator.queue, &leadership, &operator.metrics);
        shutdown.run_until_cancelled(reconciles).await;
        operator
    };
    let (operator, _) =
        tokio::join!(lead, shutdown.run_until_cancelled(elector.run(|| relisted.relist_all())));

    if let Some(history) = &operator.history {
        let _ = tokio::time::timeout(SHUTDOWN_STEP, history.wait_until_idle()).await;
    }
    // Release the Lease only once our writes have finished, or one could land after the next leader
    // starts.
    leadership.resign();
    if tokio::time::timeout(SHUTDOWN_STEP, operator.writes.wait_until_idle()).await.is_ok() {
        let _ = tokio::time::timeout(SHUTDOWN_STEP, elector.release()).await;
    }
    publisher.finish(SHUTDOWN_STEP).await;
    info!("stopped");
    Ok(())
}

/// Whether the cluster serves Routes. Retries until the API server answers, because a wrong guess
/// would create an Ingress in place of a Route, or the reverse.
async fn is_openshift(api: &Api) -> bool {
    loop {
        match api.serves(Kind::ROUTE).await {
            Ok(is_served) => return is_served,
            // The API group is registered, but its aggregated API server is unavailable.
            Err(error) if error.code == 503 => return true,
            Err(error) => tokio::time::sleep(error.retry_after.max(Duration::from_secs(1))).await,
        }
    }
}

async fn with_cluster_domain(api: &Api, options: &Options) -> Settings {
    let mut settings = options.settings.clone();
    let domain = match &options.cluster_domain {
        Some(given) => Some(given.clone()),
        None => client::domain::detect(api).await,
    };
    match domain {
        Some(domain) => settings.cluster_domain = domain,
        None => {
            warn!(
                "cannot detect the cluster's domain; set CLUSTER_DOMAIN if it is not {}",
                settings.cluster_domain
            )
        }
    }
    settings
}
