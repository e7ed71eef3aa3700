//! What is known about a training job, beyond what is known of every workload.

use model::view::Pod;

/// How a training job's pods find each other.
#[derive(Clone, Copy, Default)]
pub struct Ranks<'a> {
    /// The pod that the others wait for. Its Service has the same name.
    pub peer: Option<&'a Pod>,
    /// The init container in which they wait.
    pub wait_container: &'a str,
    pub port: i32,
}
