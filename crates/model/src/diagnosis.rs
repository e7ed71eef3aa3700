//! `status.diagnosis`: why a workload waits, and what to do.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::meta::Meta;
use crate::time::Time;

/// On a workload: `true` lets its status and Events quote its pods' logs, which fewer people may be allowed to read.
pub const LOGS_IN_STATUS: &str = "heliostat.dev/logs-in-status";

/// Whether the workload's status and Events may quote its pods' logs.
pub fn quotes_logs(workload: &Meta, default: bool) -> bool {
    workload.annotation(LOGS_IN_STATUS).map_or(default, |value| value.eq_ignore_ascii_case("true"))
}

/// The root cause of whatever is wrong. Absent when all is well.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Diagnosis {
    /// A stable name for the kind of fault.
    pub code: String,
    /// `error` stops the workload, `warning` degrades it, and `note` is worth knowing.
    pub severity: Severity,
    /// What is wrong.
    pub summary: String,
    /// What to do about it.
    pub fix: String,
    /// When a fault with this code was first seen.
    pub since: Time,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
    Note,
}

impl Diagnosis {
    /// The text for the fields that clients made for other operators show. Notes stay out of those.
    pub fn headline(&self) -> Option<String> {
        (self.severity != Severity::Note).then(|| format!("{}: {}", self.code, self.summary))
    }
}
