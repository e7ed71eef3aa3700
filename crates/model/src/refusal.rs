//! What the API server would not do.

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
    /// As Event reasons spell it.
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

/// A write that failed, and that the planner still wants.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    pub verb: Verb,
    pub kind: Kind,
    pub name: String,
    /// What the child is to its workload, as Event reasons spell it: `HeadPod`, `Service`.
    pub role: String,
    /// The HTTP status; 0 if no answer came.
    pub code: u16,
    pub message: String,
}

/// A kind that the operator cannot watch, so that it must not act on what it seems to see.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unwatchable {
    pub kind: Kind,
    pub cause: UnwatchableCause,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum UnwatchableCause {
    NotInstalled,
    /// With the API server's words.
    Forbidden(String),
}

impl Unwatchable {
    pub fn summary(&self) -> String {
        let resource = self.kind.resource();
        match &self.cause {
            UnwatchableCause::NotInstalled => format!("the CRD {resource} is not installed"),
            UnwatchableCause::Forbidden(message) => format!("the operator may not watch {resource}: {message}"),
        }
    }

    pub fn fix(&self) -> String {
        match self.cause {
            UnwatchableCause::NotInstalled if !self.kind.is_workload() => {
                format!("Install the project that serves {}, or turn off the feature that needs it.", self.kind.group())
            }
            UnwatchableCause::NotInstalled => {
                "Run `heliostat crds | kubectl apply -f -`. No restart is needed.".to_owned()
            }
            UnwatchableCause::Forbidden(_) => format!(
                "Grant the operator's service account list and watch on {}, as its chart does. No restart is needed.",
                self.kind.resource()
            ),
        }
    }
}
