//! `crd-missing` and `operator-forbidden`: the operator cannot see a kind that the workload needs.

use model::diagnosis::Severity;
use model::refusal::{Unwatchable, UnwatchableCause};

use crate::{Evidence, Finding};

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    let finding = |unwatchable: &Unwatchable| {
        let code = match unwatchable.cause {
            UnwatchableCause::NotInstalled => "crd-missing",
            UnwatchableCause::Forbidden(_) => "operator-forbidden",
        };
        Finding::new(code, Severity::Error, unwatchable.summary(), unwatchable.fix())
    };
    evidence.unwatchable.into_iter().map(finding).collect()
}
