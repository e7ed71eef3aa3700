//! The Secret with a cluster's token. Clients hold the token, so the Secret is never replaced.

use model::kind::Kind;
use model::ray::cluster::RayCluster;
use model::ray::drift;
use model::ray::keys::NodeType;
use model::view::Pod;
use serde_json::json;

use super::{ClusterPlan, Observed, metadata, runs_ray};
use crate::ray::pod::auth::{Auth, TOKEN_KEY};
use crate::{Child, Settings};

/// The auth settings for new pods. While there is no head, running workers without authentication
/// keep the cluster that way, so that they can rejoin the next head.
pub fn auth(cluster: &RayCluster, seen: &Observed, settings: &Settings) -> Auth {
    let node = seen.head().or_else(|| {
        let outdated = drift::find(cluster, &seen.pods);
        let is_current =
            |pod: &Pod| outdated.iter().all(|drift| !drift.pods.contains(&pod.meta.name));
        let mut workers = seen.nodes(NodeType::Worker).filter(|pod| !pod.meta.is_terminating());
        workers.find(|pod| pod.ray().auth.is_none() && runs_ray(pod) && is_current(pod))
    });
    Auth::of(&cluster.meta.name, &cluster.spec, node, settings)
}

/// Returns whether the Secret exists, or is not the operator's to create.
pub fn reconcile(
    cluster: &RayCluster,
    auth: &Auth,
    seen: &Observed,
    plan: &mut ClusterPlan,
) -> bool {
    let Some(name) = auth.generated_secret() else { return true };
    let metadata = metadata(cluster, name.to_owned());
    let secret =
        Child::without_spec(cluster, Kind::SECRET, "Secret", metadata, json!({"type": "Opaque"}));
    seen.ensure(Child { generated: Some(crate::Generated::Token(TOKEN_KEY)), ..secret }, plan)
}
