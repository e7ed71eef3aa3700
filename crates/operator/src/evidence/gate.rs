//! Bounds the requests for evidence: how many run, how many wait, and for how long. Each namespace
//! has its own queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::metrics::Metrics;
use crate::pool::{Pool, Size};

pub const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// With the least time that a query holds its permit, this allows 40 queries a second, and 16 for
/// one namespace.
const QUERIES: Size = Size { in_all: 10, in_one_namespace: 4 };
/// A dead head holds its permit for 5 s. It takes hundreds of those to delay the polling of a
/// healthy one.
const RAY_CALLS: Size = Size { in_all: 768, in_one_namespace: 256 };

/// Each has its own permits, so dead heads do not delay evidence from the API server.
#[derive(Clone, Copy)]
pub enum Lane {
    ApiQueries,
    RayQueries,
    RayCalls,
}

pub struct Gate {
    pools: [Pool; 3],
    pub(super) metrics: Arc<Metrics>,
}

impl Gate {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Gate> {
        Arc::new(Gate { pools: [QUERIES, QUERIES, RAY_CALLS].map(Pool::new), metrics })
    }

    /// A permit, which lasts until it is dropped. `None` if the namespace's queue is too long, or
    /// the wait is.
    pub async fn enter(
        &self,
        lane: Lane,
        namespace: &str,
        longest_queue: usize,
    ) -> Option<impl Send + use<'_>> {
        let permit = match self.backlog(lane, namespace) < longest_queue {
            true => timeout(LONGEST_WAIT, self.pools[lane as usize].acquire(namespace)).await.ok(),
            false => None,
        };
        self.metrics.evidence_shed.inc_by(permit.is_none().into());
        permit
    }

    pub fn backlog(&self, lane: Lane, namespace: &str) -> usize {
        self.pools[lane as usize].backlog(namespace)
    }
}
