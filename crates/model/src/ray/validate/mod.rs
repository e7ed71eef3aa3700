//! Validation rules that a schema cannot express, or that an older CRD may lack.

mod cluster;
mod deletion;
mod features;
mod job;
mod reserved;
#[cfg(test)]
mod tests;

pub use cluster::check as cluster;
pub use job::check as job;
