use std::sync::Arc;

use diagnose::{Child, Evidence, Outage, RaySpec, ServiceEvidence};
use model::kind::Kind;
use model::meta::Meta;
use model::ray::service::status::condition;
use model::ray::service::{CLUSTER_PATH, RayService, RayServiceSpec, RayServiceStatus};
use model::workload::Stored;
use plan::ray::job::ObservedCluster;
use plan::ray::service::{self, Cluster, Observed, Troubles};
use plan::{Context, Plan};

use super::ray_cluster;
use crate::{CacheError, Decision, Selector, Input, Objects, Workload};

#[macro_export]
#[doc(hidden)]
macro_rules! for_ray_service {
    ($W:ident => $body:expr) => {{
        type $W = $crate::model::ray::service::RayServiceSpec;
        Some($body)
    }};
}

type ServiceInput<'a> = Input<'a, RayServiceSpec>;

impl Workload for RayServiceSpec {
    fn decide(input: &ServiceInput, objects: &dyn Objects) -> Option<Decision<Self>> {
        let (stored, status) = (input.stored, input.status);
        let mut seen = match observe(input, objects) {
            Ok(seen) => seen,
            Err(CacheError::NotSynced) => return None,
            Err(CacheError::Unwatchable(kind)) => {
                return Some(input.hold(Evidence { unwatchable: Some(&kind), ..input.evidence() }));
            }
        };
        if stored.meta.is_terminating() {
            return Some(
                input.decide(input.evidence(), |cx| service::finalize(&stored.meta, status, &seen.clusters, cx)),
            );
        }
        let valid = stored.validate::<Self>();
        let gateway = observe_gateway(input, valid.as_ref().ok(), objects, &mut seen);
        let pause = |evidence| {
            Some(input.decide(evidence, |cx| service::keep_serving(stored, valid.is_err(), status, &seen, cx)))
        };
        match (&valid, &gateway) {
            (_, Err(CacheError::NotSynced)) => None,
            (Err(violations), _) => pause(Evidence { violations, ..input.evidence() }),
            (_, Err(CacheError::Unwatchable(kind))) => pause(Evidence { unwatchable: Some(kind), ..input.evidence() }),
            (Ok(service), Ok(())) => Some(advance(service, &seen, input)),
        }
    }

    fn hold(status: &RayServiceStatus, cx: &Context) -> Plan<RayServiceStatus> {
        service::hold(status, cx)
    }

    fn describe<'a>(service: &'a RayService, status: &'a RayServiceStatus, evidence: Evidence<'a>) -> Evidence<'a> {
        let ray = Some(RaySpec { path: CLUSTER_PATH, spec: &service.spec.ray_cluster_config });
        Evidence { ray, service: Some(ServiceEvidence::of(&service.spec, status)), ..evidence }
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
        let children = ray_cluster::observe(&stored.meta, false, objects)?;
        let seen =
            ObservedCluster { meta: stored.meta.clone(), spec: stored.spec(), status: stored.status(), children };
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

/// The Gateway API is watched only for a service that has used it, and is required only by one that is to.
fn observe_gateway(
    input: &ServiceInput,
    service: Option<&RayService>,
    objects: &dyn Objects,
    seen: &mut Observed,
) -> Result<(), CacheError> {
    let steps = service.and_then(|service| input.situation.settings.service.steps(&service.spec));
    let sides = [&input.status.active, &input.status.pending];
    if steps.is_none() && sides.iter().all(|side| side.traffic_routed_percent.is_none()) {
        return Ok(());
    }
    let is_required = steps.is_some() && service.is_some_and(|service| !service.spec.suspend);
    let [gateway, route] =
        [Kind::GATEWAY, Kind::HTTP_ROUTE].map(|kind| match stored_children(kind, &input.stored.meta, objects) {
            Err(CacheError::Unwatchable(_)) if !is_required => Ok(None),
            found => found.map(|mut found| found.pop()),
        });
    (seen.gateway, seen.route) = (gateway?, route?);
    Ok(())
}

fn stored_children(kind: Kind, owner: &Meta, objects: &dyn Objects) -> Result<Vec<Arc<Stored>>, CacheError> {
    objects.children(Selector::of(kind), Kind::RAY_SERVICE, owner)
}

fn advance(service: &RayService, seen: &Observed, input: &ServiceInput) -> Decision<RayServiceSpec> {
    let status = input.status;
    let Troubles { rejection, outage, gateway, is_held_back } =
        &Troubles::of(service, status, seen, &input.situation.settings.service);
    let clusters = [&status.pending, &status.active].into_iter().filter_map(|side| seen.cluster(side));
    // The graver of the two diagnoses, and of equals the pending cluster's.
    let troubled = clusters.min_by_key(|cluster| {
        let severity = cluster.status.diagnosis.as_ref().map(|diagnosis| diagnosis.severity);
        (severity.is_none(), severity, cluster.status.reason.is_empty())
    });
    let dashboard = |cluster: &Cluster| Some((cluster.meta.name.clone(), plan::ray::job::dashboard(cluster)?));
    let dashboards: Vec<_> = seen.clusters.iter().filter_map(dashboard).collect();
    let evidence = Evidence {
        child: troubled.map(|cluster| Child::cluster(&cluster.meta.name, &cluster.status)),
        outage: outage.as_ref().map(|(dashboard, since, error)| Outage { dashboard, since: *since, error: *error }),
        service: Some(ServiceEvidence {
            spec: &service.spec,
            status,
            rejection: *rejection,
            gateway: gateway.as_ref().map(|(objection, since)| (&**objection, *since)),
            is_held_back: *is_held_back,
            dashboards: &dashboards,
        }),
        ..RayServiceSpec::describe(service, status, input.evidence())
    };
    input.decide(evidence, |cx| service::plan(service, status, seen, cx))
}
