//! The failure policy: whether a failed Job restarts the JobSet or fails it.

use model::diagnosis::Code;
use model::disruption::{Disruption, NODE_NOTICE_SECONDS};
use model::jobset::keys::UNFENCED;
use model::jobset::spec::{FailureAction, FailureRule, JobSetSpec, ReplicatedJob};
use model::jobset::status::RESTARTING;
use model::restarts::{RESTARTS, Restarts};
use model::time::Time;
use model::training::spec::RestartScope;
use model::training::status::is_cause;
use serde_json::json;

use super::attempt::{Member, outlives_restarts};
use super::collective::{replaces_lost_pods, scope};
use super::results::JobFault;
use super::{JOB, Planner};

/// Longer than the rules wait to learn whether a peer's node is lost.
const EVIDENCE_SECONDS: i64 = NODE_NOTICE_SECONDS + 10;

/// What a Job's `Failed` condition says, or will say.
#[derive(Clone)]
pub struct Verdict {
    pub reason: String,
    pub message: String,
}

pub struct Failure<'a> {
    pub member: &'a Member<'a>,
    pub verdict: Verdict,
    pub at: Time,
    /// False while the Job waits for its pods to stop. One that does not may be on a lost node.
    pub is_final: bool,
    /// Set if a disruption is known to be the cause.
    pub disruption: Option<Disruption>,
}

/// The part of the failure policy that applies.
pub struct Response {
    action: FailureAction,
    /// The reason of the condition `RestartingJobSet`.
    reason: String,
    /// Of the rule. The default comes last.
    position: usize,
}

impl Response {
    /// `None` without a failure policy.
    pub fn to(verdict: &Verdict, job: &ReplicatedJob, spec: &JobSetSpec) -> Option<Response> {
        let rules = &spec.failure_policy.as_ref()?.rules;
        let Some(position) = rules.iter().position(|rule| applies(rule, verdict, job)) else {
            return Some(Response::by_default());
        };
        let FailureRule { name, action, .. } = &rules[position];
        let reason = match &**name {
            "" => format!("FailurePolicy_failurePolicyRule{position}"),
            name => format!("FailurePolicy_{name}"),
        };
        Some(Response { action: *action, reason, position })
    }

    fn by_default() -> Response {
        let reason = "DefaultFailurePolicy".to_owned();
        Response { action: FailureAction::RestartJobSet, reason, position: usize::MAX }
    }

    /// Whether the JobSet restarts when `counted` restarts count towards its limit.
    pub fn restarts_after(&self, counted: i32, spec: &JobSetSpec) -> bool {
        match self.action {
            FailureAction::FailJobSet => false,
            FailureAction::RestartJobSetAndIgnoreMaxRestarts => true,
            FailureAction::RestartJobSet => {
                spec.failure_policy.as_ref().is_some_and(|policy| counted < policy.max_restarts)
            }
        }
    }
}

fn applies(rule: &FailureRule, Verdict { reason, message }: &Verdict, job: &ReplicatedJob) -> bool {
    let (reasons, patterns) = (&rule.on_job_failure_reasons, rule.patterns());
    rule.target_replicated_jobs.include(job)
        && (reasons.is_empty() || reasons.contains(reason))
        && (patterns.is_empty() || patterns.iter().flatten().any(|it| it.is_match(message)))
}

impl<'a> Planner<'a> {
    /// Returns whether the attempt is over, or will be once its failure is explained.
    pub(super) fn handle_failures(&mut self) -> bool {
        let (spec, attempt) = (&self.set.spec, self.attempt);
        let judged = attempt.members().filter_map(|member| {
            let failure = self.failure(member)?;
            Some((Response::to(&failure.verdict, member.replica.of, spec), failure))
        });
        let first =
            judged.min_by_key(|(response, it)| (response.as_ref().map(|it| it.position), it.at));
        let Some((response, failure)) = first else {
            return self.restart_if_disrupted() || self.restart_if_stalled();
        };
        let cause = match self.disruption_behind(&failure) {
            Some(disruption) => Some(JobFault::Disrupted(disruption)),
            None if failure.verdict.reason == "DeadlineExceeded" => Some(JobFault::Own),
            None => self.cause_of_failure(failure.member, failure.at),
        };
        match cause {
            Some(JobFault::Disrupted(disruption)) => {
                self.recover(response, failure.member, &disruption)
            }
            Some(JobFault::Own) => self.handle_own_failure(response, &failure),
            None => {}
        }
        true
    }

    fn recover(&mut self, response: Option<Response>, member: &Member, disruption: &Disruption) {
        let job = member.job;
        let restarts = response.as_ref().is_some_and(|it| it.restarts_after(0, &self.set.spec));
        let is_ruled = response.as_ref().is_some_and(|it| it.position != usize::MAX);
        if restarts || is_ruled || !replaces_lost_pods(&member.replica.of.template.spec) {
            let detail = format!("(first failed job: {}). Pod {disruption}", job.meta.name);
            return self.respond(response, &detail, Some(disruption));
        }
        // The Job allows retries, but cannot take back a failure or a false success.
        let is_whole = scope(self.set) == Some(RestartScope::Job);
        if is_whole {
            self.restart_whole(disruption);
        }
        if !is_whole || outlives_restarts(self.set, job) {
            self.plan.delete_with_pods(JOB, [&job.meta], format!("pod {disruption}"));
        }
    }

