//! Follows a workload from one reconcile to the next, and says what its `Run` should record.

mod describe;
mod exits;
mod logs;
mod open;
#[cfg(test)]
mod tests;
mod timeline;
mod tracker;

use std::sync::Arc;

pub use logs::LogRequest;
use model::diagnosis::Diagnosis;
use model::kind::{Key, Kind};
use model::object::{Object, View};
use model::run::{Attempt, RunResult, RunSpec};
use model::time::Time;
use model::view::Pod;
use model::workload::Stored;
pub use tracker::{Observation, Tracker};

use crate::Snapshot;

/// What a kind knows of its current attempt.
#[derive(Default)]
pub struct AttemptState {
    /// Changes when all pods are replaced. Empty until the attempt has an identity.
    pub id: String,
    pub work: Work,
    /// When the job ended, if it has.
    pub ended_at: Option<Time>,
}

/// From when an attempt counts as running.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Work {
    /// Once all its pods have started. A pod that then restarts or is replaced ends the attempt.
    #[default]
    WithAllPods,
    /// The kind knows the time. Pods may come and go without ending the attempt.
    Since(Option<Time>),
}

/// A workload with its descendants.
#[derive(Clone)]
pub struct Members {
    pub kind: Kind,
    pub root: Arc<Stored>,
    pub pods: Vec<Arc<Pod>>,
    /// The workloads and Jobs between the root and its pods.
    pub between: Vec<(Kind, Object)>,
    /// The cluster that the root runs on and does not own, with that cluster's head.
    pub selected: Vec<(Kind, Object)>,
}

impl Members {
    /// The root, and then the workloads that it has created.
    pub fn workloads(&self) -> impl Iterator<Item = Arc<Stored>> {
        let children = self.between.iter().filter_map(|(_, child)| Stored::of(child));
        [self.root.clone()].into_iter().chain(children)
    }

    pub fn snapshot(&self) -> Snapshot {
        let pods = self.pods.iter().map(|pod| (Kind::POD, Object::Pod(pod.clone())));
        let root = (self.kind, Object::Stored(self.root.clone()));
        pods.chain(self.between.iter().chain(&self.selected).cloned()).chain([root]).collect()
    }
}

/// Something to store. The updates of one run must be stored in order.
#[derive(Debug)]
pub struct Update {
    /// The Run's key.
    pub key: Key,
    pub spec: RunSpec,
    /// The id of the attempt that `logs` belong to.
    pub attempt_id: String,
    /// To be read now, before their pods are deleted.
    pub logs: Vec<LogRequest>,
    /// Absent if the attempt goes on.
    pub attempt: Option<Attempt>,
    /// Absent if the run goes on.
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug)]
pub struct Ending {
    pub result: RunResult,
    pub message: String,
    pub diagnosis: Option<Diagnosis>,
}
