//! The rules that a schema cannot state, or that an older CRD may not.

mod cluster;
mod deletion;
mod features;
mod job;
mod reserved;
#[cfg(test)]
mod tests;

pub use cluster::check as cluster;
pub use job::check as job;
