//! Invariants: a disruption is neither a success nor a failure of the program.

use super::history::History;
use super::{Checker, Invariant, wanted};
use crate::api::{CLUSTERS, Object, PODS, Server, text};
use crate::coverage::CoveragePoint;

impl Checker {
    pub(super) fn review_training_result(
        &mut self,
        before: &Object,
        job: &Object,
        server: &Server,
    ) {
        let history = History::of(job);
        let gains = |condition| job.holds(condition) && !before.holds(condition);
        let mut claimed = history.finished();
        if gains("Succeeded") {
            claimed.extend(wanted::leader(job));
        }
        let is_false = |rank: &&_| !self.ledger.has_finished(&job.uid, history.attempt(), **rank);
        if let Some((role, index)) = claimed.iter().find(is_false) {
            let what = format!("{job} takes {role} {index} for finished, which it is not");
            self.convict(Invariant::NoFalseSuccess, what);
        }

        let failures = self.ledger.failures_of(&job.uid);
        let is_disrupted = self.has_disrupted_pod(&job.uid, server);
        if history.restarts() > failures {
            let what =
                format!("{job} counts {} restarts for {failures} failures", history.restarts());
            self.convict(Invariant::NoRetrySpent, what);
        }
        if gains("Failed") && failures == 0 {
            if is_disrupted && wanted::runs_once(job) {
                self.coverage.reach(CoveragePoint::FailedRatherThanRerun);
            } else if is_disrupted && self.is_left_behind(job, &history, server) {
                self.coverage.reach(CoveragePoint::FailedAfterLeader);
            } else {
                let why = text(&job.condition("Failed")["message"]);
                self.convict(Invariant::NoRetrySpent, format!("no pod of {job} failed: {why}"));
            }
        }
        self.reach_if(gains("Succeeded") && is_disrupted, CoveragePoint::SucceededAfterDisruption);
    }

    /// Whether the leader has finished without some rank, which then has nobody to join.
    fn is_left_behind(&self, job: &Object, history: &History, server: &Server) -> bool {
        let pods =
            || server.states_since(0).filter(|it| it.resource == PODS && it.is_owned_by(&job.uid));
        let has_run = |pod: &Object| pods().any(|it| it.uid == pod.uid && it.holds("Ready"));
        let is_unstarted =
            |pod: &Object| wanted::attempt(pod) == history.attempt() && !has_run(pod);
        let finished = history.finished();
        wanted::leader(job).map_or(!finished.is_empty(), |leader| finished.contains(&leader))
            && (job.resource == "tfjobs" || pods().any(is_unstarted))
    }

    pub(super) fn review_ray_result(&mut self, before: &Object, job: &Object, server: &Server) {
        let (old, new) = (before.status(), job.status());
        let name = text(&new["rayClusterName"]);
        let has_result = self.with_result.contains(name);
        if new["jobStatus"] == "SUCCEEDED" && !has_result {
            self.convict(Invariant::NoFalseSuccess, format!("Ray never finished {job}"));
        }
        let is_counted = new["failed"].as_u64().unwrap_or(0) > old["failed"].as_u64().unwrap_or(0);
        let retries =
            new["jobDeploymentStatus"] == "Retrying" && old["jobDeploymentStatus"] != "Retrying";
        self.reach_if(retries && !is_counted, CoveragePoint::FreeRetry);
        if !is_counted || has_result {
            return;
        }
        let is_part = |it: &&Object| match &*it.resource {
            CLUSTERS => it.name == name,
            resource => resource == "jobs" && it.is_owned_by(&job.uid),
        };
        let mut parts = server.states_since(0).filter(is_part);
        if parts.clone().any(|part| self.ledger.failures_of(&part.uid) > 0) {
            return;
        }
        if wanted::runs_once(job) && parts.any(|part| self.has_disrupted_pod(&part.uid, server)) {
            return self.coverage.reach(CoveragePoint::FailedRatherThanRerun);
        }
        let why = text(&new["message"]);
        self.convict(Invariant::NoRetrySpent, format!("nothing of {job} failed: {why}"));
    }

    pub(super) fn has_disrupted_pod(&self, owner: &str, server: &Server) -> bool {
        let mut pods =
            server.states_since(0).filter(|it| it.resource == PODS && it.is_owned_by(owner));
        !self.ledger.disrupted.is_empty()
            && pods.any(|pod| self.ledger.disrupted.contains(&pod.uid))
    }
}
