//! The evidence that is specific to training jobs.

use model::kind::Kind;
use model::meta::Meta;
use model::stall::{Output, Watch};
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
    pub output: Watched<'a>,
    /// Whether every rank needs all the others.
    pub is_collective: bool,
}

/// What is known of a training job's output.
#[derive(Clone, Copy, Default)]
pub enum Watched<'a> {
    /// The job is not training.
    #[default]
    No,
    /// The operator has yet to read the logs, or this is not the operator.
    Pending,
    Concluded(&'a Output),
}

impl<'a> Watched<'a> {
    pub fn of(watch: Option<&Watch>, output: Option<&'a Output>) -> Watched<'a> {
        watch.map_or(Watched::No, |_| output.map_or(Watched::Pending, Watched::Concluded))
    }

    pub(crate) fn output(self) -> Option<&'a Output> {
        if let Watched::Concluded(output) = self { Some(output) } else { None }
    }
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
