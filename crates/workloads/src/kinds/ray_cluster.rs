use diagnose::{Evidence, RaySpec, LifecycleEvidence};
use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster::{RayCluster, RayClusterSpec};
use model::ray::cluster_status::{READY, RayClusterStatus};
use model::ray::{drift, keys};
use plan::ray::cluster::{self, Observed};
use plan::{Context, Plan};

use crate::{CacheError, Decision, Selector, Input, Objects, Workload};

impl Workload for RayClusterSpec {
    fn decide(input: &Input<Self>, objects: &dyn Objects) -> Option<Decision<Self>> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return finalize(input, objects);
        }
        let valid = input.validate(|spec| input.situation.settings.gates.check_cluster(spec));
        let seen = match &valid {
            Ok(cluster) => observe_all(cluster, input, objects),
            Err(_) => observe(meta, false, objects),
        };
        let hold = |evidence| Some(input.decide(evidence, |cx| cluster::hold(input.status, seen.as_ref().ok(), cx)));
        match (&valid, &seen) {
            (_, Err(CacheError::NotSynced)) => None,
            (Err(violations), _) => hold(Evidence { violations, ..input.evidence() }),
            (_, Err(CacheError::Unwatchable(kind))) => hold(Evidence { unwatchable: Some(kind), ..input.evidence() }),
            (Ok(cluster), Ok(seen)) => {
                let settings = input.situation.settings.lifecycle.of(&cluster.spec, meta);
                let service = seen.head_service().map(|it| (&*it.meta.name, drift::of_head_service(cluster, &it.meta)));
                let work = seen.head().and_then(|head| head.ray.draining_since).and_then(|_| seen.work(cluster));
                let lifecycle = Some(LifecycleEvidence {
                    drift: &drift::find(cluster, &seen.pods),
                    strategy: settings.strategy,
                    service_drift: service.as_ref().map(|(name, fields)| (*name, fields)),
                    idle_error: settings.idle_timeout.0.and_then(|_| seen.ray_error()),
                    work: work.as_deref().map(Ok).or(seen.ray_error().map(Err)),
                    head_timeout: settings.head_timeout,
                    children: &seen.others,
                });
                let evidence = Self::describe(cluster, input.status, input.evidence());
                let restarts = keys::restarts(meta);
                let (status, restarts) = (Some(input.status), restarts.as_ref());
                let evidence = Evidence { status, pods: &seen.pods, lifecycle, restarts, ..evidence };
                let decide =
                    |seen: &Observed| input.decide(evidence, |cx| cluster::plan(cluster, input.status, seen, cx));
                Some(match decide(seen) {
                    first if first.report.is_partial && seen.pods.iter().any(|pod| pod.is_dead()) => {
                        decide(&Observed { awaits_evidence: true, ..seen.clone() })
                    }
                    decision => decision,
                })
            }
        }
    }

    fn hold(status: &RayClusterStatus, cx: &Context) -> Plan<RayClusterStatus> {
        cluster::hold(status, None, cx)
    }

    fn describe<'a>(cluster: &'a RayCluster, _: &'a RayClusterStatus, evidence: Evidence<'a>) -> Evidence<'a> {
        Evidence { ray: Some(RaySpec { path: "spec", spec: &cluster.spec }), ..evidence }
    }

    fn state(status: &RayClusterStatus) -> String {
        status.state.clone()
    }

    fn assume_ready(status: &mut RayClusterStatus) {
        READY.clone_into(&mut status.state);
    }
}

/// A cluster without an Ingress is served even if Ingresses cannot be watched.
pub fn observe(cluster: &Meta, wants_ingress: bool, objects: &dyn Objects) -> Result<Observed, CacheError> {
    let ingresses = objects.children(Selector::of(Kind::INGRESS), Kind::RAY_CLUSTER, cluster);
    Ok(Observed {
        pods: objects.children(Selector::of(Kind::POD), Kind::RAY_CLUSTER, cluster)?,
        services: objects.children(Selector::of(Kind::SERVICE), Kind::RAY_CLUSTER, cluster)?,
        ingresses: if wants_ingress { ingresses? } else { ingresses.unwrap_or_default() },
        ..Observed::default()
    })
}

fn observe_all(cluster: &RayCluster, input: &Input<RayClusterSpec>, objects: &dyn Objects) -> Result<Observed, CacheError> {
    let settings = input.situation.settings;
    // All are read before any is judged, so that their watches start together.
    let read = |(kind, is_needed)| (kind, is_needed, objects.children(Selector::of(kind), Kind::RAY_CLUSTER, &cluster.meta));
    let others: Vec<_> = cluster::kinds_read(cluster, settings).into_iter().map(read).collect();
    let mut seen =
        observe(&cluster.meta, cluster.spec.head_group_spec.enable_ingress && !settings.use_routes, objects)?;
    for (kind, is_needed, children) in others {
        let children = if is_needed { children? } else { children.unwrap_or_default() };
        seen.others.extend(children.into_iter().map(|child| (kind, child)));
    }
    for key in cluster::found_by_name(cluster) {
        seen.others.extend(objects.get(&key)?.map(|child| (key.kind, child)));
    }
    Ok(Observed { answers: input.situation.answers.to_vec(), ..seen })
}

fn finalize(input: &Input<RayClusterSpec>, objects: &dyn Objects) -> Option<Decision<RayClusterSpec>> {
    let meta = &input.stored.meta;
    let seen = observe(meta, false, objects).and_then(|seen| {
        Ok(Observed { redis_cleanup: objects.children(Selector::of(Kind::JOB), Kind::RAY_CLUSTER, meta)?.pop(), ..seen })
    });
    let cluster = input.stored.validate().ok();
    Some(
        input.decide(input.evidence(), |cx| {
            cluster::finalize(meta, cluster.as_ref(), input.status, seen.as_ref().ok(), cx)
        }),
    )
}
