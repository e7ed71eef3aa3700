//! What is known about a training job, beyond what is known of every workload.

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
    /// The init container in which they wait.
    pub wait_container: &'a str,
    pub port: i32,
    pub progress: Progress<'a>,
}

/// Where a training job stands, as far as its pods do not show it.
#[derive(Clone, Copy, Default)]
pub enum Progress<'a> {
    #[default]
    Unremarkable,
    /// It creates nothing until these children of a deleted job with its name are gone.
    Leftovers(&'a [(Kind, Meta)]),
    /// Volcano has yet to admit this PodGroup.
    Queued(&'a Stored),
    /// The leader met its goal then, and the job waits for other ranks.
    Finishing(Time),
    /// It has succeeded without these ranks.
    SucceededWithout(&'a Unfinished),
    /// It has failed with this message, and has no diagnosis of the cause.
    Failed(&'a str),
}