    fn handle_own_failure(&mut self, response: Option<Response>, failure: &Failure) {
        let job = failure.member.job;
        // The Job controller deletes a crashed pod that would restart, and the evidence with it.
        if self.plan.status.cause().is_none() && self.stored.cause().is_some() {
            self.plan.status.diagnosis = self.stored.diagnosis.clone();
        }
        let awaits_logs = self.seen.awaits_evidence
            && !self.plan.is_due(failure.at.plus_seconds(EVIDENCE_SECONDS), self.cx.now);
        if failure.is_final && !awaits_logs {
            let cause = self.plan.status.cause().and_then(|it| it.headline());
            let cause =
                cause.unwrap_or(format!("Job {}: {}", job.meta.name, failure.verdict.message));
            let detail =
                format!("(first failed job: {}). {}", job.meta.name, failure.verdict.message);
            self.respond(response, &detail, None);
            self.note_own_failure(&cause, failure.at);
        }
    }

    fn failure(&mut self, member: &'a Member<'a>) -> Option<Failure<'a>> {
        let Some(condition) = member.job.failure() else { return self.unreported_failure(member) };
        let (reason, message) = (condition.reason.to_string(), condition.message.clone());
        let at = condition.last_transition_time.unwrap_or(member.job.meta.creation_timestamp);
        Some(Failure {
            member,
            verdict: Verdict { reason, message },
            at,
            is_final: member.job.end().is_some(),
            disruption: None,
        })
    }

    fn restart_if_stalled(&mut self) -> bool {
        // The pods of the previous attempt stay silent until they are gone.
        let output = self.seen.output.as_ref().filter(|_| self.attempt.stragglers.is_empty());
        let stall = output.and_then(|output| output.stall());
        let Some(stall) = stall.filter(|it| it.has_timed_out && !self.seen.awaits_evidence) else {
            return false;
        };
        let diagnosis = self.cx.diagnosis.as_ref().filter(|it| it.code == Code::TRAINING_STALLED);
        let cause = diagnosis.and_then(|it| it.headline());
        let cause = cause.unwrap_or(format!("no pod has printed since {}", stall.since));
        let detail = format!("(it has passed its stall timeout: {cause})");
        self.respond(Some(Response::by_default()), &detail, None);
        self.note_own_failure(&cause, stall.since);
        true
    }

    /// The messages start as the upstream controller's do.
    fn respond(&mut self, response: Option<Response>, detail: &str, lost: Option<&Disruption>) {
        let counted = if lost.is_some() { 0 } else { self.stored.restarts_count_towards_max };
        let Some(response) = response else {
            let message = format!("jobset failed due to one or more job failures {detail}");
            return self.fail("FailedJobs", &message);
        };
        let action = format!("{:?}", response.action);
        let (reason, message) = (
            format!("{action}FailurePolicyAction"),
            format!("applying {action} failure policy action {detail}"),
        );
        if response.action == FailureAction::FailJobSet {
            self.fail(&reason, &message);
        } else if !response.restarts_after(counted, &self.set.spec) {
            let message = format!("jobset failed due to reaching max number of restarts {detail}");
            self.fail("ReachedMaxRestarts", &message);
        } else {
            let counts = response.action == FailureAction::RestartJobSet && lost.is_none();
            self.restart(counts, &response.reason, &message);
            self.plan.warn(&reason, message);
            lost.into_iter().for_each(|disruption| self.hurry_blocked_peers(disruption));
        }
    }

    pub(super) fn restart(&mut self, counts: bool, reason: &str, message: &str) {
        let status = &mut self.plan.status;
        status.restarts = status.restarts.saturating_add(1);
        status.restarts_count_towards_max += i32::from(counts);
        status.conditions.set(RESTARTING, true, reason, message, self.cx.time());
        // Once a rank has finished, the others may be writing their results alone.
        let is_rank = |it: &&Member| !self.set.spec.must_complete_first(it.replica.of);
        if self.attempt.members().filter(is_rank).any(Member::has_finished_pod) {
            let attempt = status.restarts.to_string();
            self.plan.annotate(&self.set.meta, UNFENCED, &attempt);
        }
        let jobs = self
            .seen
            .jobs
            .iter()
            .filter(|job| !outlives_restarts(self.set, job))
            .map(|job| &job.meta);
        self.plan.delete_with_pods(JOB, jobs, "the JobSet restarts");
    }

    /// Keeps the cause of a restart, and the node of the pod that failed first.
    fn note_own_failure(&mut self, cause: &str, failed_at: Time) {
        let earlier = Restarts::of(&self.set.meta);
        // The annotations are written first, and the status write after them may have failed.
        let is_noted = earlier.as_ref().is_some_and(|it| it.at >= failed_at);
        if is_noted || self.plan.status.end().is_some() {
            return;
        }
        let restarts = Restarts::after(earlier.as_ref(), cause, self.cx.time());
        self.plan.annotate(&self.set.meta, RESTARTS, &json!(restarts).to_string());
        let diagnosis = self.plan.status.diagnosis.as_ref().filter(|it| is_cause(it));
        let mut pods = self.attempt.members().flat_map(Member::recent_pods);
        if let Some(pod) = pods.find(|pod| diagnosis.is_some_and(|it| it.names_pod(&pod.meta.name)))
        {
            self.disruptions.add_failure(&pod.node, self.cx.time());
        }
    }
}
