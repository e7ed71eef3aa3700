//! Asks the API server who the caller or a token is, and what a service account may do.

use k8s_openapi::api::authorization::v1::ResourceAttributes;
use model::kind::Kind;
use serde::Deserialize;
use serde_json::json;

use crate::api::Api;
use crate::error::ApiError;

#[derive(Deserialize)]
struct Review {
    status: ReviewStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ReviewStatus {
    allowed: bool,
    user_info: Option<UserInfo>,
    authenticated: bool,
    audiences: Vec<String>,
    user: UserInfo,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct UserInfo {
    username: String,
}

impl Api {
    /// The name that the API server knows the caller by.
    pub async fn own_name(&self) -> Option<String> {
        let kind = Kind::SELF_SUBJECT_REVIEW;
        let review = json!({"apiVersion": kind.api_version(), "kind": kind.name()});
        Some(self.create_as::<Review>(kind, "", &review).await.ok()?.status.user_info?.username)
    }

    /// The name of the token's user, if the token is valid and was issued for this audience.
    pub async fn user_of(&self, token: &str, audience: &str) -> Result<Option<String>, ApiError> {
        let review = json!({"spec": {"token": token, "audiences": [audience]}});
        let Review { status } = self.create_as(Kind::TOKEN_REVIEW, "", &review).await?;
        let is_valid = status.authenticated && status.audiences.iter().any(|it| it == audience);
        Ok(is_valid.then_some(status.user.username))
    }

    /// Whether the caller may do this. `subresource` may be empty.
    pub async fn may(
        &self,
        verb: &str,
        kind: Kind,
        subresource: &str,
        namespace: &str,
    ) -> Result<bool, ApiError> {
        let (group, resource) = (kind.group(), kind.plural());
        let action = json!({"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace});
        let review = json!({"spec": {"resourceAttributes": action}});
        Ok(self
            .create_as::<Review>(Kind::SELF_SUBJECT_ACCESS_REVIEW, "", &review)
            .await?
            .status
            .allowed)
    }

    /// `account` is `system:serviceaccount:NAMESPACE:NAME`.
    pub async fn is_allowed(
        &self,
        account: &str,
        action: &ResourceAttributes,
    ) -> Result<bool, ApiError> {
        let namespace = account.split(':').nth(2).unwrap_or_default();
        let groups = [
            "system:authenticated",
            "system:serviceaccounts",
            &format!("system:serviceaccounts:{namespace}"),
        ];
        let review =
            json!({"spec": {"user": account, "groups": groups, "resourceAttributes": action}});
        Ok(self.create_as::<Review>(Kind::SUBJECT_ACCESS_REVIEW, "", &review).await?.status.allowed)
    }
}
