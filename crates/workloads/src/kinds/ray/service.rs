use std::sync::Arc;

use diagnose::{Child, Evidence, Outage, RayEvidence, ServiceEvidence};
use model::kind::Kind;
use model::meta::Meta;
use model::ray::service::status::condition;
use model::ray::service::{CLUSTER_PATH, RayService, RayServiceSpec, RayServiceStatus};
use model::workload::Stored;
use plan::ray::job::ObservedCluster;
use plan::ray::service::{self, Cluster, Observed, Troubles};
use plan::{Context, Plan};

use super::{PODS, cluster};
use crate::{
    CacheError, ChildKind, Controller, Decision, Input, Objects, Phase, Selector, Summary, Workload,
};

type ServiceInput<'a> = Input<'a, Service>;

pub struct Service;

impl Workload for Service {
    fn children(&self) -> Vec<ChildKind> {
        let own =
            [Kind::RAY_CLUSTER, Kind::SERVICE, Kind::GATEWAY, Kind::HTTP_ROUTE].map(ChildKind::new);
        // A RayService patches labels on its clusters' pods to route traffic.
        [&own[..], &[ChildKind::selected_by(PODS)]].concat()
    }

    fn summary(&self, stored: &Stored) -> Summary {
        let status: RayServiceStatus = stored.status();
        let holds = |name| status.conditions.holds(name);
        let phase = if holds(condition::SUSPENDED) || holds(condition::SUSPENDING) {
            Phase::Suspended
        } else {
            Phase::Active
        };
        let is_settled = (holds(condition::READY) || holds(condition::SUSPENDED))
            && !(holds(condition::UPGRADING) || holds(condition::ROLLING_BACK));
        let ready = status.conditions.get(condition::READY).filter(|_| !is_settled);
        Summary {
            state: Service::state(&status),
            phase,
            message: ready.map(|it| it.message.clone()).unwrap_or_default(),
        }
    }

    fn is_ready(&self, stored: &Stored) -> bool {
        let status: RayServiceStatus = stored.status();
        status.observed_generation >= stored.meta.generation && Service::state(&status) == "Running"
    }

    fn requires(&self) -> Option<Kind> {
        Some(Kind::RAY_CLUSTER)
    }
}

impl Controller for Service {
    type Spec = RayServiceSpec;

    fn decide(
        input: &ServiceInput,
        objects: &dyn Objects,
    ) -> Result<Decision<RayServiceStatus>, CacheError> {
        let (stored, status) = (input.stored, input.status);
        let mut seen = observe(input, objects)?;
        if stored.meta.is_terminating() {
            return Ok(input.decide(input.evidence(), |cx| {
                service::finalize(&stored.meta, status, &seen.clusters, cx)
            }));
        }
        let valid = stored.validate::<RayServiceSpec>();
        let gateway = observe_gateway(input, valid.as_ref().ok(), objects, &mut seen);
        let pause = |evidence| {
            Ok(input.decide(evidence, |cx| {
                service::keep_serving(stored, valid.is_err(), status, &seen, cx)
            }))
        };
        match (&valid, &gateway) {
            (_, Err(CacheError::NotSynced)) => Err(CacheError::NotSynced),
            (Err(violations), _) => pause(Evidence { violations, ..input.evidence() }),
            (_, Err(CacheError::Unwatchable(kind))) => {
                pause(Evidence { unwatchable: Some(kind), ..input.evidence() })
            }
            (Ok(service), Ok(())) => Ok(advance(service, &seen, input)),
        }
    }

    fn hold(status: &RayServiceStatus, cx: &Context) -> Plan<RayServiceStatus> {
        service::hold(status, cx)
    }

    fn manifest_evidence<'a>(
        service: &'a RayService,
        status: &'a RayServiceStatus,
        evidence: Evidence<'a>,
    ) -> Evidence<'a> {
        let cluster = RayEvidence::of_cluster(CLUSTER_PATH, Some(&service.spec.ray_cluster_config));
        Evidence {
            ray: RayEvidence {
                service: Some(ServiceEvidence::of(&service.spec, status)),
                ..cluster
            },
            ..evidence
        }
    }

    fn state(status: &RayServiceStatus) -> String {
        let states = [
            (condition::ROLLING_BACK, "RollingBack"),
            (condition::UPGRADING, "Upgrading"),
            (condition::READY, "Running"),
            (condition::SUSPENDED, "Suspended"),
        ];
        let state = states.into_iter().find(|(name, _)| status.conditions.holds(name));
        state.map_or(status.ready_reason(), |(_, state)| state).to_owned()
    }

    fn assume_ready(status: &mut RayServiceStatus) {
        if !status.active.is_named() {
            status.active = std::mem::take(&mut status.pending);
        }
    }
}

