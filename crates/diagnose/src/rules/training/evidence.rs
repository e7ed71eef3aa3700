//! The evidence that is specific to training jobs.

use model::kind::Kind;
use model::meta::Meta;
use model::time::Time;
use model::training::history::Unfinished;
use model::view::Pod;
use model::workload::Stored;

#[derive(Clone, Copy, Default)]
pub struct Ranks<'a> {
    /// The pod that the others wait for. Its Service has the same name.
    pub peer: Option<&'a Pod>,
    /// The name of the init container in which the other pods wait.
    pub wait_container: &'a str,
    pub port: i32,
    pub progress: Progress<'a>,
}

/// The state of a training job that cannot be read from its pods.
#[derive(Clone, Copy, Default)]
pub enum Progress<'a> {
    #[default]
    Unremarkable,
    /// The job creates nothing until these children of a deleted job with the same name are gone.
    Leftovers(&'a [(Kind, Meta)]),
    /// Volcano has yet to admit this PodGroup.
    Queued(&'a Stored),
    /// The leading rank succeeded at this time, and the job is waiting for the other ranks.
    Finishing(Time),
    /// The job succeeded without these ranks.
    SucceededWithout(&'a Unfinished),
    /// The job failed with this message, and has no diagnosis of the cause.
    Failed(&'a str),
}
