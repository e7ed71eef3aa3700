//! The RayService planner.

#[derive(Clone, Debug)]
pub struct Settings {
    /// Whether a RayService that names no strategy upgrades onto a new cluster.
    pub zero_downtime: bool,
    /// The feature gate `RayServiceIncrementalUpgrade`.
    pub incremental_upgrade: bool,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings { zero_downtime: true, incremental_upgrade: true }
    }
}
