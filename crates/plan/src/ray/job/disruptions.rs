//! Tells an attempt that lost pods to a disruption from one that failed by itself.

use model::disruption::{
    AFTERMATH_SECONDS, Cause, Disruption, Disruptions, NODE_NOTICE_SECONDS, Outcome,
};
use model::ray::job_status::JobStatus;
use model::ray::keys;
use model::view::is_spread;

use super::Planner;
use super::ending::Reason;
use super::head::is_fault_tolerant;

/// What Ray's message says of a job that failed because a node died.
const NODE_DEATH: [&str; 7] = [
    "NodeDiedError",
    "ActorDiedError",
    "ActorUnavailableError",
    "OwnerDiedError",
    "ObjectLostError",
    "WorkerGroupError",
    "supervisor actor died",
];

/// A `ray.get` on a node that went dark can block for many minutes after Ray has declared the node
/// dead. This covers Linux's default limit on TCP retransmissions, about 15 minutes.
const BLOCKED_SECONDS: i64 = 20 * 60;

impl Planner<'_> {
    /// The cluster's record, with what its pods show and the cluster has yet to store.
    fn cluster_disruptions(&self) -> Disruptions {
        let Some(cluster) = &self.seen.cluster else { return Disruptions::of(&self.job.meta) };
        let mut record = Disruptions::of(&cluster.meta);
        let pods = cluster.children.pods.iter().chain(&cluster.children.departed);
        crate::nodes::observe(&mut record, pods, &[], self.cx);
        record
    }

    /// The disruption that explains why this attempt is failing, if there is one.
    pub(super) fn disruption(&self) -> Option<Disruption> {
        let cluster = self.seen.cluster.as_ref()?;
        let children = &cluster.children;
        let own_head = self.submitted_to(cluster).map(|run| run.pod_uid);
        let mut pods = children.pods.iter().chain(&children.departed);
        // A sidecar's head can end before it is recorded.
        let head = pods.find(|pod| match own_head {
            Some(uid) => pod.meta.uid == uid,
            None => pod.ray().node_type == Some(keys::NodeType::Head),
        });
        if head.is_some_and(|head| head.outcome() == Outcome::Failed) {
            return None;
        }
        let status = &self.plan.status;
        let failed_at = status.ray_job_info.end_time.unwrap_or(self.cx.time());
        let seconds = if self.blames_node() { BLOCKED_SECONDS } else { AFTERMATH_SECONDS };
        let is_cause = |it: &Disruption| {
            Some(it.at) >= status.ray_job_info.start_time.or(status.start_time)
                && failed_at.timestamp() < it.at.plus_seconds(seconds)
        };
        let latest = self.cluster_disruptions().latest;
        // A job outlives its head only with fault tolerance, and a refused worker ran nothing.
        // The refusal of the next head may have replaced the record of a head that was given up.
        let is_given_up = head.is_some_and(|head| {
            head.meta.deletion_grace_period_seconds == Some(0) && !head.phase.is_terminal()
        });
        let latest = latest.filter(|it| match own_head == Some(&it.uid) {
            true => !is_fault_tolerant(cluster) || is_cause(it),
            false => (it.cause != Cause::Refused || is_given_up) && is_cause(it),
        });
        let restart = head.and_then(|head| {
            Some(Disruption::of(head, Cause::NodeRestarted, head.node_restarted_at()?))
        });
        // The kubelet may report a restart only after Ray has taken the job.
        let ends_attempt = |it: &Disruption| {
            is_cause(it)
                || !(is_fault_tolerant(cluster) || self.is_on_its_head() || own_head.is_none())
        };
        head.and_then(|head| head.disruption()).or(restart.filter(ends_attempt)).or(latest)
    }

    fn blames_node(&self) -> bool {
        NODE_DEATH.iter().any(|phrase| self.plan.status.message.contains(phrase))
    }

    /// Present if the attempt's head was removed while no operator watched.
    pub(super) fn vanished_head(&self) -> Option<Disruption> {
        let cluster = self.seen.cluster.as_ref().filter(|it| !it.meta.is_terminating())?;
        let own_head = self.submitted_to(cluster).map(|run| run.pod_uid);
        let pods = cluster.children.pods.iter().chain(&cluster.children.departed);
        let mut heads = pods.filter(|pod| pod.ray().node_type == Some(keys::NodeType::Head));
        if heads.any(|head| own_head.is_none_or(|uid| head.meta.uid == uid)) {
            return None;
        }
        let name = cluster.meta.annotation(keys::PREVIOUS_HEAD);
        let name = name.unwrap_or(&cluster.status.head.pod_name);
        Some(Disruption::vanished(name.to_owned(), self.cx.time()))
    }

    /// Whether to leave Ray's `FAILED` unhandled for now. Ray notices a dead node before Kubernetes
    /// does, and only Kubernetes can tell that the job was not at fault.
    pub(super) fn waits_for_node(&mut self) -> bool {
        let status = &self.plan.status;
        let Some(children) = self.seen.cluster.as_ref().map(|cluster| &cluster.children) else {
            return false;
        };
        let may_be_disrupted = status.job_status == JobStatus::Failed
            && self.job.spec.backoff_limit > 0
            && (!children.lost.is_empty() || (is_spread(&children.pods) && self.blames_node()));
        let due =
            status.ray_job_info.end_time.filter(|_| may_be_disrupted && !self.job.spec.suspend);
        due.is_some_and(|failed_at| {
            self.disruption().is_none()
                && !self.plan.is_due(failed_at.plus_seconds(NODE_NOTICE_SECONDS + 20), self.cx.now)
        })
    }

    /// Whether to leave a job that Ray has forgotten unhandled for now. The head's node has just
    /// returned, and the pod's status may yet show that the node restarted.
    pub(super) fn waits_for_head_status(&mut self) -> bool {
        let head = self.seen.cluster.as_ref().and_then(|cluster| cluster.children.head());
        let changed_at = head.and_then(|head| head.ready.as_ref()?.last_transition_time);
        let started_at = self.plan.status.ray_job_info.start_time;
        changed_at
            .filter(|at| started_at.is_some_and(|started| *at > started))
            .max(self.plan.status.job_status_check_failure_start_time)
            .is_some_and(|at| !self.plan.is_due(at.plus_seconds(NODE_NOTICE_SECONDS), self.cx.now))
    }

    /// Starts a new attempt without counting a failure, unless the job may run only once.
    pub(super) fn end_disrupted_attempt(&mut self, reason: Reason, disruption: &Disruption) {
        let mut record = self.cluster_disruptions();
        record.add(disruption.clone(), disruption.at);
        self.pass_on(&record);
        if self.job.spec.backoff_limit > 0 {
            let note = format!("The attempt was disrupted, and does not count: pod {disruption}");
            self.plan.warn("RetryingRayJob", note);
            return self.start_over();
        }
        let message = format!("Pod {disruption}. {}", self.plan.status.message);
        self.fail_for_good(reason, message);
    }

    /// Keeps the cluster's record on the job, from which the next attempt's cluster copies it.
    pub(super) fn keep_cluster_record(&mut self) {
        let mut record = self.cluster_disruptions();
        let head = self.seen.cluster.as_ref().and_then(|cluster| cluster.children.head());
        if let Some(head) = head.filter(|head| head.outcome() == Outcome::Failed) {
            record.add_failure(&head.node, self.cx.time());
        }
        self.pass_on(&record);
    }

    fn pass_on(&mut self, record: &Disruptions) {
        if self.job.spec.own_cluster().is_some() {
            self.plan.remember_disruptions(&self.job.meta, record, self.cx);
        }
    }

    /// Whether the head's node is silent. The job may be running there, so nothing is concluded
    /// until the node returns or the head is given up.
    pub(super) fn is_head_silent(&self) -> bool {
        let Some(children) = self.seen.cluster.as_ref().map(|cluster| &cluster.children) else {
            return false;
        };
        children.head().is_some_and(|head| children.lost.contains(head))
    }

    /// Whether the head of the deleted cluster may still be running the job.
    pub(super) fn may_old_head_run(&mut self) -> bool {
        let old = &self.seen.old_cluster;
        // A head that has no node in the cache may have started since.
        let head = old.head().filter(|head| !head.is_dead());
        head.is_some_and(|head| {
            match (old.lost.get(head), head.meta.deletion_timestamp) {
                (Some(lost), _) => !lost.is_due(self.cx.now),
                // A kubelet that reports has killed the pod by then.
                (None, Some(end)) => {
                    !self.plan.is_due(end.plus_seconds(NODE_NOTICE_SECONDS), self.cx.now)
                }
                (None, None) => true,
            }
        })
    }
}
