//! Invariants for the results and the restarts of JobSets and TrainJobs.

use super::ledger::{End, Run};
use super::wanted::{self, REPLICATED_JOB};
use super::{Checker, Invariant, owner_states};
use crate::api::{JOB_SETS, Object, Server, items, text};
use crate::coverage::CoveragePoint;
use crate::user::STAGE;

pub(super) fn restarts(set: &Object) -> u64 {
    set.status()["restarts"].as_u64().unwrap_or(0)
}

/// The host names of all the JobSet's pods.
pub(super) fn hosts(set: &Object) -> impl Iterator<Item = String> {
    items(&set.spec()["replicatedJobs"]).iter().flat_map(move |it| {
        let (name, jobs) = (text(&it["name"]), it["replicas"].as_u64().unwrap_or(1));
        let pods = it["template"]["spec"]["completions"].as_u64().unwrap_or(1);
        (0..jobs * pods).map(move |n| format!("{}-{name}-{}-{}", set.name, n / pods, n % pods))
    })
}

impl Checker {
    pub(super) fn review_job_set(&mut self, before: &Object, set: &Object, server: &Server) {
        let gains = |condition| set.holds(condition) && !before.holds(condition);
        self.reach_if(restarts(set) > restarts(before), CoveragePoint::JobSetRestarted);
        self.reach_if(gains("Completed"), CoveragePoint::JobSetCompleted);
        self.reach_if(gains("Failed"), CoveragePoint::JobSetFailed);
        if gains("Completed")
            && let Some(host) = hosts(set).find(|host| !self.has_finished(set, host))
        {
            let what = format!("{set} takes {host} for finished, which it is not");
            self.convict(Invariant::NoFalseSuccess, what);
        }
        let failures = self.ledger.failures_of(&set.uid) as u64;
        let counted = set.status()["restartsCountTowardsMax"].as_u64().unwrap_or(0);
        if counted > failures {
            let what = format!("{set} counts {counted} restarts for {failures} failures");
            self.convict(Invariant::NoRetrySpent, what);
        }
        if gains("Failed") && failures == 0 {
            if wanted::runs_once(set) && self.has_disrupted_pod(&set.uid, server) {
                self.coverage.reach(CoveragePoint::FailedRatherThanRerun);
            } else {
                let why = text(&set.condition("Failed")["message"]);
                self.convict(Invariant::NoRetrySpent, format!("no pod of {set} failed: {why}"));
            }
        }
    }

    /// A stage may have completed in an earlier attempt, and so may an independent pod.
    fn has_finished(&self, set: &Object, host: &str) -> bool {
        let mut runs = self.ledger.runs.iter().filter(|run| run.pod.is_owned_by(&set.uid));
        runs.any(|Run { pod, end }| {
            let is_current = wanted::attempt(pod) == restarts(set)
                || pod.label(REPLICATED_JOB) == STAGE
                || !wanted::is_collective(set);
            wanted::host(pod) == host && *end == Some(End::Finished) && is_current
        })
    }

    pub(super) fn review_train_job(&mut self, before: &Object, job: &Object, server: &Server) {
        let Some(end) = wanted::end(job).filter(|_| wanted::end(before).is_none()) else { return };
        let mut sets = server.states_since(0).filter(|it| it.resource == JOB_SETS);
        if !sets.any(|set| set.is_owned_by(&job.uid) && wanted::end(set) == Some(end)) {
            let invariant =
                if end == "Failed" { Invariant::NoRetrySpent } else { Invariant::NoFalseSuccess };
            self.convict(invariant, format!("{job} has {end}, and its JobSet has not"));
        }
    }

    pub(super) fn review_rerun_in_job_set(&mut self, pod: &Object, server: &Server) {
        let states = owner_states(pod, 0, server);
        let is_earlier = |Run { pod: it, .. }: &Run| {
            it.owner == pod.owner && it.uid != pod.uid && wanted::host(it) == wanted::host(pod)
        };
        if states.iter().all(|set| wanted::runs_once(set) && !wanted::is_suspended(set))
            && self.ledger.runs.iter().any(is_earlier)
        {
            self.convict(Invariant::AtMostOnce, format!("{pod} runs again"));
        }
    }

    /// A rank of a collective that was disrupted in the JobSet's latest attempt, after the last
    /// suspension. Its Job has replaced it alone.
    pub(super) fn lone_returner<'a>(
        &'a self,
        set: &'a Object,
        server: &Server,
    ) -> Option<&'a Object> {
        let suspended =
            server.states_since(0).filter(|it| it.uid == set.uid && wanted::is_suspended(it));
        let since = suspended.last().map_or(0, |it| it.version);
        let mut runs = self.ledger.runs_of(&set.uid, restarts(set));
        let run = runs.find(|Run { pod, end }| {
            self.ledger.disrupted.contains(&pod.uid)
                && *end == Some(End::Stopped)
                && pod.label(REPLICATED_JOB) != STAGE
                && self.births.get(&pod.uid).is_some_and(|it| it.version > since)
        })?;
        let is_checked = wanted::is_collective(set) && self.ledger.failures_of(&set.uid) == 0;
        (is_checked && hosts(set).count() > 1).then_some(&*run.pod)
    }
}
