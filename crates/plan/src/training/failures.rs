//! Decides what a rank's failure leads to: nothing, a new pod, a new attempt, or a failed job.

use model::diagnosis::{Code, Diagnosis};
use model::disruption::{KILL_SECONDS, NODE_NOTICE_SECONDS, Outcome, Suspicion};
use model::kind::Kind;
use model::restarts::Restarts;
use model::time::Time;
use model::training::spec::{RestartPolicy, RestartScope};
use model::training::status::{Stage, is_cause};
use model::training::{Framework, Rank};
use model::view::{Pod, is_spread};

use super::Planner;
use super::replica_index::Member;

/// Exit codes from this value up mean that a signal killed the program.
const FIRST_SIGNAL: i32 = 128;
const EVIDENCE_SECONDS: i64 = 20;

pub struct PodFailure<'a> {
    pub rank: Rank<'a>,
    member: Member<'a>,
}

impl<'a> PodFailure<'a> {
    fn pod(&self) -> &'a Pod {
        self.member.pod
    }

    fn is_deletion(&self) -> bool {
        self.member.outcome == Outcome::Deleted
    }

    pub fn time(&self) -> Option<Time> {
        self.member.end()?.finished_at
    }

    /// Whether the program exited by itself, without a signal or a deletion.
    fn is_exit(&self) -> bool {
        !self.is_deletion() && self.member.end().is_some_and(|end| end.exit_code < FIRST_SIGNAL)
    }

    fn digest(&self) -> String {
        self.member.digest()
    }
}

