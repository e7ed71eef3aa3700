use diagnose::{Evidence, LifecycleEvidence, RayEvidence};
use model::disruption::LostPods;
use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster::{RayCluster, RayClusterSpec};
use model::ray::cluster_status::condition::HEAD_POD_READY;
use model::ray::cluster_status::{READY, RayClusterStatus, SUSPENDED};
use model::ray::drift;
use model::ray::keys::NodeType;
use model::restarts::Restarts;
use model::workload::Stored;
use plan::ray::cluster::{self, Observed};
use plan::{Context, Plan};

use super::PODS;
use crate::runs::{AttemptState, Members, Work};
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, Objects, Permission, Phase, Selector,
    Summary, Workload,
};

pub struct Cluster;

impl Workload for Cluster {
    fn children(&self) -> Vec<ChildKind> {
        let own = [
            ChildKind::selected_by(PODS).watched_from_start(),
            ChildKind::new(Kind::SERVICE).watched_from_start(),
            ChildKind::new(Kind::JOB),
            ChildKind::new(Kind::INGRESS),
            ChildKind::new(Kind::ROUTE),
            ChildKind::new(Kind::NETWORK_POLICY),
            ChildKind::new(Kind::PERSISTENT_VOLUME_CLAIM),
            ChildKind::never_deleted(Kind::SERVICE_ACCOUNT),
            ChildKind::never_deleted(Kind::ROLE),
            ChildKind::never_deleted(Kind::ROLE_BINDING),
            ChildKind::never_deleted(Kind::ISSUER),
            ChildKind::never_deleted(Kind::CERTIFICATE),
            ChildKind::SECRETS,
        ];
        [&own[..], &ChildKind::POD_GROUPS].concat()
    }

    /// `status.state` stays `ready` when the head dies, because Kueue relies on that. The summary
    /// shows `NotReady` instead.
    fn summary(&self, stored: &Stored) -> Summary {
        let status: RayClusterStatus = stored.status();
        let has_head = status.conditions.get(HEAD_POD_READY).is_none()
            || status.conditions.holds(HEAD_POD_READY);
        let (state, phase, message) = match &*status.state {
            SUSPENDED => ("Suspended", Phase::Suspended, ""),
            READY if has_head => ("Ready", Phase::Active, ""),
            READY => ("NotReady", Phase::Active, &*status.reason),
            _ if status == RayClusterStatus::default() => return Summary::default(),
            _ => ("Starting", Phase::Active, &*status.reason),
        };
        Summary { state: state.to_owned(), phase, message: message.to_owned() }
    }

    fn is_ready(&self, stored: &Stored) -> bool {
        let status: RayClusterStatus = stored.status();
        let is_current = status.observed_generation >= stored.meta.generation;
        let has_workers = status.ready_worker_replicas >= status.desired_worker_replicas;
        is_current && has_workers && self.summary(stored).state == "Ready"
    }

    fn is_job(&self) -> bool {
        false
    }

    fn leaves_run(&self) -> bool {
        true
    }

    /// An attempt is the life of one head pod.
    fn attempt(&self, members: &Members) -> AttemptState {
        let mut heads = members.pods.iter().filter(|it| it.ray().node_type == Some(NodeType::Head));
        let head = heads.find(|head| !head.is_dead() && !head.meta.is_terminating());
        let ready = head.filter(|head| head.is_ready()).and_then(|head| head.ready.as_ref());
        // A head that became ready long after its start has been ready before.
        let latest =
            head.and_then(|head| head.running_since()).map(|it| it.plus_seconds(300).into());
        let ready_at = ready.and_then(|ready| ready.last_transition_time);
        AttemptState {
            id: head.map(|head| head.meta.uid.clone()).unwrap_or_default(),
            work: Work::Since(ready_at.map(|time| time.min(latest.unwrap_or(time)))),
            ended_at: None,
        }
    }

    /// RBAC lets the operator grant `pods/resize` to an autoscaler only if the operator holds it
    /// too.
    fn permissions(&self) -> Vec<Permission> {
        vec![
            Permission::on(Kind::RAY_CLUSTER, &["patch"]),
            Permission::on_subresource(Kind::POD, "resize", &["patch"]),
        ]
    }
}

impl Controller for Cluster {
    type Spec = RayClusterSpec;

    fn decide(
        input: &Input<Self>,
        objects: &dyn Objects,
    ) -> Result<Decision<RayClusterStatus>, CacheError> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return Ok(finalize(input, objects));
        }
        let valid = input.validate(|spec| input.situation.settings.ray.gates.check_cluster(spec));
        let seen = match &valid {
            Ok(cluster) => observe_all(cluster, input, objects),
            Err(_) => observe(meta, false, objects),
        };
        let hold = |evidence| {
            Ok(input.decide(evidence, |cx| cluster::hold(input.status, seen.as_ref().ok(), cx)))
        };
        match (&valid, &seen) {
            (_, Err(CacheError::NotSynced)) => Err(CacheError::NotSynced),
            (Err(violations), _) => hold(Evidence { violations, ..input.evidence() }),
            (_, Err(CacheError::Unwatchable(kind))) => {
                hold(Evidence { unwatchable: Some(kind), ..input.evidence() })
            }
            (Ok(cluster), Ok(seen)) => Ok(advance(cluster, seen, input)),
        }
    }

    fn hold(status: &RayClusterStatus, cx: &Context) -> Plan<RayClusterStatus> {
        cluster::hold(status, None, cx)
    }

    fn manifest_evidence<'a>(
        cluster: &'a RayCluster,
        _: &'a RayClusterStatus,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        Evidence { ray: RayEvidence::of_cluster("spec", Some(&cluster.spec)), ..evidence }
    }

    fn state(status: &RayClusterStatus) -> String {
        status.state.clone()
    }

    fn assume_ready(status: &mut RayClusterStatus) {
        READY.clone_into(&mut status.state);
    }
}

