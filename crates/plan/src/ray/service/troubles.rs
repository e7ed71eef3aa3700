//! What blocks a RayService, as input for the diagnosis rules.

use model::ray::dashboard::{Dashboard, Reply};
use model::ray::service::notes::{SHAPE, UNREACHABLE_SINCE};
use model::ray::service::status::condition::UPGRADING;
use model::ray::service::{RayService, RayServiceStatus, serve};
use model::time::Time;
use serde_json::json;

use super::shape::Shape;
use super::{Cluster, Observed, Settings, cluster, deploy, gateway};
use crate::ray::job::dashboard;

#[derive(Debug, Default)]
pub struct Troubles<'a> {
    /// Ray's error, if Ray rejected `serveConfigV2`.
    pub rejection: Option<&'a str>,
    /// A ready head that does not answer: since when, and with what error.
    pub outage: Option<(Dashboard, Time, Option<&'a str>)>,
    /// Why the Gateway or the route is not in effect, and since when.
    pub gateway: Option<(String, Time)>,
    /// The spec needs a new cluster, but the upgrade strategy does not allow one.
    pub is_held_back: bool,
}

impl<'a> Troubles<'a> {
    pub fn of(
        service: &RayService,
        status: &RayServiceStatus,
        seen: &'a Observed,
        settings: &Settings,
    ) -> Troubles<'a> {
        let (active, pending) = (seen.cluster(&status.active), seen.cluster(&status.pending));
        let config = json!(service.spec.serve_config().unwrap_or_default());
        // A suspended cluster is replaced when the service resumes.
        let shape = active
            .filter(|it| !it.is_suspended())
            .and_then(|it| Shape::parse(it.meta.annotation(SHAPE)?));
        let is_outdated = |shape: Shape| !shape.fits(&Shape::of(&cluster::wanted_spec(service)));
        Troubles {
            rejection: pending.or(active).and_then(|it| {
                deploy::rejection(it, &serve::for_cluster(&config, it.spec.as_ref()))
            }),
            outage: pending.into_iter().chain(active).find_map(|cluster| outage(cluster, seen)),
            gateway: gateway::objection(seen)
                .map(|(objection, since)| (objection, since.max(last_step(status)))),
            is_held_back: !settings.replaces_clusters(&service.spec)
                && pending.is_none()
                && shape.is_some_and(is_outdated),
        }
    }
}

/// When the route last had to change. The Gateway's controller gets time for each change.
fn last_step(status: &RayServiceStatus) -> Time {
    let began_or_ended = status.conditions.get(UPGRADING).map(|it| it.last_transition_time);
    began_or_ended.max(status.active.last_traffic_migrated_time).unwrap_or_default()
}

fn outage<'a>(cluster: &Cluster, seen: &'a Observed) -> Option<(Dashboard, Time, Option<&'a str>)> {
    let since = cluster.ready_head().and(cluster.noted_time(UNREACHABLE_SINCE))?;
    let dashboard = dashboard(cluster)?;
    let error = match seen
        .answers
        .iter()
        .find(|answer| answer.call.dashboard == dashboard)
        .map(|it| &it.reply)
    {
        Some(Reply::Unreachable(error)) => Some(&**error),
        Some(_) => return None,
        None => None,
    };
    Some((dashboard, since, error))
}
