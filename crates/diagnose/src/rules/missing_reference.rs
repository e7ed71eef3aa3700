//! `missing-reference`: the workload names an object that does not exist.

use model::diagnosis::Severity;
use model::kind::Key;

use crate::{Evidence, Finding};

pub fn check(evidence: &Evidence) -> Vec<Finding> {
    let finding = |key: &Key| {
        let fix = format!("Create it in namespace {}, or recreate this workload with the right name.", key.namespace);
        Finding::new("missing-reference", Severity::Error, format!("{key} does not exist"), fix)
    };
    evidence.missing.into_iter().map(finding).collect()
}
