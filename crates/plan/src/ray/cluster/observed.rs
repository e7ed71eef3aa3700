//! The objects that a cluster controls. Objects that only have the cluster's labels are ignored.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use model::disruption::{LostPod, LostPods};
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::ray::cluster::{RayCluster, RayClusterSpec};
use model::ray::dashboard::{Answer, Call, Dashboard, Reply};
use model::ray::keys::{self, NodeType};
use model::ray::node::DASHBOARD_PORT;
use model::ray::{auth, names};
use model::time::after;
use model::view::{BatchJob, Ingress, Pod, Service};
use model::workload::Stored;

use super::ClusterPlan;
use super::activity::{self, Activity};
use crate::gang::OPT_IN;
use crate::gang::Scheduler;
use crate::ray::gang;
use crate::{Child, Settings};

const SHORTEST_POLL: SignedDuration = SignedDuration::from_secs(2);
const LONGEST_POLL: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub pods: Vec<Arc<Pod>>,
    /// The last state of pods that were deleted in the last minute.
    pub departed: Vec<Arc<Pod>>,
    pub lost: LostPods,
    pub services: Vec<Arc<Service>>,
    pub ingresses: Vec<Arc<Ingress>>,
    /// Children of the kinds in [`kinds_read`], and the objects in [`found_by_name`].
    pub others: Vec<(Kind, Arc<Stored>)>,
    pub redis_cleanup: Option<Arc<BatchJob>>,
    pub answers: Vec<Answer>,
    /// Whether the diagnosis rules are still waiting for a query, such as a failed pod's log.
    pub awaits_evidence: bool,
}

pub(super) struct Polled {
    pub activity: Activity,
    pub at: Timestamp,
    /// Whether the reply is recent enough to justify deleting pods.
    pub is_fresh: bool,
}

/// The kinds to read, each with whether the spec needs it. A kind that is not needed is read only
/// to delete children of an earlier spec.
pub fn kinds_read(cluster: &RayCluster, settings: &Settings) -> Vec<(Kind, bool)> {
    let (spec, meta) = (&cluster.spec, &cluster.meta);
    let mut needed = Vec::new();
    if spec.enable_in_tree_autoscaling {
        needed.extend([Kind::ROLE, Kind::ROLE_BINDING]);
    }
    if spec.uses_tls() {
        needed.extend([Kind::ISSUER, Kind::CERTIFICATE]);
    }
    let scheduler =
        settings.ray.scheduler.as_ref().filter(|it| gang::job_in_charge(it, meta).is_none());
    needed.extend(
        scheduler
            .filter(|it| **it == Scheduler::Volcano || meta.label(OPT_IN).is_some())
            .and_then(Scheduler::group_kind),
    );
    let routes =
        settings.ray.use_routes.then_some((Kind::ROUTE, spec.head_group_spec.enable_ingress));
    let needed = needed.into_iter().map(|kind| (kind, true));
    // Secrets are never listed, so reading those that the operator created cannot fail.
    needed
        .chain([(Kind::NETWORK_POLICY, spec.network_policy.is_some()), (Kind::SECRET, false)])
        .chain(routes)
        .collect()
}

/// Children that may have no owner reference: a user's ServiceAccount, and a retained PVC.
pub fn found_by_name(cluster: &RayCluster) -> impl Iterator<Item = Key> {
    let account = || {
        Key::new(
            Kind::SERVICE_ACCOUNT,
            &cluster.meta.namespace,
            &names::namesake(&cluster.meta.name),
        )
    };
    cluster
        .spec
        .enable_in_tree_autoscaling
        .then(account)
        .into_iter()
        .chain(super::storage::claim_key(cluster))
}

