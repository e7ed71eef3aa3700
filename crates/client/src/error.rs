//! Why a call failed.

use std::error::Error;
use std::time::Duration;

use diagnose::query::QueryError;
use http::{HeaderMap, header};
use model::kind::Kind;
use model::refusal::Denial;
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
#[error(
    "cannot use the Kubernetes configuration: {0}. Set KUBECONFIG or --kubeconfig, or run in a pod"
)]
pub struct ConnectError(pub(crate) String);

#[derive(Clone, Debug, Default, PartialEq, Deserialize, thiserror::Error)]
#[serde(default)]
#[error("{message}")]
pub struct ApiError {
    /// The HTTP status; 0 if no usable answer came, so that a write may or may not have happened.
    pub code: u16,
    pub message: String,
    /// The `Retry-After` header, or zero if there is none.
    #[serde(skip)]
    pub retry_after: Duration,
}

impl ApiError {
    /// The cap on `Retry-After`. The API server's own values go up to 32 s.
    pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

    pub fn new(code: u16, message: impl Into<String>) -> ApiError {
        ApiError { code, message: message.into(), retry_after: Duration::ZERO }
    }

    pub fn unanswered(message: impl Into<String>) -> ApiError {
        ApiError::new(0, message)
    }

    pub(crate) fn caused_by(error: impl Error) -> ApiError {
        ApiError::unanswered(with_causes(&error))
    }

    pub(crate) fn unreadable(kind: Kind, error: &serde_json::Error) -> ApiError {
        ApiError::unanswered(format!("cannot read a {kind}: {error}"))
    }

    /// Parses an error reply, whose body is a `Status` object or plain text.
    pub(crate) fn from_reply(code: u16, body: &[u8]) -> ApiError {
        let status = serde_json::from_slice::<ApiError>(body)
            .ok()
            .filter(|status| !status.message.is_empty());
        let message = status.map_or_else(
            || format!("HTTP {code}: {}", String::from_utf8_lossy(body)),
            |it| it.message,
        );
        ApiError::new(code, text::line(&message, text::QUOTE_LIMIT))
    }

    pub(crate) fn with_retry_after(self, headers: &HeaderMap) -> ApiError {
        let seconds =
            headers.get(header::RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = Duration::from_secs(seconds.unwrap_or(0)).min(Self::LONGEST_RETRY_AFTER);
        ApiError { retry_after, ..self }
    }

    pub fn is_throttled(&self) -> bool {
        self.code == 429
    }

    pub fn is_not_found(&self) -> bool {
        self.code == 404
    }

    /// The object changed since it was read, or its name is taken.
    pub fn is_conflict(&self) -> bool {
        self.code == 409
    }

    /// Whether the same request may succeed if retried.
    pub fn is_transient(&self) -> bool {
        matches!(self.code, 0 | 404 | 409 | 429 | 500..)
    }
}

/// Causes that the API server distinguishes only in the error message. No other code matches on
/// these phrases.
impl ApiError {
    /// Set if RBAC refused the request.
    pub fn denial(&self) -> Option<Denial<'_>> {
        Denial::parse(&self.message)
    }

    pub fn is_impersonation_denied(&self) -> bool {
        self.denial().is_some_and(|denial| denial.verb == "impersonate")
    }

    /// The caller tried to grant a permission that the caller does not hold.
    pub fn is_escalation(&self) -> bool {
        self.message.contains("attempting to grant RBAC")
    }

    /// The UID precondition failed: a new object has the same name. The message is checked because
    /// admission may also answer 409.
    pub fn is_uid_conflict(&self) -> bool {
        self.is_conflict() && self.message.contains("UID")
    }

    /// A JSON Patch does not fit the object, as when a `test` fails. Validation also answers 422.
    pub(crate) fn is_patch_inapplicable(&self) -> bool {
        self.code == 422 && self.message.contains("due to an error in our request")
    }

    /// A Service's cluster IP or node port is in use.
    pub fn is_address_taken(&self) -> bool {
        self.message.contains("is already allocated")
    }

    pub fn is_namespace_terminating(&self) -> bool {
        self.message.contains("being terminated")
    }

    /// A webhook with side effects refuses dry runs.
    pub fn is_dry_run_unsupported(&self) -> bool {
        self.message.contains("does not support dry run")
    }
}

/// The request could not be built, as for a name with a slash.
impl From<kube::core::request::Error> for ApiError {
    fn from(error: kube::core::request::Error) -> ApiError {
        ApiError::new(400, with_causes(&error))
    }
}

impl From<ApiError> for QueryError {
    fn from(ApiError { code, message, .. }: ApiError) -> QueryError {
        QueryError { code, message }
    }
}

/// Joins an error with its sources. HTTP libraries nest the useful part, such as "connection
/// refused", several sources deep.
pub(crate) fn with_causes(error: &dyn Error) -> String {
    let mut text = error.to_string();
    for cause in
        std::iter::successors(error.source(), |&error| error.source()).map(ToString::to_string)
    {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
