//! `invalid-spec`: the object breaks a rule, or does not decode.

use model::diagnosis::Severity;
use model::workload::Violation;

use crate::{Evidence, Finding};

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    let finding = |Violation { path, problem, fix }: &Violation| {
        Finding::new("invalid-spec", Severity::Error, format!("{path} {problem}"), fix)
    };
    evidence.violations.iter().map(finding).collect()
}
