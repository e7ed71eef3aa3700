//! RayService: Ray Serve applications, and the clusters that they run on.

pub mod notes;
pub mod ports;
pub mod serve;
mod spec;
pub mod status;
#[cfg(test)]
mod tests;
mod validate;

pub use spec::{ClusterUpgradeOptions, RayService, RayServiceSpec, Strategy, UpgradeStrategy};
pub use status::RayServiceStatus;

pub const FINALIZER: &str = "ray.io/rayservice-finalizer";
/// How long a new RayService may take to serve.
pub const INITIALIZING_TIMEOUT: &str = "ray.io/initializing-timeout";
/// The path of the cluster's spec in a RayService.
pub const CLUSTER_PATH: &str = "spec.rayClusterConfig";
