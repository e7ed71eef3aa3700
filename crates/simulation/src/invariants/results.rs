//! Invariants: a disruption is neither a success nor a failure of the program.

use super::history::History;
use super::ledger::Run;
use super::{Checker, End, Invariant, wanted};
use crate::api::{CLUSTERS, NODES, Object, PODS, Server, text};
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
        let is_blamed = history.restarts() > failures || (gains("Failed") && failures == 0);
        if is_blamed && !wanted::runs_once(job) {
            let victims = self.unexplained_victims(job, server);
            let is_excused = history.restarts() <= failures + victims
                && (!gains("Failed") || wanted::may_fail_after(job, failures + victims));
            if victims > 0 && is_excused {
                return self.coverage.reach(CoveragePoint::BlamedVictim);
            }
        }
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

    /// How many ranks crashed in an attempt of which a disrupted pod was never recorded, or were
    /// evicted with the log that shows them to be victims.
    fn unexplained_victims(&self, job: &Object, server: &Server) -> usize {
        let is_unexplained = |victim: &&Run| {
            let mut own = server.states_since(0).filter(|it| it.uid == victim.pod.uid);
            let has_no_log = own.any(|it| it.is_gone && it.holds("DisruptionTarget"));
            self.ledger.runs_of(&job.uid, wanted::attempt(&victim.pod)).any(|peer| {
                self.ledger.disrupted.contains(&peer.pod.uid)
                    && (has_no_log || self.is_unrecorded(&peer.pod, server))
            })
        };
        let runs = self.ledger.runs.iter().filter(|run| run.pod.is_owned_by(&job.uid));
        runs.filter(|run| run.end == Some(End::Failed)).filter(is_unexplained).count()
    }

    /// Whether the leader has finished without some rank, which then has nobody to join.
    fn is_left_behind(&self, job: &Object, history: &History, server: &Server) -> bool {
        let pods =
            || server.states_since(0).filter(|it| it.resource == PODS && it.is_owned_by(&job.uid));
        let has_run = |pod: &Object| pods().any(|it| it.uid == pod.uid && it.holds("Ready"));
        let is_unstarted =
            |pod: &Object| wanted::attempt(pod) == history.attempt() && !has_run(pod);
        let finished = history.finished();
        let is_unseen = |pod: &Object| {
            pod.is_gone
                && wanted::attempt(pod) == history.attempt()
                && !finished.contains(&wanted::rank(pod))
                && self.may_have_missed(pod, server)
        };
        wanted::leader(job).map_or(!finished.is_empty(), |leader| finished.contains(&leader))
            && (job.resource == "tfjobs" || pods().any(|it| is_unseen(it) || is_unstarted(it)))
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
        // A pod can be scheduled to a node that is already off.
        let has_lost_node = |pod: &Object| {
            let is_its_end =
                |it: &&Object| it.resource == NODES && it.name == pod.node() && it.is_gone;
            server.states_since(0).find(is_its_end).is_some_and(|node| {
                let mut own = server.states_since(0).filter(|it| it.uid == pod.uid);
                !own.any(|it| it.version < node.version && (it.is_gone || it.has_ended()))
            })
        };
        pods.any(|pod| self.ledger.disrupted.contains(&pod.uid) || has_lost_node(pod))
    }
}