fn observe(input: &ServiceInput, objects: &dyn Objects) -> Result<Observed, CacheError> {
    let meta = &input.stored.meta;
    let cluster = |stored: Arc<Stored>| {
        let children = cluster::observe(&stored.meta, false, objects)?;
        let seen = ObservedCluster {
            meta: stored.meta.clone(),
            spec: stored.spec(),
            status: stored.status(),
            children,
        };
        Ok(Cluster { stored, seen })
    };
    Ok(Observed {
        clusters: stored_children(Kind::RAY_CLUSTER, meta, objects)?
            .into_iter()
            .map(cluster)
            .collect::<Result<_, _>>()?,
        services: objects.children(Selector::of(Kind::SERVICE), Kind::RAY_SERVICE, meta)?,
        answers: input.situation.answers.to_vec(),
        ..Observed::default()
    })
}

/// Reads the service's Gateway and HTTPRoute. They are watched only if the service uses or has used
/// incremental upgrades, and required only if it uses them now and is not suspended.
fn observe_gateway(
    input: &ServiceInput,
    service: Option<&RayService>,
    objects: &dyn Objects,
    seen: &mut Observed,
) -> Result<(), CacheError> {
    let steps =
        service.and_then(|service| input.situation.settings.ray.service.steps(&service.spec));
    let sides = [&input.status.active, &input.status.pending];
    if steps.is_none() && sides.iter().all(|side| side.traffic_routed_percent.is_none()) {
        return Ok(());
    }
    let is_required = steps.is_some() && service.is_some_and(|service| !service.spec.suspend);
    let [gateway, route] = [Kind::GATEWAY, Kind::HTTP_ROUTE].map(|kind| {
        match stored_children(kind, &input.stored.meta, objects) {
            Err(CacheError::Unwatchable(_)) if !is_required => Ok(None),
            found => found.map(|mut found| found.pop()),
        }
    });
    (seen.gateway, seen.route) = (gateway?, route?);
    Ok(())
}

fn stored_children(
    kind: Kind,
    owner: &Meta,
    objects: &dyn Objects,
) -> Result<Vec<Arc<Stored>>, CacheError> {
    objects.children(Selector::of(kind), Kind::RAY_SERVICE, owner)
}

fn advance(
    service: &RayService,
    seen: &Observed,
    input: &ServiceInput,
) -> Decision<RayServiceStatus> {
    let status = input.status;
    let Troubles { rejection, outage, gateway, is_held_back } =
        &Troubles::of(service, status, seen, &input.situation.settings.ray.service);
    let clusters =
        [&status.pending, &status.active].into_iter().filter_map(|side| seen.cluster(side));
    // Pick the cluster with the more severe diagnosis. On a tie, pick the pending cluster.
    let troubled = clusters.min_by_key(|cluster| {
        let severity = cluster.status.diagnosis.as_ref().map(|diagnosis| diagnosis.severity);
        (severity.is_none(), severity, cluster.status.reason.is_empty())
    });
    let dashboard =
        |cluster: &Cluster| Some((cluster.meta.name.clone(), plan::ray::job::dashboard(cluster)?));
    let dashboards: Vec<_> = seen.clusters.iter().filter_map(dashboard).collect();
    let ray = RayEvidence {
        outage: outage.as_ref().map(|(dashboard, since, error)| Outage {
            dashboard,
            since: *since,
            error: *error,
        }),
        service: Some(ServiceEvidence {
            spec: &service.spec,
            status,
            rejection: *rejection,
            gateway: gateway.as_ref().map(|(objection, since)| (&**objection, *since)),
            is_held_back: *is_held_back,
            dashboards: &dashboards,
        }),
        ..RayEvidence::of_cluster(CLUSTER_PATH, Some(&service.spec.ray_cluster_config))
    };
    let child = troubled.map(|cluster| Child::cluster(&cluster.meta.name, &cluster.status));
    let evidence = Evidence { ray, child, ..input.evidence() };
    input.decide(evidence, |cx| service::plan(service, status, seen, cx))
}
