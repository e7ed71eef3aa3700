//! The Secret with a cluster's token. Clients hold the token, so it is never replaced.

use model::kind::Kind;
use model::ray::cluster::RayCluster;
use serde_json::json;

use super::{ClusterPlan, Observed, metadata};
use crate::Child;
use crate::ray::pod::security::TOKEN_KEY;

/// Returns whether it is there, or is the user's to create.
pub fn reconcile(cluster: &RayCluster, seen: &Observed, plan: &mut ClusterPlan) -> bool {
    let is_ours = cluster.spec.auth().is_some_and(|auth| auth.secret_name.is_empty());
    let Some(name) = cluster.spec.token_secret(&cluster.meta.name).filter(|_| is_ours) else { return true };
    let secret =
        Child::without_spec(cluster, Kind::Secret, "Secret", metadata(cluster, name), json!({"type": "Opaque"}));
    seen.ensure(Child { random_key: Some(TOKEN_KEY), ..secret }, plan)
}
