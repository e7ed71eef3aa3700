//! Server-side dry runs of the children that a workload would get.

use client::{Api, ApiError};
use model::kind::Kind;
use model::refusal::{Refusal, Verb};
use serde_json::Value;
use workloads::render::Planned;

/// The result of the dry run of one manifest.
pub enum Outcome {
    /// As it would be stored.
    Accepted(Value),
    Refused(Refusal),
    /// The request itself was not allowed, or not answered.
    Untried(ApiError),
}

/// The child's manifest, and for a Job also the pod that the Job controller would create.
pub fn manifests(planned: &Planned) -> Vec<(Kind, Value)> {
    let pod = planned.pod().filter(|_| planned.child.kind != Kind::POD).map(|pod| (Kind::POD, pod));
    [(planned.child.kind, planned.child.manifest.clone())].into_iter().chain(pod).collect()
}

/// Dry-runs one manifest, impersonating `user`. An RBAC denial of that user is `Refused`. A denial
/// of the caller says nothing about the child, and is `Untried`.
pub async fn attempt(
    api: &Api,
    planned: &Planned,
    kind: Kind,
    manifest: &Value,
    user: Option<&str>,
) -> Outcome {
    let error = match api.dry_run(kind, manifest, user).await {
        Ok(stored) => return Outcome::Accepted(stored),
        Err(error) if error.is_conflict() && is_found_by_name(kind) => {
            return Outcome::Accepted(manifest.clone());
        }
        Err(error) => error,
    };
    let is_about_caller = error.is_impersonation_denied()
        || (user.is_none() && (error.denial().is_some() || error.is_escalation()));
    if matches!(error.code, 0 | 401 | 429) || is_about_caller || error.is_dry_run_unsupported() {
        return Outcome::Untried(error);
    }
    let ApiError { code, message, .. } = error;
    let name = manifest["metadata"]["name"].as_str().unwrap_or_default().to_owned();
    Outcome::Refused(Refusal {
        verb: Verb::Create,
        kind,
        name,
        role: planned.child.role.to_owned(),
        code,
        message,
    })
}

/// Whether the operator uses an existing child of this kind, whoever created it.
pub fn is_found_by_name(kind: Kind) -> bool {
    matches!(kind, Kind::SERVICE_ACCOUNT | Kind::PERSISTENT_VOLUME_CLAIM)
}

pub fn is_among(planned: &[Planned], kind: &str, name: &str) -> bool {
    planned.iter().any(|it| it.child.kind.name() == kind && it.child.name == name)
}

/// Removes `serviceAccountName` if that account is yet to be created. Admission would reject the
/// pod for the missing account, and hide any other error.
pub fn without_future_account(pod: &mut Value, planned: &[Planned]) {
    let is_future =
        |name: &Value| is_among(planned, "ServiceAccount", name.as_str().unwrap_or_default());
    if let Some(spec) = pod["spec"].as_object_mut() {
        spec.retain(|field, name| field != "serviceAccountName" || !is_future(name));
    }
}
