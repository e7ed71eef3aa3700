//! Bounds the requests for evidence: how many run, how many wait, and for how long. Each namespace
//! has its own queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::metrics::Metrics;
use crate::pool::{Pool, Size};

pub const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// A query holds its permit for at least 250 ms, so this allows 40 queries a second in total, and
/// 16 in one namespace.
const QUERIES: Size = Size { in_all: 10, in_one_namespace: 4 };
/// A call to a dead head holds its permit for 5 s. These limits are high enough that only hundreds
/// of dead heads can delay the polling of a healthy one.
const RAY_CALLS: Size = Size { in_all: 768, in_one_namespace: 256 };

/// Each lane has its own permits, so dead heads do not delay queries to the API server.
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

    /// Waits for a permit, which is released on drop. Returns `None` if the namespace's backlog has
    /// reached `longest_queue`, or after [`LONGEST_WAIT`].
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
