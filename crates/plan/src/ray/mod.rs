//! Planners for the `ray.io` kinds.

pub mod cluster;
mod head_service;
pub mod job;
mod pod;
pub mod service;
#[cfg(test)]
mod testing;

/// Bash functions for users' images, which need have neither `wget` nor a quick Python.
mod scripts {
    pub const HTTP: &str = include_str!("scripts/http.sh");
    pub const WAIT_FOR_HEAD: &str = include_str!("scripts/wait_for_head.sh");
    pub const SUBMITTER: &str = include_str!("scripts/submitter.sh");
}
