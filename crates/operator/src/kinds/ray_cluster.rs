use diagnose::{Evidence, RaySpec};
use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use plan::ray::cluster::{self, Observed};
use plan::{Context, Plan};

use super::{Input, Workload};
use crate::cache::{Blind, Feed, Reader};

impl Workload for RayClusterSpec {
    fn decide(input: &Input<RayClusterStatus>, cache: &Reader) -> Option<Plan<RayClusterStatus>> {
        let meta = &input.stored.meta;
        if meta.is_terminating() {
            return None;
        }
        let valid = input.stored.validate::<Self>();
        let wants_ingress = valid.as_ref().is_ok_and(|cluster| cluster.spec.head_group_spec.enable_ingress);
        let seen = observe(meta, wants_ingress, cache);
        let hold = |evidence| Some(cluster::hold(input.status, seen.as_ref().ok(), &input.diagnosed(&evidence)));
        match (&valid, &seen) {
            (_, Err(Blind::NotYet)) => None,
            (Err(violations), _) => hold(Evidence { violations, ..input.evidence() }),
            (_, Err(Blind::Unwatchable(kind))) => hold(Evidence { unwatchable: Some(kind), ..input.evidence() }),
            (Ok(cluster), Ok(seen)) => {
                let ray = Some(RaySpec { path: "spec", spec: &cluster.spec, meta });
                Some(cluster::plan(
                    cluster,
                    input.status,
                    seen,
                    &input.diagnosed(&Evidence { ray, ..input.evidence() }),
                ))
            }
        }
    }

    fn hold(status: &RayClusterStatus, cx: &Context) -> Plan<RayClusterStatus> {
        cluster::hold(status, None, cx)
    }

    fn state(status: &RayClusterStatus) -> String {
        status.state.clone()
    }
}

/// A cluster without an Ingress is served even if Ingresses cannot be watched.
pub fn observe(cluster: &Meta, wants_ingress: bool, cache: &Reader) -> Result<Observed, Blind> {
    let ingresses = cache.children(Feed::of(Kind::Ingress), Kind::RayCluster, cluster);
    Ok(Observed {
        pods: cache.children(Feed::of(Kind::Pod), Kind::RayCluster, cluster)?,
        services: cache.children(Feed::of(Kind::Service), Kind::RayCluster, cluster)?,
        ingresses: if wants_ingress { ingresses? } else { ingresses.unwrap_or_default() },
    })
}
