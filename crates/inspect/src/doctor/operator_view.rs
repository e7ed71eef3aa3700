//! Combines `doctor`'s own findings with what the operator has written in a workload's status.

use diagnose::{Finding, Subject};
use jiff::Timestamp;
use model::diagnosis::{Code, Diagnosis, Severity};
use model::kind::Key;
use serde_json::json;
use workloads::{Phase, Snapshot, Summary};

/// A running operator sees things that this user may not, such as its own calls failing. So where
/// the two differ and the user's view is partial, the operator's diagnosis wins.
pub fn add_diagnosis(
    findings: &mut Vec<Finding>,
    key: &Key,
    snapshot: &Snapshot,
    is_partial: bool,
) {
    let Some(Diagnosis { code, severity, summary, fix, since }) =
        snapshot.workload(key).and_then(|it| it.diagnosis())
    else {
        return;
    };
    let stored = Finding::new(code, severity, Subject::from(key), summary, fix)
        .with_evidence([format!("the operator has said so in status.diagnosis since {since}")]);
    let has_cause =
        findings.iter().any(|it| it.severity == Severity::Error && it.code != Code::JOB_FAILED);
    match findings.iter_mut().find(|own| own.code == stored.code) {
        Some(own) if is_partial && own.severity != severity => {
            *own = stored.with_evidence(&own.evidence)
        }
        None if !has_cause => {
            // The stored cause is more specific than `JOB_FAILED`, so it replaces that finding.
            findings.retain(|own| own.code != Code::JOB_FAILED || severity != Severity::Error);
            findings.push(stored);
        }
        _ => {}
    }
    findings.sort_by_key(|finding| finding.severity);
}

/// Adds a `JOB_FAILED` finding to a failed job that has no other error, as when the user may not
/// read its pods or cluster.
pub fn add_failure(findings: &mut Vec<Finding>, key: &Key, snapshot: &Snapshot) {
    let stored = snapshot.workload(key).filter(|stored| !stored.meta.is_terminating());
    let failed =
        stored.map(|stored| Summary::of(key.kind, &stored)).filter(|it| it.phase == Phase::Failed);
    if let Some(failed) =
        failed.filter(|_| findings.iter().all(|finding| finding.severity != Severity::Error))
    {
        let summary = format!("the job failed: {}", failed.message);
        let fix = "Correct the cause, delete the job, and apply it again.";
        findings.insert(
            0,
            Finding::new(Code::JOB_FAILED, Severity::Error, Subject::from(key), summary, fix),
        );
    }
}

/// Writes a root cause to `status.diagnosis` in the snapshot, as the operator would, so that the
/// rules of the workload's parent can read it.
pub fn store_root_cause(
    root_cause: Option<&Finding>,
    key: &Key,
    snapshot: &mut Snapshot,
    now: Timestamp,
) {
    let Some(mut status) = snapshot.workload(key).map(|stored| stored.status_json()) else {
        return;
    };
    status.remove("reason");
    status.insert(
        "diagnosis".to_owned(),
        json!(root_cause.map(|it| it.clone().into_diagnosis(None, now.into()))),
    );
    snapshot.set_status(key, &status.into());
}
