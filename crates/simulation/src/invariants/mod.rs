//! The invariants. They read the API server's log as plain JSON, and share no code with the
//! planners.
//!
//! An operator's cache may be stale. So a write is valid if any state justifies it, from the last
//! version that its author must have seen up to the present.

mod causes;
mod convergence;
mod history;
mod job_sets;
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
pub use wanted::{REPLICATED_JOB, attempt, is_collective, role};

use crate::api::{CLUSTERS, Change, JOBS, Object, PODS, Server, Version};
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
    /// The operator that made the latest write.
    writer: ProcessId,
    /// The version at which each operator last listed all pods.
    pods_listed: BTreeMap<ProcessId, Version>,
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
        if let Author::Operator { process, .. } = author {
            self.writer = process;
        }
        // The operator answers for a rank that its Job creates.
        let job = after.controller.as_ref().filter(|_| after.controller != after.owner);
        match before {
            None => {
                let author = job.and_then(|it| self.births.get(it)).map_or(author, |it| it.author);
                self.births.insert(after.uid.clone(), Birth { author, version: after.version });
            }
            Some(before) => self.review_progress(before, after, server),
        }
        let is_deletion =
            after.is_terminating && before.as_ref().is_some_and(|before| !before.is_terminating);
        let Author::Operator { process, knows, hears_back } = author else {
            let is_collected =
                |uid: &String| server.list(JOBS).all(|it| it.uid != *uid || it.is_terminating);
            let is_taken = is_deletion && !job.is_some_and(is_collected);
            if is_taken || (!after.is_terminating && after.status()["phase"] == "Failed") {
                self.lost.insert(after.uid.clone());
            }
            let is_rank = !wanted::role(after).is_empty();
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
            && before.grace_seconds() != Some(0)
            && (after.grace_seconds() == Some(0) || after.has_ended())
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
            (JOBS, Some(job)) if is_deletion => {
                let ranks = server
                    .list(PODS)
                    .filter(|it| it.is_controlled_by(&job.uid) && it.owner == job.owner);
                ranks.for_each(|pod| self.review_deletion(pod, process, knows, server));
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

    /// Whether one operator process created both objects, and missed no event of the first.
    fn has_watched(&self, first: &str, second: &str, server: &Server) -> bool {
        let Some((first, second)) = self.births.get(first).zip(self.births.get(second)) else {
            return true;
        };
        match (first.author, second.author) {
            (
                Author::Operator { process, hears_back, .. },
                Author::Operator { process: next, .. },
            ) => {
                process == next && hears_back && !self.has_relisted(process, first.version, server)
            }
            _ => false,
        }
    }

    /// Whether the operator that writes now has restarted or relisted since the object was created.
    fn may_have_missed(&self, object: &Object, server: &Server) -> bool {
        self.births.get(&object.uid).is_some_and(|birth| {
            !matches!(birth.author, Author::Operator { process, .. } if process == self.writer)
                || self.has_relisted(self.writer, birth.version, server)
        })
    }

    fn has_relisted(&self, process: ProcessId, since: Version, server: &Server) -> bool {
        server.has_compacted(since) || self.pods_listed.get(&process).is_some_and(|it| *it >= since)
    }

    pub fn note_list_of_pods(&mut self, process: ProcessId, version: Version) {
        self.pods_listed.insert(process, version);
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
