//! The PVC of the `rocksdb` fault-tolerance backend.

use model::kind::{Key, Kind};
use model::quantity::Quantity;
use model::ray::cluster::RayCluster;
use serde_json::json;

use super::{ClusterPlan, Observed, metadata};
use crate::child::owned_by;
use crate::ray::pod::fault_tolerance::created_claim;
use crate::{Child, Target};

const KIND: Kind = Kind::PERSISTENT_VOLUME_CLAIM;
const ROLE: &str = "PVC";

/// The PVC is looked up by name, since a retained PVC has no owner.
pub fn claim_key(cluster: &RayCluster) -> Option<Key> {
    let is_ours = cluster.spec.embedded_storage()?.claim_name.is_empty();
    is_ours.then(|| Key::new(KIND, &cluster.meta.namespace, &created_claim(&cluster.meta.name)))
}

/// Returns whether the PVC exists, or is not the operator's to create.
pub fn reconcile(cluster: &RayCluster, seen: &Observed, plan: &mut ClusterPlan) -> bool {
    let Some((key, storage)) = claim_key(cluster).zip(cluster.spec.embedded_storage()) else {
        return true;
    };
    let is_retained = storage.deletion_policy == "Retain";
    let owners = if is_retained { json!([]) } else { owned_by(cluster) };
    let size = storage.size.unwrap_or(Quantity::mebibytes(1024));
    // A PVC that an earlier cluster of this name owns is about to be garbage collected.
    let usable = seen
        .named(KIND, &key.name)
        .filter(|it| it.meta.controller.is_none() || it.meta.is_controlled_by(&cluster.meta));
    let Some(live) = usable else {
        let modes = if storage.access_modes.is_empty() {
            json!(["ReadWriteOnce"])
        } else {
            json!(storage.access_modes)
        };
        let spec = json!({"accessModes": modes, "storageClassName": storage.storage_class_name, "resources": {"requests": {"storage": size}}});
        let mut claim = Child::new(cluster, KIND, ROLE, metadata(cluster, key.name), spec);
        claim.manifest["metadata"]["ownerReferences"] = owners;
        plan.create(claim);
        return false;
    };
    let mut patch = Vec::new();
    if live.meta.controller.is_none() != is_retained {
        patch.push(("/metadata/ownerReferences".to_owned(), owners));
    }
    // If the storage class cannot expand volumes, the API server's error tells the user.
    let stored =
        serde_json::from_value(live.spec_json()["resources"]["requests"]["storage"].take());
    if stored.is_ok_and(|stored: Quantity| stored < size) && storage.size.is_some() {
        patch.push(("/spec/resources/requests/storage".to_owned(), json!(size)));
    }
    // One change per patch, so that a rejected size does not block a change of deletion policy.
    patch.truncate(1);
    if !patch.is_empty() {
        plan.patch(Target::new(KIND, ROLE, &live.meta), patch);
    }
    !live.meta.is_terminating()
}
