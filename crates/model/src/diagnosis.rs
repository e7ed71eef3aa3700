//! `status.diagnosis`: why a workload waits, and what to do.

use std::borrow::Cow;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::kind::Kind;
use crate::meta::Meta;
use crate::time::Time;

/// On a workload: `true` lets its status and Events quote pod logs. People who may read the status
/// may not be allowed to read the logs.
pub const LOGS_IN_STATUS: &str = "heliostat.dev/logs-in-status";

/// Whether the workload's status and Events may quote its pods' logs.
pub fn quotes_logs(workload: &Meta, default: bool) -> bool {
    workload.annotation(LOGS_IN_STATUS).map_or(default, |value| value.eq_ignore_ascii_case("true"))
}

/// The root cause of whatever is wrong. Absent when all is well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    /// A stable name for the kind of fault.
    #[schemars(with = "String")]
    pub code: Code,
    /// `error` stops the workload, `warning` degrades it, and `note` is worth knowing.
    pub severity: Severity,
    /// What is wrong.
    pub summary: String,
    /// What to do about it.
    pub fix: String,
    /// When a fault with this code was first seen.
    pub since: Time,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

/// Names a kind of fault, such as `dns-failure`. Not an enum, since each rule defines its own code
/// and a stored code may come from a later release.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Code(Cow<'static, str>);

/// The codes that are used outside the rule that reports them.
impl Code {
    pub const COLLECTIVE_FAILED: Code = Code::new("collective-failed");
    pub const COMPETING_WRITERS: Code = Code::new("competing-writers");
    pub const DELETION_BLOCKED: Code = Code::new("deletion-blocked");
    pub const EDIT_NOT_APPLIED: Code = Code::new("edit-not-applied");
    pub const HARDWARE_FAULT: Code = Code::new("hardware-fault");
    pub const INVALID_SPEC: Code = Code::new("invalid-spec");
    pub const JOB_FAILED: Code = Code::new("job-failed");
    pub const NO_PROGRESS: Code = Code::new("no-progress");
    pub const NODE_LOST: Code = Code::new("node-lost");
    pub const NODE_SUSPECT: Code = Code::new("node-suspect");
    pub const OPERATOR_ABSENT: Code = Code::new("operator-absent");
    pub const OPERATOR_DUPLICATED: Code = Code::new("operator-duplicated");
    pub const OPERATOR_FAILING: Code = Code::new("operator-failing");
    pub const OPERATOR_FORBIDDEN: Code = Code::new("operator-forbidden");
    pub const PODS_OUTDATED: Code = Code::new("pods-outdated");
    pub const QUEUED: Code = Code::new("queued");
    pub const RENDEZVOUS_FAILED: Code = Code::new("rendezvous-failed");
    pub const RESOURCES_HELD: Code = Code::new("resources-held");
    pub const RESTART_LOOP: Code = Code::new("restart-loop");
    pub const TRAINING_STALLED: Code = Code::new("training-stalled");
    pub const TRAINS_ALONE: Code = Code::new("trains-alone");
    pub const UNSCHEDULABLE: Code = Code::new("unschedulable");
}

impl Code {
    pub const fn new(code: &'static str) -> Code {
        Code(Cow::Borrowed(code))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The code in CamelCase, unless the upstream operators have their own reason for the fault.
    pub fn event_reason(&self, workload: Kind) -> String {
        if *self == Code::INVALID_SPEC {
            return format!("Invalid{workload}Spec");
        }
        let capitalized = |word: &str| {
            word.chars()
                .take(1)
                .flat_map(char::to_uppercase)
                .chain(word.chars().skip(1))
                .collect::<String>()
        };
        self.0.split('-').map(capitalized).collect()
    }

    /// A copy that is safe to print. Anyone who can write a status or a bundle can choose the code.
    pub fn sanitized(&self) -> Code {
        Code(text::line(&self.0, 63).into())
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Diagnosis {
    /// Whether the summary mentions this pod. The stored diagnosis has no separate field for the
    /// pod.
    pub fn names_pod(&self, pod: &str) -> bool {
        text::has_name(&self.summary, pod)
    }

    /// `code: summary`, for the status fields that the upstream operators' clients show. `None` for
    /// a note.
    pub fn headline(&self) -> Option<String> {
        (self.severity != Severity::Note).then(|| format!("{}: {}", self.code, self.summary))
    }
}
