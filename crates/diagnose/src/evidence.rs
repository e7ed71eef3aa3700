//! What is known about one workload.

use jiff::Timestamp;
use model::kind::Key;
use model::meta::Meta;
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::dashboard::Dashboard;
use model::refusal::{Refusal, Unwatchable};
use model::time::Time;
use model::workload::Violation;

#[derive(Clone, Copy, Default)]
pub struct Evidence<'a> {
    pub now: Timestamp,
    pub violations: &'a [Violation],
    /// The cluster that the workload describes, if it is valid.
    pub ray: Option<RaySpec<'a>>,
    pub refusals: &'a [Refusal],
    pub unwatchable: Option<&'a Unwatchable>,
    /// An object that the workload names and that does not exist.
    pub missing: Option<&'a Key>,
    /// The cluster that a job runs on, by name.
    pub cluster: Option<(&'a str, &'a RayClusterStatus)>,
    /// Since when a dashboard has not answered, and the latest error.
    pub ray_outage: Option<(Time, &'a Dashboard, &'a str)>,
}

#[derive(Clone, Copy)]
pub struct RaySpec<'a> {
    /// Where the spec stands in its object.
    pub path: &'a str,
    pub spec: &'a RayClusterSpec,
    pub meta: &'a Meta,
}
