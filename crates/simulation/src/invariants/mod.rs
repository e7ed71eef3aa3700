//! The invariants. They read the API server's log as plain JSON, and share no code with the
//! planners.
//!
//! An operator's cache may be stale. So a write is valid if any state justifies it, from the last
//! version that its author must have seen up to the present.

mod causes;
mod convergence;
mod history;
mod jobs;
mod ledger;
mod pods;
mod recovery;
mod reruns;
mod results;
mod tenants;
mod wanted;
mod writers;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub use jobs::{Sender, Submission};
pub use ledger::End;
pub use wanted::is_collective;

use crate::api::{CLUSTERS, Change, Object, PODS, Server, Version};
use crate::coverage::{Coverage, CoveragePoint};
use crate::process::ProcessId;
use crate::world::Author;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Invariant {
    OneHead,
    NoSurplus,
    NoNeedlessDeletion,
    NothingForeign,
    OneSubmission,
    EndsAreFinal,
    NoFalseSuccess,
    NoRetrySpent,
    AtMostOnce,
    FinishedStaysFinished,
    ComesBackWhole,
    OneWriter,
    NoSteering,
    NodesUntouched,
    Recovers,
    Converges,
    FallsSilent,
    NoPanic,
}

#[derive(Debug, PartialEq)]
pub struct Violation {
    pub invariant: Invariant,
    pub what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is violated: {}", self.invariant, self.what)
    }
}

/// Checks the invariants. Objects are keyed by UID.
#[derive(Default)]
pub struct Checker {
    pub violation: Option<Violation>,
    pub coverage: Coverage,
    births: BTreeMap<String, Birth>,
    /// The process that deleted each object, if it received the reply.
    deleted_by: BTreeMap<String, ProcessId>,
    /// The pods that failed, or that someone else deleted, before any operator deleted them.
    lost: BTreeSet<String>,
    /// The pods that an operator removed before their kubelet had confirmed their end.
    released: BTreeSet<String>,
    /// Whether the operator may not read Nodes, and so cannot recognise an outage.
    pub is_blind_to_nodes: bool,
    ledger: ledger::Ledger,
    attempts: Vec<jobs::Attempt>,
    /// The names of the clusters in which a job was seen to end.
    with_result: BTreeSet<String>,
}

struct Birth {
    author: Author,
    version: Version,
}

impl Checker {
    /// Checks one change. For an operator's change, `server` is the state right after it.
    pub fn review(&mut self, change: &Change, author: Author, server: &Server) {
        let Change { before, after, .. } = change;
        match before {
            None => drop(
                self.births.insert(after.uid.clone(), Birth { author, version: after.version }),
            ),
            Some(before) => self.review_progress(before, after, server),
        }
        let is_deletion =
            after.is_terminating && before.as_ref().is_some_and(|before| !before.is_terminating);
        let Author::Operator { process, knows, hears_back } = author else {
            if is_deletion || (!after.is_terminating && after.status()["phase"] == "Failed") {
                self.lost.insert(after.uid.clone());
            }
            let is_rank = !after.label(wanted::ROLE).is_empty();
            let has_finished = is_rank && after.status()["phase"] == "Succeeded";
            self.reach_if(is_deletion && has_finished, CoveragePoint::FinishedPodRemoved);
            return;
        };
        let maker = self.maker_of(after);
        if maker == Some(Author::Stranger) || (maker == Some(Author::User) && is_deletion) {
            return self.convict(
                Invariant::NothingForeign,
                format!("{author} wrote to {after}, which is not its own"),
            );
        }
        if let Some(before) = before.as_ref().filter(|it| it.resource == PODS)
            && (before.grace_seconds() != Some(0) && after.grace_seconds() == Some(0))
        {
            self.review_release(before, knows, server);
        }
        match (&*after.resource, before) {
            (PODS, None) => {
                self.review_new_pod(after, process, knows, server);
                self.review_affinity(after, server);
            }
            (PODS | CLUSTERS, Some(before)) if is_deletion => {
                self.review_deletion(before, process, knows, server)
            }
            _ => {}
        }
        if is_deletion && hears_back {
            self.deleted_by.insert(after.uid.clone(), process);
        }
    }

    fn maker_of(&self, object: &Object) -> Option<Author> {
        self.births.get(&object.uid).map(|birth| birth.author)
    }

    /// The version that the operator had seen when it created the object.
    fn creator_knew(&self, object: &Object) -> Version {
        match self.maker_of(object) {
            Some(Author::Operator { knows, .. }) => knows,
            _ => 0,
        }
    }

    pub fn note_panic(&mut self, process: ProcessId) {
        self.convict(Invariant::NoPanic, format!("operator {process} panicked"));
    }

    fn convict(&mut self, invariant: Invariant, what: String) {
        self.violation.get_or_insert(Violation { invariant, what });
    }

    fn reach_if(&mut self, is_reached: bool, mark: CoveragePoint) {
        if is_reached {
            self.coverage.reach(mark);
        }
    }
}

/// Every state of the owner of `child` since a version.
fn owner_states<'a>(child: &Object, since: Version, server: &'a Server) -> Vec<&'a Object> {
    let states: Vec<_> =
        server.states_since(since).filter(|it| child.is_owned_by(&it.uid)).collect();
    // If the owner was deleted before `since`, use its last state.
    let last = || server.states_since(0).filter(|it| child.is_owned_by(&it.uid)).last();
    if states.is_empty() { last().into_iter().collect() } else { states }
}