/// A cluster without an Ingress is served even if Ingresses cannot be watched.
pub fn observe(
    cluster: &Meta,
    wants_ingress: bool,
    objects: &dyn Objects,
) -> Result<Observed, CacheError> {
    let ingresses = objects.children(Selector::of(Kind::INGRESS), Kind::RAY_CLUSTER, cluster);
    Ok(Observed {
        pods: objects.children(PODS, Kind::RAY_CLUSTER, cluster)?,
        departed: objects.departed_pods(cluster),
        services: objects.children(Selector::of(Kind::SERVICE), Kind::RAY_CLUSTER, cluster)?,
        ingresses: if wants_ingress { ingresses? } else { ingresses.unwrap_or_default() },
        ..Observed::default()
    })
}

fn observe_all(
    cluster: &RayCluster,
    input: &Input<Cluster>,
    objects: &dyn Objects,
) -> Result<Observed, CacheError> {
    let settings = input.situation.settings;
    // Read every kind before returning any error, so that all their watches start together.
    let read = |(kind, is_needed)| {
        (kind, is_needed, objects.children(Selector::of(kind), Kind::RAY_CLUSTER, &cluster.meta))
    };
    let others: Vec<_> = cluster::kinds_read(cluster, settings).into_iter().map(read).collect();
    let mut seen = observe(
        &cluster.meta,
        cluster.spec.head_group_spec.enable_ingress && !settings.ray.use_routes,
        objects,
    )?;
    for (kind, is_needed, children) in others {
        let children = if is_needed { children? } else { children.unwrap_or_default() };
        seen.others.extend(children.into_iter().map(|child| (kind, child)));
    }
    for key in cluster::found_by_name(cluster) {
        seen.others.extend(objects.get(&key)?.map(|child| (key.kind, child)));
    }
    let lost = input.lost_pods(&seen.pods);
    Ok(Observed { answers: input.situation.answers.to_vec(), ..seen }.with_lost(lost))
}

fn finalize(input: &Input<Cluster>, objects: &dyn Objects) -> Decision<RayClusterStatus> {
    let meta = &input.stored.meta;
    let seen = observe(meta, false, objects).and_then(|seen| {
        let lost = input.lost_pods(&seen.pods);
        Ok(Observed {
            redis_cleanup: objects
                .children(Selector::of(Kind::JOB), Kind::RAY_CLUSTER, meta)?
                .pop(),
            ..seen
        }
        .with_lost(lost))
    });
    let cluster = input.stored.validate().ok();
    let lost = seen.as_ref().map_or(LostPods::NONE, |seen| &seen.lost);
    input.decide(Evidence { lost, ..input.evidence() }, |cx| {
        cluster::finalize(meta, cluster.as_ref(), input.status, seen.as_ref().ok(), cx)
    })
}

fn advance(
    cluster: &RayCluster,
    seen: &Observed,
    input: &Input<Cluster>,
) -> Decision<RayClusterStatus> {
    let policy = input.situation.settings.ray.lifecycle.of(&cluster.spec, &cluster.meta);
    let service =
        seen.head_service().map(|it| (&*it.meta.name, drift::of_head_service(cluster, &it.meta)));
    let work =
        seen.head().and_then(|head| head.ray().draining_since).and_then(|_| seen.work(cluster));
    let lifecycle = LifecycleEvidence {
        drift: &drift::find(cluster, &seen.pods),
        strategy: policy.strategy,
        service_drift: service.as_ref().map(|(name, fields)| (*name, fields)),
        idle_error: policy.idle_timeout.0.and_then(|_| seen.ray_error()),
        work: work.as_deref().map(Ok).or(seen.ray_error().map(Err)),
        head_timeout: policy.head_timeout,
        children: &seen.others,
    };
    let (described, restarts) = (
        Cluster::manifest_evidence(cluster, input.status, input.evidence()),
        Restarts::of(&cluster.meta),
    );
    let ray =
        RayEvidence { status: Some(input.status), lifecycle: Some(lifecycle), ..described.ray };
    let evidence = Evidence {
        ray,
        pods: &seen.pods,
        lost: &seen.lost,
        restarts: restarts.as_ref(),
        ..described
    };

    let decide = |seen: &Observed| {
        input.decide(evidence, |cx| cluster::plan(cluster, input.status, seen, cx))
    };
    let decision = decide(seen);
    // Deleting a dead pod would delete the log that the rules are still waiting for.
    if decision.report.is_partial && seen.pods.iter().any(|pod| pod.is_dead()) {
        return decide(&Observed { awaits_evidence: true, ..seen.clone() });
    }
    decision
}
