//! The annotations in which the operator keeps what it knows of a RayService's cluster.

/// Digests of the spec that the cluster was made from, without what can change in place.
pub const SHAPE: &str = "heliostat.dev/shape";
/// The user's last values of the fields that others set too.
pub const APPLIED: &str = "heliostat.dev/applied";
/// The Serve config that Ray last took, as JSON.
pub const SENT: &str = "heliostat.dev/serve-config";
/// A digest of the config that Ray last refused, and Ray's words.
pub const REJECTED: &str = "heliostat.dev/serve-rejected";
/// Since when the dashboard has not answered. Empty while it does.
pub const UNREACHABLE_SINCE: &str = "heliostat.dev/unreachable-since";
/// When the cluster was last sent a request. Its pods have it too.
pub const RETIRED_AT: &str = "heliostat.dev/retired-at";
/// That its fault-tolerance storage is named after it. A cluster without this must keep the name
/// that it started with.
pub const OWN_STORAGE: &str = "heliostat.dev/own-storage";

pub const ALL: [&str; 7] =
    [SHAPE, APPLIED, SENT, REJECTED, UNREACHABLE_SINCE, RETIRED_AT, OWN_STORAGE];
