//! Asks the API server whether it would accept an object. Nothing is stored.

use kube::api::{Patch, PatchParams, PostParams};
use model::kind::{Key, Kind};
use serde_json::Value;

use crate::api::{Api, Request, collection_of};
use crate::error::ApiError;
use crate::objects::encode;

impl Api {
    /// Dry-runs the create of a child, impersonating `user`. Returns the child as it would be
    /// stored, with defaults and webhook mutations.
    ///
    /// A clash of name, cluster IP or node port is ignored if the child already exists with the
    /// same owner.
    pub async fn dry_run(
        &self,
        kind: Kind,
        manifest: &Value,
        user: Option<&str>,
    ) -> Result<Value, ApiError> {
        let api = self.impersonating(user);
        let key = key_of(kind, manifest);
        let sent = without_future_owners(manifest.clone());
        match api.json(create(&key, &sent)?).await {
            Ok(stored) => Ok(stored),
            Err(error) if is_taken(&error) && self.has_same_owner(&key, manifest).await => Ok(sent),
            Err(error) => Err(error),
        }
    }

    /// Dry-runs `kubectl apply` of a user's object: a create, or a patch if the object exists.
    /// Returns whether it exists.
    pub async fn dry_run_apply(&self, kind: Kind, manifest: &Value) -> Result<bool, ApiError> {
        let key = key_of(kind, manifest);
        match self.call(create(&key, manifest)?).await {
            Err(error) if error.is_conflict() => {
                let params = PatchParams::default().dry_run();
                let patched = self
                    .call(collection_of(&key).patch(&key.name, &params, &Patch::Merge(manifest))?)
                    .await;
                // If the patch finds no object, the create's 409 came from admission.
                patched
                    .map(|_| true)
                    .map_err(|second| if second.is_not_found() { error } else { second })
            }
            created => created.map(|_| false),
        }
    }

    async fn has_same_owner(&self, key: &Key, manifest: &Value) -> bool {
        let Ok(holder) = self.get(key).await else { return false };
        let wanted = &manifest["metadata"]["ownerReferences"][0];
        holder
            .meta()
            .controller
            .as_ref()
            .is_some_and(|it| wanted["kind"] == *it.kind && wanted["name"] == *it.name)
    }
}

fn create(key: &Key, manifest: &Value) -> Result<Request, ApiError> {
    Ok(collection_of(key)
        .create(&PostParams { dry_run: true, field_manager: None }, encode(manifest)?)?)
}

fn key_of(kind: Kind, manifest: &Value) -> Key {
    let field = |name: &str| manifest["metadata"][name].as_str().unwrap_or_default();
    Key::new(kind, field("namespace"), field("name"))
}

fn is_taken(error: &ApiError) -> bool {
    error.is_conflict() || error.is_address_taken()
}

/// Drops references to owners that do not exist yet. A reference without a UID is invalid, and a
/// made-up UID fails webhooks that look the owner up.
fn without_future_owners(mut manifest: Value) -> Value {
    if let Some(Value::Array(owners)) = manifest.pointer_mut("/metadata/ownerReferences") {
        owners.retain(|owner| owner["uid"] != "");
    }
    manifest
}
