//! Asks the API server whether it would accept an object. Nothing is stored.

use http::Method;
use model::kind::{Key, Kind};
use serde_json::{Value, json};

use crate::api::{Api, Body, collection_path, escaped};
use crate::error::ApiError;

impl Api {
    /// The child as it would be stored, with defaults and webhooks' edits. `user` is impersonated.
    ///
    /// A name, address or node port that the same owner's child already holds is no refusal.
    pub async fn dry_run(&self, kind: Kind, manifest: &Value, user: Option<&str>) -> Result<Value, ApiError> {
        let api = self.impersonating(user);
        let key = key_of(kind, manifest);
        let path = collection_path(kind, Some(&key.namespace)) + "?dryRun=All";
        let sent = without_future_owners(manifest.clone());
        match api.call(Method::POST, &path, Body::Json(&sent)).await {
            Ok(stored) => serde_json::from_slice(&stored).map_err(ApiError::caused_by),
            Err(error) if is_taken(&error) && self.has_same_owner(&key, manifest).await => Ok(sent),
            Err(error) => Err(error),
        }
    }

    /// Whether `kubectl apply` of a user's own object would pass, be it new or not. `true` if it exists.
    pub async fn dry_run_apply(&self, kind: Kind, manifest: &Value) -> Result<bool, ApiError> {
        let key = key_of(kind, manifest);
        let collection = collection_path(kind, Some(&key.namespace));
        match self.call(Method::POST, &format!("{collection}?dryRun=All"), Body::Json(manifest)).await {
            Err(error) if error.is_conflict() => {
                let path = format!("{collection}/{}?dryRun=All", escaped(&key.name));
                let patched = self.call(Method::PATCH, &path, Body::MergePatch(manifest)).await;
                // With no such object, the conflict came from admission.
                patched.map(|_| true).map_err(|second| if second.is_not_found() { error } else { second })
            }
            created => created.map(|_| false),
        }
    }

    /// The name that the API server knows the caller by.
    pub async fn own_name(&self) -> Option<String> {
        let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
        let reply = self.call(Method::POST, "/apis/authentication.k8s.io/v1/selfsubjectreviews", Body::Json(&review));
        let review: Value = serde_json::from_slice(&reply.await.ok()?).ok()?;
        review["status"]["userInfo"]["username"].as_str().map(str::to_owned)
    }

    async fn has_same_owner(&self, key: &Key, manifest: &Value) -> bool {
        let Ok(holder) = self.get(key).await else { return false };
        let wanted = &manifest["metadata"]["ownerReferences"][0];
        holder.meta().controller.as_ref().is_some_and(|it| wanted["kind"] == *it.kind && wanted["name"] == *it.name)
    }
}

fn key_of(kind: Kind, manifest: &Value) -> Key {
    let field = |name: &str| manifest["metadata"][name].as_str().unwrap_or_default();
    Key::new(kind, field("namespace"), field("name"))
}

fn is_taken(error: &ApiError) -> bool {
    error.is_conflict() || error.message.contains("is already allocated")
}

/// An owner without a UID is invalid, and a made-up one fails webhooks that look it up.
fn without_future_owners(mut manifest: Value) -> Value {
    if let Some(Value::Array(owners)) = manifest.pointer_mut("/metadata/ownerReferences") {
        owners.retain(|owner| owner["uid"] != "");
    }
    manifest
}
