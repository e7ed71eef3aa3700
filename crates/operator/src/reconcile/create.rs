//! Creates one child, or takes over the one that is already there.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use client::ApiError;
use model::kind::{Key, Kind};
use model::meta::{MANAGED_LABEL, Meta, Owner};
use plan::{Action, Child};
use serde_json::{Value, json};

use super::Reconcile;

/// A user may provide one of these under the name that the operator would give it, and a claim may
/// be retained.
const MAY_HAVE_NO_OWNER: [Kind; 3] =
    [Kind::SECRET, Kind::PERSISTENT_VOLUME_CLAIM, Kind::SERVICE_ACCOUNT];

impl<'a> Reconcile<'a> {
    /// Encodes the child at once and keeps only that: the text is far smaller than the tree.
    pub(super) fn create<'s>(
        &'s self,
        child: &Child,
    ) -> impl Future<Output = Result<(), ApiError>> + use<'s, 'a> {
        let (key, json) = (self.child_key(child.kind, &child.name), encode(child));
        let owner = owner(child).clone();
        async move {
            match self.write(self.operator.api.create(key.kind, &key.namespace, json?)).await {
                Ok(object) => self.cache_reply(key.kind, object),
                Err(error) if error.is_conflict() => {
                    // With no such object, the conflict came from admission, such as from a busy
                    // quota.
                    let adopted = Box::pin(self.adopt(&key, &owner)).await;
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

    /// Looks for the children that `actions` would create and no watch would show, and says whether
    /// it found any.
    /// A failure is left for the create to meet and report.
    pub(super) async fn adopt_existing(&self, actions: &[Action]) -> bool {
        let mut has_adopted = false;
        for action in actions {
            if let Action::Create(child) = action
                && self.workload.selector(child.kind).selects_our_label()
            {
                has_adopted |=
                    Box::pin(self.adopt(&self.child_key(child.kind, &child.name), owner(child)))
                        .await
                        .is_ok();
            }
        }
        has_adopted
    }

    /// Brings a child that already exists into the cache, if it is this workload's: a create whose
    /// reply was lost, or the work of another operator. The next plan then finds it.
    async fn adopt(&self, key: &Key, owner: &Value) -> Result<(), ApiError> {
        let selector = self.workload.selector(key.kind);
        let mut existing = self.operator.api.get(key).await?;
        let meta = existing.meta();
        let is_provided = meta.controller.is_none() && MAY_HAVE_NO_OWNER.contains(&key.kind);
        if !is_provided && meta.controller.as_ref().is_none_or(|it| owner["uid"] != it.uid) {
            return Err(ApiError::new(409, why_taken(meta, owner)));
        }
        if !selector.is_watched() {
            // Only in the cache, which forgets it with the workload.
            existing.meta_mut().controller = Some(Owner::of(self.key.kind, self.meta));
        } else if selector.selects_our_label() && meta.label(MANAGED_LABEL).is_none() {
            let patch = json!({"metadata": {"uid": meta.uid, "labels": {MANAGED_LABEL: "true"}}});
            existing = self.write(self.operator.api.merge_patch(key, &patch)).await?;
        }
        self.cache_reply(key.kind, existing);
        Ok(())
    }
}

/// Not always the workload's: a RayService makes Services that belong to its clusters.
fn owner(child: &Child) -> &Value {
    &child.manifest["metadata"]["ownerReferences"][0]
}

fn why_taken(holder: &Meta, owner: &Value) -> String {
    const ADVICE: &str = "delete that object, or use another name";
    match &holder.controller {
        Some(it) if owner["kind"] == *it.kind && owner["name"] == *it.name => format!(
            "the name is still taken by an object of an earlier {} {}, which was deleted; waiting heals this",
            it.kind, it.name
        ),
        _ if holder.is_terminating() => {
            "the name is still taken by an object that is being deleted; waiting heals this"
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
    let filled = child.random_key.map(|key| with_random(&child.manifest, key)).transpose()?;
    serde_json::to_vec(filled.as_ref().unwrap_or(&child.manifest))
        .map_err(|error| ApiError::unanswered(error.to_string()))
}

fn with_random(secret: &Value, key: &str) -> Result<Value, ApiError> {
    let mut bytes = [0; 32];
    getrandom::getrandom(&mut bytes)
        .map_err(|error| ApiError::unanswered(format!("no random bytes: {error}")))?;
    let mut secret = secret.clone();
    secret["stringData"][key] = json!(BASE64_STANDARD.encode(bytes));
    Ok(secret)
}
