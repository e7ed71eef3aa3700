//! Writes and watches that the API server rejected.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::kind::Kind;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

impl Verb {
    /// The verb as it appears in Event reasons.
    pub fn name(self) -> &'static str {
        match self {
            Verb::Create => "Create",
            Verb::Update => "Update",
            Verb::Delete => "Delete",
        }
    }
}

impl fmt::Display for Verb {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name().to_lowercase())
    }
}

/// A write that failed and is still in the plan.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Refusal {
    pub verb: Verb,
    pub kind: Kind,
    pub name: String,
    /// The child's role as it appears in Event reasons, such as `HeadPod` or `Service`.
    pub role: String,
    /// The HTTP status, or 0 if there was no response.
    pub code: u16,
    pub message: String,
}

/// A request that RBAC denied. The API server gives these details only in its message.
#[derive(Debug, PartialEq)]
pub struct Denial<'a> {
    pub user: &'a str,
    pub verb: &'a str,
    /// With the subresource, as in `pods/log`.
    pub resource: &'a str,
    pub group: &'a str,
    /// Empty at the cluster scope.
    pub namespace: &'a str,
}

impl Denial<'_> {
    pub fn parse(message: &str) -> Option<Denial<'_>> {
        let (before, rest) = message.split_once("\" cannot ")?;
        let (verb, rest) = rest.split_once(" resource \"")?;
        let (resource, rest) = rest.split_once('"')?;
        let quoted_after = |mark| {
            rest.split_once(mark).and_then(|(_, rest)| rest.split('"').next()).unwrap_or_default()
        };
        Some(Denial {
            user: before.rsplit('"').next()?,
            verb,
            resource,
            group: quoted_after(" in API group \""),
            namespace: quoted_after(" in the namespace \""),
        })
    }
}

/// A kind that the operator cannot watch. The cache of that kind is incomplete, so the operator
/// must not act on it.
#[derive(Clone, Debug, PartialEq)]
pub struct Unwatchable {
    pub kind: Kind,
    pub cause: UnwatchableCause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum UnwatchableCause {
    NotInstalled,
    /// Holds the API server's message.
    Forbidden(String),
}

impl Unwatchable {
    pub fn summary(&self) -> String {
        let resource = self.kind.resource();
        match &self.cause {
            UnwatchableCause::NotInstalled => format!("the CRD {resource} is not installed"),
            UnwatchableCause::Forbidden(message) => {
                format!("the operator may not watch {resource}: {message}")
            }
        }
    }

    pub fn fix(&self) -> String {
        match self.cause {
            UnwatchableCause::NotInstalled if !self.kind.is_workload() => {
                format!(
                    "Install the project that serves {}, or turn off the feature that needs it.",
                    self.kind.group()
                )
            }
            UnwatchableCause::NotInstalled => {
                "Run `heliostat crds --apply`. No restart is needed.".to_owned()
            }
            UnwatchableCause::Forbidden(_) => format!(
                "Grant the operator's service account list and watch on {}, as its chart does. No restart is needed.",
                self.kind.resource()
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_is_read_from_the_api_servers_message() {
        let message = r#"pods "a" is forbidden: User "ann" cannot get resource "pods/log" in API group "" in the namespace "ml""#;
        let expected =
            Denial { user: "ann", verb: "get", resource: "pods/log", group: "", namespace: "ml" };
        assert_eq!(Denial::parse(message), Some(expected));
        assert_eq!(Denial::parse(r#"pods "a" is forbidden: exceeded quota"#), None);
    }
}
