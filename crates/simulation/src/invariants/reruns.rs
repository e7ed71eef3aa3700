//! Invariants: when a rank may run again.

use std::sync::Arc;

use super::history::History;
use super::ledger::{End, Run};
use super::wanted;
use super::{Checker, Invariant, owner_states};
use crate::api::{Object, Server, Version};
use crate::coverage::CoveragePoint;

impl Checker {
    /// Checks a pod whose containers have just started.
    pub fn review_start(&mut self, pod: &Arc<Object>, server: &Server) {
        if !wanted::role(pod).is_empty() {
            self.review_copies_of_rank(pod, server);
            self.review_rerun(pod, server);
        } else if !pod.label(wanted::REPLICATED_JOB).is_empty() {
            self.review_copies_of_rank(pod, server);
            self.review_rerun_in_job_set(pod, server);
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
        let is_survivor = |run: &Run| {
            let born = self.births.get(&run.pod.uid).map_or(0, |it| it.version);
            !self.ledger.disrupted.contains(&run.pod.uid)
                && server.states_since(born).any(|it| it.uid == earlier.uid && !it.is_gone)
        };
        let is_alone = is_same_attempt
            && self.ledger.runs_of(&job.uid, attempt).any(is_survivor)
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
        let may_be_unseen = !self.has_watched(&earlier.uid, &pod.uid, server);
        if is_same_attempt && may_be_unseen && self.is_unrecorded(&earlier, server) {
            return self.coverage.reach(CoveragePoint::UnrecordedRun);
        }
        if wanted::runs_once(job) {
            self.convict(Invariant::AtMostOnce, format!("{pod} runs again"));
        } else {
            self.convict(Invariant::ComesBackWhole, format!("{pod} runs again without its peers"));
        }
    }

    /// Whether the operator may not know that this pod ran. Without a finalizer, a pod can come and
    /// go before any operator records it.
    pub(super) fn is_unrecorded(&self, pod: &Object, server: &Server) -> bool {
        let own = || server.states_since(0).filter(|it| it.uid == pod.uid);
        let is_next = |it: &&Object| {
            it.resource == pod.resource
                && wanted::host(it) == wanted::host(pod)
                && it.owner == pod.owner
                && it.uid != pod.uid
        };
        let born = self.births.get(&pod.uid).map_or(0, |birth| birth.version);
        let next =
            server.states_since(0).filter(is_next).map(|it| it.version).find(|it| *it > born);
        let lifetime = born..next.unwrap_or(Version::MAX);
        let states = owner_states(pod, 0, server);
        let mut records =
            states.iter().filter(|job| lifetime.contains(&job.version)).map(|job| History::of(job));
        let is_record = |it: History| {
            it.attempt() == wanted::attempt(pod) && it.placed().contains(&wanted::rank(pod))
        };
        own().any(|it| it.is_gone) && !records.any(is_record)
    }
}