impl<'a, F: Framework> Planner<'a, F> {
    /// The failures that the job cannot ignore, with the likeliest root cause first.
    pub(super) fn failures(&self) -> Vec<PodFailure<'a>> {
        let ranks = self.layout.roles.iter().flat_map(|role| role.ranks());
        let members = ranks.filter_map(|it| self.replica_index.last_seen(it));
        let mut failures: Vec<_> =
            members.map(|member| PodFailure { rank: member.rank, member }).collect();
        failures.retain(|failure| self.is_real(failure) && !self.is_tolerated(failure));
        failures.sort_by_key(|failure| (!failure.is_deletion(), failure.time(), failure.is_exit()));
        failures
    }

    fn is_real(&self, failure: &PodFailure) -> bool {
        // Unless the whole job restarts, the launcher decides whether it can do without a worker.
        let is_left_to_launcher = self.recovery.scope == RestartScope::Pod
            && self.spec.launch().is_some()
            && !self.layout.is_launcher(failure.rank.role);
        // The operator deletes a stale pod itself, to apply an edit.
        let is_edited = self.edit.is_stale(failure.pod());
        // The operator gave the pod up, and its node has returned before the watch said so.
        let is_given_up =
            self.disruptions.latest.as_ref().is_some_and(|it| it.uid == failure.pod().meta.uid);
        failure.member.has_failed()
            && !self.is_excused(&failure.member)
            && self.false_start.is_none_or(|it| it.meta.uid != failure.pod().meta.uid)
            && !(failure.is_deletion() && (is_left_to_launcher || is_edited || is_given_up))
    }

    /// No failure is tolerated once no pod of the leader can still succeed.
    fn is_tolerated(&self, failure: &PodFailure) -> bool {
        let is_retried = |rank: Rank| rank.role.restart_policy == RestartPolicy::OnFailure;
        let may_yet_succeed = |rank| {
            !self.replica_index.has_succeeded(rank)
                && self.replica_index.at(rank).is_none_or(|it| {
                    it.pod.meta.is_terminating() || !it.has_failed() || is_retried(it.rank)
                })
        };
        self.spec.can_lose(failure.rank.role)
            && failure.rank.role.restart_policy == RestartPolicy::Never
            && self.layout.leader().is_some_and(|leader| leader.ranks().any(may_yet_succeed))
    }

    /// The failure that fails the job, if there is one.
    pub(super) fn fatal<'d>(&self, failures: &'d [PodFailure<'a>]) -> Option<&'d PodFailure<'a>> {
        let is_whole = self.recovery.scope == RestartScope::Job;
        // The peers of a killed rank then exit with errors, so only the first failure counts.
        failures.iter().take(if is_whole { 1 } else { usize::MAX }).find(|failure| {
            match failure.rank.role.restart_policy {
                RestartPolicy::Never => !(is_whole && self.policy.backoff_limit.is_some()),
                RestartPolicy::ExitCode => failure.is_exit(),
                _ => false,
            }
        })
    }

    pub(super) fn handle(&mut self, failures: &[PodFailure<'a>]) {
        let is_new = |failure: &&PodFailure| !self.history.counted.contains(&failure.digest());
        let new = failures.iter().filter(is_new).count();
        if new > 0 && (self.waits_for_logs(failures) || self.waits_for_peers_node(failures)) {
            return;
        }
        let cause = self.cause(failures);
        if new > 0 {
            self.note_failed_node(failures, &cause);
        }
        if self.fatal(failures).is_some() {
            return self.record().enter(Stage::Failed, &format!("has failed. {cause}"));
        }
        let restarts = if self.recovery.scope == RestartScope::Job { 1 } else { new as u32 };
        if restarts > 0 && !self.spend_retries(restarts, &cause) {
            return;
        }
        if self.recovery.scope == RestartScope::Job {
            self.record().enter(Stage::Restarting, &format!("restarts all its pods. {cause}"));
            self.restart_all("the whole job restarts");
        } else {
            self.record().enter(Stage::Restarting, &format!("replaces a pod. {cause}"));
            self.history.counted = failures.iter().map(PodFailure::digest).collect();
            failures.iter().for_each(|failure| self.history.placed.remove(failure.rank));
            self.plan.delete(
                Kind::POD,
                "Pod",
                failures.iter().map(|failure| &failure.pod().meta),
                "it failed",
            );
            // A pod on a lost node can stay terminating for long, and must not block the other
            // ranks.
            if restarts == 0 && !self.apply_edit() && self.is_admitted() {
                self.create_missing();
            }
        }
    }

    /// Counts the failure against the node of the rank that `cause` names.
    fn note_failed_node(&mut self, failures: &[PodFailure], cause: &str) {
        let is_first = |it: &&PodFailure| text::has_name(cause, &it.pod().meta.name);
        // A rank that timed out had only waited for another.
        let is_to_blame = |it: &&PodFailure| {
            !it.is_deletion() && self.diagnosis_with(&Code::COLLECTIVE_FAILED).is_none()
        };
        if let Some(first) = failures.iter().find(is_first).filter(is_to_blame) {
            self.disruptions.add_failure(&first.pod().node, self.cx.time());
        }
    }

    /// Makes a node suspect as soon as a rank's log shows that its hardware has failed.
    pub(super) fn note_hardware_fault(&mut self) {
        let Some(diagnosis) = self.diagnosis_with(&Code::HARDWARE_FAULT) else { return };
        let mut pods = self.replica_index.members.values().filter(|it| it.last_failure().is_some());
        if let Some(member) = pods.find(|it| diagnosis.names_pod(&it.pod.meta.name)) {
            let why = Suspicion::Hardware("a device or driver fault to a rank".to_owned());
            self.disruptions.suspect(&member.pod.node, why, self.cx.time());
        }
    }

    pub(super) fn diagnosis_with(&self, code: &Code) -> Option<&'a Diagnosis> {
        self.cx.diagnosis.as_ref().filter(|diagnosis| diagnosis.code == *code)
    }

    pub(super) fn begin_attempt(&mut self) {
        self.next_attempt();
        self.plan.status.replica_statuses.values_mut().for_each(|role| role.succeeded = 0);
    }

    pub(super) fn restart_all(&mut self, why: &str) {
        self.begin_attempt();
        self.plan.delete(Kind::POD, "Pod", self.seen.pods.iter().map(|pod| &pod.meta), why);
    }

    /// Deletes the pods of earlier attempts. The new attempt creates no pod until they are gone.
    pub(super) fn clear_outdated(&mut self) {
        if self.plan.status.is(Stage::Running) {
            self.record().enter(Stage::Restarting, "restarts all its pods.");
        }
        let outdated = self.replica_index.outdated.iter().map(|pod| &pod.meta);
        // Without access to nodes, only a deletion that is overdue shows some pods to be lost.
        if let Some(end) = outdated.clone().filter_map(|pod| pod.deletion_timestamp).max() {
            self.plan.is_due(end.plus_seconds(KILL_SECONDS), self.cx.now);
        }
        self.plan.delete(Kind::POD, "Pod", outdated, "it belongs to an earlier attempt");
    }

    pub(super) fn fail_if_crash_looping(&mut self) -> bool {
        let by_kubelet = self.kubelet_restarts();
        let is_reached = |&limit: &i32| {
            by_kubelet > 0 && by_kubelet + i64::from(self.history.restarts) >= limit.into()
        };
        let Some(limit) = self.policy.backoff_limit.filter(is_reached) else { return false };
        let Some(worst) =
            self.replica_index.members.values().max_by_key(|member| member.restarts(&self.history))
        else {
            return false;
        };
        if self.should_wait_for_evidence(worst.last_failure().and_then(|(_, end)| end.finished_at))
        {
            return false;
        }
        let plainly = || format!("Pod {}: {}.", worst.pod.meta.name, worst.cause_of_failure());
        let cause = self
            .blame(self.replica_index.members.values().map(|member| member.pod))
            .unwrap_or_else(plainly);
        self.record()
            .enter(Stage::Failed, &format!("has reached its backoffLimit of {limit}. {cause}"));
        true
    }

    fn kubelet_restarts(&self) -> i64 {
        let members = self.replica_index.members.values();
        members.filter(|member| !self.is_excused(member)).map(|it| it.restarts(&self.history)).sum()
    }

    /// Counts these restarts, or fails the job if it has too few retries left. Returns whether the
    /// job goes on.
    pub(super) fn spend_retries(&mut self, count: u32, cause: &str) -> bool {
        let total = i64::from(self.history.restarts) + i64::from(count) + self.kubelet_restarts();
        if let Some(limit) = self.policy.backoff_limit.filter(|&limit| total > limit.into()) {
            let message = format!("has reached its backoffLimit of {limit}. {cause}");
            self.record().enter(Stage::Failed, &message);
            return false;
        }
        self.history.restarts = self.history.restarts.saturating_add(count);
        self.history.recent_restarts =
            Some(Restarts::after(self.history.recent_restarts.as_ref(), cause, self.cx.time()));
        self.history.revision.clone_from(&self.edit.started);
        self.record().forget(Stage::Restarting);
        true
    }

    /// Never waits after a deletion: the cause is known, and the log is about to disappear.
    fn waits_for_logs(&mut self, failures: &[PodFailure]) -> bool {
        !failures.iter().any(PodFailure::is_deletion)
            && self.should_wait_for_evidence(failures.iter().filter_map(PodFailure::time).min())
    }

    /// A rank that crashed and was then evicted leaves no log to tell whether it had only lost a
    /// peer. So wait until Kubernetes can tell whether a peer's node is lost.
    fn waits_for_peers_node(&mut self, failures: &[PodFailure]) -> bool {
        let has_peer_elsewhere = |failure: &PodFailure| {
            let mut peers = self.replica_index.members.values();
            peers.any(|peer| peer.is_active() && peer.pod.node != failure.pod().node)
        };
        let may_be_victim = |failure: &&PodFailure| {
            let pod = failure.pod();
            pod.meta.is_terminating()
                && pod.disruption_target.is_some()
                && self.recovery.is_needed_pod(pod)
                && has_peer_elsewhere(failure)
        };
        let crashed_at = failures.iter().filter(may_be_victim).filter_map(PodFailure::time).min();
        crashed_at
            .is_some_and(|at| !self.plan.is_due(at.plus_seconds(NODE_NOTICE_SECONDS), self.cx.now))
    }

    pub(super) fn should_wait_for_evidence(&mut self, failure: Option<Time>) -> bool {
        // Ranks that only lost a peer wait until Kubernetes can tell whether its node is lost.
        let seconds =
            EVIDENCE_SECONDS + if is_spread(&self.seen.pods) { NODE_NOTICE_SECONDS } else { 0 };
        self.seen.awaits_evidence
            && failure
                .is_some_and(|time| !self.plan.is_due(time.plus_seconds(seconds), self.cx.now))
    }

    /// Prefers the diagnosis if it names a failed pod, since the rules have read the logs.
    fn cause(&self, failures: &[PodFailure]) -> String {
        let Some(first) = failures.first() else { return String::new() };
        let name = &first.pod().meta.name;
        if first.is_deletion() {
            return format!("Pod {name} was deleted.");
        }
        let member = first.member;
        self.blame(failures.iter().map(PodFailure::pod)).unwrap_or_else(|| match member.end() {
            Some(end) if member.pod.message.is_empty() => {
                format!(
                    "Pod {name} failed first, with exit code {} ({}).",
                    end.exit_code, end.reason
                )
            }
            _ => format!("Pod {name} failed first: {}", member.pod.termination_cause()),
        })
    }

    /// The diagnosis, if it names one of these pods. With a launcher any diagnosis counts, since a
    /// fault in any pod fails the launcher.
    pub(super) fn blame(&self, mut pods: impl Iterator<Item = &'a Pod>) -> Option<String> {
        let headline =
            self.cx.diagnosis.as_ref().filter(|diagnosis| is_cause(diagnosis))?.headline()?;
        (self.spec.launch().is_some() || pods.any(|pod| text::has_name(&headline, &pod.meta.name)))
            .then_some(headline)
    }
}
