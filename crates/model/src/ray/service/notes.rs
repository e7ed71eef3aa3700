//! The annotations in which the operator stores its state about a RayService's cluster.

/// Digests of the spec that the cluster was created from, without the fields that can be updated in
/// place.
pub const SHAPE: &str = "heliostat.dev/shape";
/// The last values that the user gave to the fields that the autoscaler or a queue also sets.
pub const APPLIED: &str = "heliostat.dev/applied";
/// The Serve config that Ray last accepted, as JSON.
pub const SENT: &str = "heliostat.dev/serve-config";
/// A digest of the config that Ray last rejected, followed by Ray's error.
pub const REJECTED: &str = "heliostat.dev/serve-rejected";
/// When the dashboard stopped answering. Empty while it answers.
pub const UNREACHABLE_SINCE: &str = "heliostat.dev/unreachable-since";
/// When traffic was moved off the cluster. Also set on the cluster's pods.
pub const RETIRED_AT: &str = "heliostat.dev/retired-at";
/// Present if the cluster's fault-tolerance storage is named after the cluster. A cluster without
/// the annotation must keep the storage name that it started with.
pub const OWN_STORAGE: &str = "heliostat.dev/own-storage";

pub const ALL: [&str; 7] =
    [SHAPE, APPLIED, SENT, REJECTED, UNREACHABLE_SINCE, RETIRED_AT, OWN_STORAGE];
