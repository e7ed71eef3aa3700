//! Creates one child, or adopts it if it already exists.

use client::ApiError;
use model::kind::{Key, Kind};
use model::meta::{MANAGED_LABEL, Meta, Owner};
use plan::{Action, Child};
use serde_json::{Value, json};

use super::{Reconcile, secrets};

/// Kinds that are adopted even without an owner: a user may create one under the name that the
/// operator would use, and a PersistentVolumeClaim may have been retained.
const MAY_HAVE_NO_OWNER: [Kind; 3] =
    [Kind::SECRET, Kind::PERSISTENT_VOLUME_CLAIM, Kind::SERVICE_ACCOUNT];

impl<'a> Reconcile<'a> {
    /// Serialises the child before returning, so that the future holds only the JSON text, which is
    /// far smaller than the `Value`.
    pub(super) fn create<'s>(
        &'s self,
        child: &Child,
    ) -> impl Future<Output = Result<(), ApiError>> + use<'s, 'a> {
        let (key, json) = (self.child_key(child.kind, &child.name), encode(child));
        let (owner, may_be_shared) = (owner(child).clone(), child.may_be_shared);
        async move {
            match self.write(self.operator.api.create(key.kind, &key.namespace, json?)).await {
                Ok(object) => self.cache_reply(key.kind, object),
                Err(error) if error.is_conflict() => {
                    // If `adopt` finds no object, the 409 came from admission, such as a conflict
                    // on a ResourceQuota.
                    let adopted = Box::pin(self.adopt(&key, &owner, may_be_shared)).await;
                    return Err(adopted
                        .err()
                        .filter(|second| !second.is_not_found())
                        .unwrap_or(error));
                }
                Err(error) => return Err(error),
            }
            Ok(())
        }
    }

    /// Adopts the children that `actions` would create and that already exist without the label
    /// that our watches select. Returns whether any was adopted. Errors are ignored here, because
    /// the create runs into them again and reports them.
    pub(super) async fn adopt_existing(&self, actions: &[Action]) -> bool {
        let mut has_adopted = false;
        for action in actions {
            if let Action::Create(child) = action
                && self.workload.selector(child.kind).selects_our_label()
            {
                let key = self.child_key(child.kind, &child.name);
                let adopted = Box::pin(self.adopt(&key, owner(child), child.may_be_shared));
                has_adopted |= adopted.await.is_ok();
            }
        }
        has_adopted
    }

    /// Adds an existing child to the cache if it belongs to this workload, so that the next plan
    /// finds it. The child may come from a create whose reply was lost, or from another operator.
    async fn adopt(&self, key: &Key, owner: &Value, may_be_shared: bool) -> Result<(), ApiError> {
        let selector = self.workload.selector(key.kind);
        let mut existing = self.operator.api.get(key).await?;
        let meta = existing.meta();
        let is_provided =
            may_be_shared || (meta.controller.is_none() && MAY_HAVE_NO_OWNER.contains(&key.kind));
        if !is_provided && meta.controller.as_ref().is_none_or(|it| owner["uid"] != it.uid) {
            return Err(ApiError::new(409, why_taken(meta, owner)));
        }
        if !selector.is_watched() {
            // Set the owner in the cache only, so that the child is evicted with the workload.
            existing.meta_mut().controller = Some(Owner::of(self.key.kind, self.meta).into());
        } else if selector.selects_our_label() && meta.label(MANAGED_LABEL).is_none() {
            let patch = json!({"metadata": {"uid": meta.uid, "labels": {MANAGED_LABEL: "true"}}});
            existing = self.write(self.operator.api.merge_patch(key, &patch)).await?;
        }
        self.cache_reply(key.kind, existing);
        Ok(())
    }
}

/// The child's owner reference. It is not always the reconciled workload: a RayService creates
/// Services that its clusters own.
fn owner(child: &Child) -> &Value {
    &child.manifest["metadata"]["ownerReferences"][0]
}

fn why_taken(holder: &Meta, owner: &Value) -> String {
    const ADVICE: &str = "delete that object, or use another name";
    match &holder.controller {
        Some(it) if owner["kind"] == *it.kind && owner["name"] == *it.name => format!(
            "the name is still taken by an object of an earlier {} {}, which was deleted; this resolves by itself",
            it.kind, it.name
        ),
        _ if holder.is_terminating() => {
            "the name is still taken by an object that is being deleted; this resolves by itself"
                .to_owned()
        }
        Some(it) => format!(
            "the name is taken by an object that belongs to {} {}; {ADVICE}",
            it.kind, it.name
        ),
        None => format!("the name is taken by an object that belongs to no workload; {ADVICE}"),
    }
}

fn encode(child: &Child) -> Result<Vec<u8>, ApiError> {
    let filled = child.generated.map(|what| secrets::fill(&child.manifest, what)).transpose()?;
    serde_json::to_vec(filled.as_ref().unwrap_or(&child.manifest))
        .map_err(|error| ApiError::unanswered(error.to_string()))
}
