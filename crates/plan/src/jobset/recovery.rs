//! Tells disruptions from a JobSet's own failures, and gives up the pods on lost nodes.

use std::sync::Arc;

use model::disruption::{AFTERMATH_SECONDS, Cause, Disruption, LostPod, Outcome};
use model::jobset::keys::UNFENCED;
use model::kind::Kind;
use model::training::spec::RestartScope;
use model::view::Pod;
use serde_json::json;

use super::Planner;
use super::attempt::Member;
use super::collective::{comes_back_whole, is_collective, out_of_retries, scope, verdict_on_loss};
use super::failures::Failure;
use crate::Target;
use crate::nodes::{self, BLOCKED_GRACE_SECONDS};

impl<'a> Planner<'a> {
    fn current_lost_pods(&self) -> impl Iterator<Item = &'a LostPod> + use<'a> {
        let lost = &self.seen.lost;
        self.attempt.pods().filter_map(|pod| lost.get(pod))
    }

    pub(super) fn note_disruptions(&mut self) {
        let lost: Vec<LostPod> = self.current_lost_pods().cloned().collect();
        let pods = self.attempt.members().flat_map(Member::recent_pods);
        nodes::observe(&mut self.disruptions, pods, &lost, self.cx);
    }

    /// A failure that the Job controller has yet to report, or never will.
    pub(super) fn unreported_failure(&mut self, member: &'a Member<'a>) -> Option<Failure<'a>> {
        let job = &member.replica.of.template.spec;
        let given_up = member.pods.iter().filter(|_| member.job.is_running()).find_map(|pod| {
            let disruption = self.seen.lost.get(pod)?.disruption(self.cx.now)?;
            Some((verdict_on_loss(job, pod)?, Some(disruption)))
        });
        let stopped = || {
            let pod = member.false_success()?;
            let verdict = pod.disruption().and(verdict_on_loss(job, pod));
            Some((verdict.unwrap_or_else(out_of_retries), pod.disruption()))
        };
        let (verdict, disruption) = (given_up.or_else(stopped))
            .or_else(|| Some((out_of_retries(), Some(self.unseen_success(member)?))))?;
        let at = disruption.as_ref().map_or(self.cx.time(), |it| it.at);
        Some(Failure { member, verdict, at, is_final: true, disruption })
    }

    /// Under `heliostat.dev/restart-scope: Job`, restarts all Jobs for a disruption from which the
    /// Job controller would recover pod by pod.
    pub(super) fn restart_if_disrupted(&mut self) -> bool {
        let is_recent = |it: &Disruption| self.cx.now < it.at.plus_seconds(AFTERMATH_SECONDS);
        let disruption = |pod: &Pod| match self.seen.lost.get(pod) {
            Some(lost) => lost.disruption(self.cx.now),
            None => interruption(pod).filter(|it| pod.has_run() && is_recent(it)),
        };
        let running = self.attempt.members().filter(|member| member.job.is_running());
        let mut found = running.flat_map(|member| {
            let pods = member
                .recent_pods()
                .filter(|pod| comes_back_whole(self.set, member.replica.of, pod));
            pods.filter_map(|pod| disruption(pod))
        });
        let Some(disruption) = found.next().or_else(|| self.replaced_pod()) else { return false };
        drop(found);
        self.restart_whole(&disruption);
        true
    }

    /// A pod that a running Job has counted as failed, although none has failed by itself. The pod
    /// may have come and gone unseen.
    fn replaced_pod(&self) -> Option<Disruption> {
        let is_whole = scope(self.set) == Some(RestartScope::Job);
        let running = self.attempt.members().filter(|it| is_whole && it.job.is_running());
        let member =
            running.filter(|it| it.job.status.failed > 0 && it.is_checked()).find(|it| {
                let own = it.recent_pods().filter(|pod| pod.outcome() == Outcome::Failed);
                i64::from(it.job.status.failed) > own.count() as i64
            })?;
        let known = member.recent_pods().find_map(|pod| pod.disruption());
        Some(known.unwrap_or_else(|| self.vanished_pod_of(member)))
    }

    pub(super) fn restart_whole(&mut self, disruption: &Disruption) {
        self.restart(false, "Disrupted", &format!("restarting all jobs. Pod {disruption}"));
        self.hurry_blocked_peers(disruption);
    }

    /// The disruption that caused this failure, directly or by taking a peer away.
    pub(super) fn disruption_behind(&mut self, failure: &Failure) -> Option<Disruption> {
        if failure.disruption.is_some() || failure.verdict.reason == "DeadlineExceeded" {
            return failure.disruption.clone();
        }
        if let Some(LostPod { pod, .. }) = self.current_lost_pods().find(|it| !it.pod.is_dead()) {
            let lost = Disruption::of(pod, Cause::NodeLost, self.cx.time());
            self.disruptions.add(lost.clone(), pod.meta.creation_timestamp);
            return Some(lost);
        }
        let came_first = |it: &Disruption| it.at <= failure.at || !it.cause.is_announced();
        let is_recent =
            |it: &Disruption| failure.at.timestamp() < it.at.plus_seconds(AFTERMATH_SECONDS);
        let job = &failure.member.replica.of.template.spec;
        let fatal = failure.member.recent_pods().filter(|pod| verdict_on_loss(job, pod).is_some());
        let others = self.attempt.members().flat_map(Member::recent_pods);
        // A deleted pod is forgotten after a minute, and the record is not.
        let began_at = failure.member.job.meta.creation_timestamp;
        let recorded = self.disruptions.latest.clone().filter(|it| it.at > began_at);
        let recent = others.filter_map(|pod| interruption(pod)).chain(recorded).filter(is_recent);
        fatal.filter_map(|pod| pod.disruption()).chain(recent).find(came_first)
    }

    pub(super) fn hurry_blocked_peers(&mut self, disruption: &Disruption) {
        let sets_no_grace = |member: &&Member| {
            let pod = &member.replica.of.template.spec.template.spec;
            disruption.cause == Cause::NodeLost
                && !pod.rest.contains_key("terminationGracePeriodSeconds")
        };
        let blocked = self.attempt.members().filter(sets_no_grace).flat_map(|member| {
            let is_blocked = |pod: &&&Arc<Pod>| {
                !pod.phase.is_terminal() && is_collective(self.set, member.replica.of, pod)
            };
            member.pods.iter().filter(is_blocked).map(|pod| &pod.meta)
        });
        let blocked: Vec<_> = blocked.collect();
        self.plan.delete_pods_within(BLOCKED_GRACE_SECONDS, "Pod", blocked, "the JobSet restarts");
    }

    /// A Job with a pod failure policy replaces only a pod that has failed, and the kubelet of a
    /// lost node will never say so.
    pub(super) fn release_lost_pods(&mut self) {
        let now = self.cx.now;
        let given_up = self.current_lost_pods().filter(|it| it.is_due(now));
        for LostPod { pod, .. } in given_up.filter(|it| !it.pod.phase.is_terminal()) {
            let mut patch = vec![
                ("/status/phase".to_owned(), json!("Failed")),
                ("/status/reason".to_owned(), json!("NodeLost")),
            ];
            if pod.disruption_target.is_none() {
                let condition = json!({
                    "type": "DisruptionTarget",
                    "status": "True",
                    "reason": "NodeLost",
                    "lastTransitionTime": self.cx.time(),
                });
                patch.push(("/status/conditions/-".to_owned(), condition));
            }
            self.plan.patch(Target::new(Kind::POD, "Pod", &pod.meta).status(), patch);
        }
        let may_still_run = |lost: &LostPod| lost.may_outlive_release() && lost.is_due(now);
        let stragglers = self.attempt.stragglers.iter();
        if stragglers.filter_map(|pod| self.seen.lost.get(pod)).any(may_still_run) {
            self.plan.annotate(&self.set.meta, UNFENCED, &self.stored.restarts.to_string());
        }
        self.plan.release_lost_pods(self.seen.lost.iter(), self.cx);
    }
}

/// The pod's disruption, or the restart of its node, after which the kubelet has restarted it alone.
fn interruption(pod: &Pod) -> Option<Disruption> {
    let restart = || Some(Disruption::of(pod, Cause::NodeRestarted, pod.node_restarted_at()?));
    pod.disruption().or_else(restart)
}
