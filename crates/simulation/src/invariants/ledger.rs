//! What really happened to each pod, whatever the API server says.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Checker, wanted};
use crate::api::Object;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum End {
    /// The program did all its work.
    Finished,
    Failed,
    /// By a signal, or with its node.
    Stopped,
}

/// One start of a pod's containers.
pub(super) struct Run {
    pub pod: Arc<Object>,
    pub end: Option<End>,
}

#[derive(Default)]
pub(super) struct Ledger {
    pub runs: Vec<Run>,
    /// The UIDs of the pods that Kubernetes took away, refused, or lost touch with.
    pub disrupted: BTreeSet<String>,
    /// The owner's UID, for each crash and each plain deletion of a pod.
    failures: Vec<String>,
    /// The namespace and node of each failure and each refusal.
    pub grievances: BTreeSet<(String, String)>,
}

impl Ledger {
    pub fn failures_of(&self, owner: &str) -> usize {
        self.failures.iter().filter(|it| *it == owner).count()
    }

    /// The runs of one attempt of a training job.
    pub fn runs_of<'a>(&'a self, job: &'a str, attempt: u64) -> impl Iterator<Item = &'a Run> {
        let runs = self.runs.iter().filter(move |run| run.pod.is_owned_by(job));
        runs.filter(move |run| wanted::attempt(&run.pod) == attempt)
    }

    pub fn has_finished(&self, job: &str, attempt: u64, rank: (&str, u64)) -> bool {
        self.runs_of(job, attempt)
            .any(|run| wanted::rank(&run.pod) == rank && run.end == Some(End::Finished))
    }
}

impl Checker {
    /// Whether the pod has been disrupted, and its program still runs.
    pub fn is_being_disrupted(&self, pod: &Object) -> bool {
        self.ledger.disrupted.contains(&pod.uid)
            && self.ledger.runs.iter().any(|run| run.pod.uid == pod.uid && run.end.is_none())
    }

    pub fn note_end(&mut self, pod: &Object, end: End) {
        let runs = self.ledger.runs.iter_mut().filter(|run| run.pod.uid == pod.uid);
        runs.for_each(|run| run.end = run.end.or(Some(end)));
    }

    pub fn note_disruption(&mut self, pod: &Object) {
        self.ledger.disrupted.insert(pod.uid.clone());
    }

    pub fn note_refusal(&mut self, pod: &Object) {
        self.note_disruption(pod);
        self.ledger.grievances.insert((pod.namespace.clone(), pod.node().to_owned()));
    }

    /// Notes a fault for which the pod's workload may spend a retry.
    pub fn note_failure(&mut self, pod: &Object) {
        self.ledger.failures.extend(pod.owner.clone());
        self.ledger.grievances.insert((pod.namespace.clone(), pod.node().to_owned()));
    }
}