impl Observed {
    pub(super) fn nodes(&self, r#type: NodeType) -> impl Iterator<Item = &Pod> {
        self.pods.iter().map(Arc::as_ref).filter(move |pod| pod.ray().node_type == Some(r#type))
    }

    /// The oldest head pod, in case another operator created a second.
    pub fn head(&self) -> Option<&Pod> {
        self.nodes(NodeType::Head).min_by_key(|pod| {
            (pod.meta.is_terminating(), pod.meta.creation_timestamp, &pod.meta.name)
        })
    }

    /// Sets the lost pods. Ray gives up a worker that its head cannot reach, so such a worker
    /// cannot advance unless the head is lost with it.
    pub fn with_lost(self, mut lost: LostPods) -> Observed {
        // Without access to nodes, a head that was not yet ready does not show as lost itself.
        let is_with_head =
            |lost: &LostPod| self.nodes(NodeType::Head).any(|it| it.node == lost.pod.node);
        if !lost.iter().any(is_with_head) {
            lost.iter_mut().for_each(LostPod::fence);
        }
        Observed { lost, ..self }
    }

    pub(super) fn ready_head(&self) -> Option<&Pod> {
        self.head().filter(|head| head.is_ready() && !head.meta.is_terminating())
    }

    /// Found by label, so that renaming the Service in the spec does not create a second one.
    pub fn head_service(&self) -> Option<&Service> {
        let is_heads = |service: &&Service| {
            service.meta.label(keys::NODE_TYPE) == Some(NodeType::Head.as_str())
        };
        self.services.iter().map(Arc::as_ref).find(is_heads)
    }

    pub fn dashboard(&self, cluster: &Meta, spec: Option<&RayClusterSpec>) -> Option<Dashboard> {
        let head = self.head().filter(|head| !head.ip.is_empty() && !head.is_dead())?;
        Some(Dashboard {
            namespace: head.meta.namespace.to_string(),
            pod: head.meta.name.clone(),
            ip: head.ip.clone(),
            port: spec.map_or(DASHBOARD_PORT.default, |spec| spec.head().dashboard_port()),
            token_secret: auth::token_secret(head, &cluster.name, spec),
        })
    }

    /// The error of the latest call to the running head, if that call got no answer.
    pub fn ray_error(&self) -> Option<&str> {
        let head =
            self.head().filter(|head| super::runs_ray(head) && !head.meta.is_terminating())?;
        match &self
            .answers
            .iter()
            .rfind(|answer| answer.call.dashboard.pod == head.meta.name)?
            .reply
        {
            Reply::Unreachable(error) => Some(error),
            _ => None,
        }
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Stored> {
        self.others.iter().filter(move |(of, _)| *of == kind).map(|(_, object)| &**object)
    }

    pub(super) fn named(&self, kind: Kind, name: &str) -> Option<&Stored> {
        self.all(kind).find(|object| object.meta.name == name)
    }

    /// Creates the child if it is missing, and never updates it. Returns whether the child exists.
    pub(super) fn ensure(&self, child: Child, plan: &mut ClusterPlan) -> bool {
        let exists = self.named(child.kind, &child.name).is_some();
        if !exists {
            plan.create(child);
        }
        exists
    }

    /// Returns whether the child exists.
    pub(super) fn create_or_update(&self, child: Child, plan: &mut ClusterPlan) -> bool {
        let live = self.named(child.kind, &child.name).map(|live| &live.meta);
        plan.create_or_update(child, live);
        live.is_some()
    }

    /// Ray's latest reported activity. Polls ten times per `period`, within the poll limits.
    pub(super) fn poll_activity(
        &self,
        cluster: &RayCluster,
        period: SignedDuration,
        now: Timestamp,
        plan: &mut ClusterPlan,
    ) -> Option<Polled> {
        let interval = (period / 10).clamp(SHORTEST_POLL, LONGEST_POLL);
        let call = self.activity_question(cluster)?;
        let answer = call.answer_in(&self.answers);
        let is_fresh = answer.is_some_and(|answer| after(answer.at, SHORTEST_POLL) > now);
        if answer.is_none_or(|answer| plan.is_due(after(answer.at, interval), now)) {
            plan.ray_calls = vec![call];
        }
        answer.map(|answer| Polled {
            activity: Activity::of(&answer.reply),
            at: answer.at,
            is_fresh,
        })
    }

    /// Describes one piece of work from Ray's latest reply.
    pub fn work(&self, cluster: &RayCluster) -> Option<String> {
        let answer = self.activity_question(cluster)?.answer_in(&self.answers)?;
        if let Activity::Busy(work) = Activity::of(&answer.reply) { Some(work) } else { None }
    }

    fn activity_question(&self, cluster: &RayCluster) -> Option<Call> {
        Some(Call::new(self.dashboard(&cluster.meta, Some(&cluster.spec))?, activity::request()))
    }
}
