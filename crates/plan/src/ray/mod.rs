//! Planners for the `ray.io` kinds.

pub mod cluster;
pub mod cron_job;
mod gang;
mod gates;
mod head_service;
pub mod job;
mod pod;
pub mod service;
mod settings;
#[cfg(test)]
mod testing;

pub use gates::{Gate, Gates};
pub use pod::PodDefaults;
pub use settings::Settings;

/// Bash functions that run in users' images, where `wget` may be missing and Python slow to start.
mod scripts {
    pub const DRAIN: &str = include_str!("scripts/drain.sh");
    pub const HTTP: &str = include_str!("scripts/http.sh");
    pub const KEEP_RUNNING: &str = include_str!("scripts/keep_running.sh");
    pub const WAIT_FOR_HEAD: &str = include_str!("scripts/wait_for_head.sh");
    pub const SUBMITTER: &str = include_str!("scripts/submitter.sh");
}
