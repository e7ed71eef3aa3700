//! The `ray.io` kinds.

mod cluster;
mod cron_job;
mod driver_log;
mod job;
mod service;

pub use cluster::Cluster;
pub use cron_job::CronJob;
pub use job::Job;
use model::kind::Kind;
pub use service::Service;

use crate::Selector;

/// Heads and workers, by the label that KubeRay also sets.
const PODS: Selector = Selector { kind: Kind::POD, labels: "ray.io/node-type in (head,worker)" };
