//! Invariants: when a rank may run again.

use std::sync::Arc;

use super::history::History;
use super::ledger::{End, Run};
use super::wanted::{self, ROLE};
use super::{Checker, Invariant, owner_states};
use crate::api::{Object, Server};
use crate::coverage::CoveragePoint;

impl Checker {
    /// Checks a pod whose containers have just started.
    pub fn review_start(&mut self, pod: &Arc<Object>, server: &Server) {
        if !pod.label(ROLE).is_empty() {
            self.review_copies_of_rank(pod, server);
            self.review_rerun(pod, server);
        }
        self.ledger.runs.push(Run { pod: pod.clone(), end: None });
    }

    fn review_rerun(&mut self, pod: &Object, server: &Server) {
        let is_earlier = |run: &&Run| {
            run.pod.owner == pod.owner
                && run.pod.uid != pod.uid
                && wanted::rank(&run.pod) == wanted::rank(pod)
        };
        let Some(run) = self.ledger.runs.iter().rfind(is_earlier) else { return };
        let (earlier, end) = (run.pod.clone(), run.end);
        let states = owner_states(pod, 0, server);
        // An MPI worker runs nothing of its own.
        let Some(job) =
            states.last().filter(|job| job.resource != "mpijobs" || wanted::is_launcher(pod))
        else {
            return;
        };
        let attempt = wanted::attempt(&earlier);
        let is_same_attempt = attempt == wanted::attempt(pod);
        let histories =
            || states.iter().map(|job| History::of(job)).filter(|it| it.attempt() == attempt);
        if is_same_attempt && histories().any(|it| it.finished().contains(&wanted::rank(pod))) {
            return self.convict(Invariant::FinishedStaysFinished, format!("{pod} runs again"));
        }
        let recent = owner_states(pod, self.creator_knew(&earlier), server);
        let is_edited = recent.iter().any(|it| wanted::role_specs(it) != wanted::role_specs(job));
        if is_edited || recent.iter().any(|it| wanted::is_suspended(it)) {
            return;
        }
        let is_disrupted =
            self.ledger.disrupted.contains(&earlier.uid) && end == Some(End::Stopped);
        let is_alone = is_same_attempt
            && is_disrupted
            && wanted::is_collective(job)
            && self.ledger.failures_of(&job.uid) == 0;
        if !wanted::runs_once(job) && !is_alone {
            let mark = if is_same_attempt {
                CoveragePoint::RankReplaced
            } else {
                CoveragePoint::CameBackWhole
            };
            return self.reach_if(is_disrupted, mark);
        }
        // Without a finalizer, a pod can come and go before any operator records it.
        let born = |pod: &Object| self.births.get(&pod.uid).map_or(0, |birth| birth.version);
        let between = born(&earlier)..born(pod);
        let mut records =
            states.iter().filter(|job| between.contains(&job.version)).map(|job| History::of(job));
        let is_record =
            |it: History| it.attempt() == attempt && it.placed().contains(&wanted::rank(pod));
        if is_same_attempt && !records.any(is_record) {
            return self.coverage.reach(CoveragePoint::UnrecordedRun);
        }
        if wanted::runs_once(job) {
            self.convict(Invariant::AtMostOnce, format!("{pod} runs again"));
        } else {
            self.convict(Invariant::ComesBackWhole, format!("{pod} runs again without its peers"));
        }
    }
}
