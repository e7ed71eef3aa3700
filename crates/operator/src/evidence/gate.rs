//! Bounds the requests for evidence: how many run, how many wait, and for how long. Each namespace
//! has its own queue.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;

use crate::metrics::Metrics;
use crate::pool::{Pool, Size};

pub const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// The minimum time that a query holds its permit. This acts as a rate limit.
pub const LEAST_HOLD: Duration = Duration::from_millis(250);
/// With [`LEAST_HOLD`], this allows 40 queries a second in total, and 16 in one namespace.
const QUERIES: Size = Size { in_all: 10, in_one_namespace: 4 };
/// A call to a dead head holds its permit for 5 s. These limits are high enough that only hundreds
/// of dead heads can delay the polling of a healthy one.
const RAY_CALLS: Size = Size { in_all: 768, in_one_namespace: 256 };
/// A sweep's read holds its permit for a quarter of [`LEAST_HOLD`], so this allows 80 a second.
const STALL_SWEEPS: Size = Size { in_all: 5, in_one_namespace: 2 };
/// The jobs whose stacks are taken at once.
const STACKS: Size = Size { in_all: 3, in_one_namespace: 1 };

/// The ends of logs that are saved. A pod's deletion waits for these.
const LOG_ENDS: Size = Size { in_all: 36, in_one_namespace: 16 };
/// An upload buffers up to 10 MiB.
const UPLOADS: Size = Size { in_all: 7, in_one_namespace: 3 };
/// This keeps up with the jobs that end. A backlog would take memory, and slow the next jobs' start.
const RECORDS: Size = Size { in_all: 16, in_one_namespace: 1 };

/// Each lane has its own permits, so dead heads do not delay queries to the API server.
#[derive(Clone, Copy)]
pub enum Lane {
    ApiQueries,
    RayQueries,
    RayCalls,
    StallPolls,
    StallSweeps,
    Stacks,
    LogEnds,
    Uploads,
    /// The logs of an attempt's other pods, which must not delay those that matter.
    OtherUploads,
    Records,
}

pub struct Gate {
    pools: [Pool; 10],
    pub(super) metrics: Arc<Metrics>,
}

impl Gate {
    pub fn new(metrics: Arc<Metrics>) -> Arc<Gate> {
        let sizes = [
            QUERIES,
            QUERIES,
            RAY_CALLS,
            QUERIES,
            STALL_SWEEPS,
            STACKS,
            LOG_ENDS,
            UPLOADS,
            UPLOADS,
            RECORDS,
        ];
        Arc::new(Gate { pools: sizes.map(Pool::new), metrics })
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

    /// Waits for a permit without a limit. Each workload may wait only once, so the wait grows with
    /// the number of workloads and the rate does not.
    pub async fn wait(&self, lane: Lane, namespace: &str) -> impl Send + use<'_> {
        self.pools[lane as usize].acquire(namespace).await
    }

    pub fn backlog(&self, lane: Lane, namespace: &str) -> usize {
        self.pools[lane as usize].backlog(namespace)
    }
}
