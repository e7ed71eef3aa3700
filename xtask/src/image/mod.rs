//! Container images, made without Docker.

pub mod archive;
pub mod frameworks;
pub mod operator;
pub mod workload;
