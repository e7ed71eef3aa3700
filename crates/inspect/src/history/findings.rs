//! What `doctor` says of a workload that is gone, or of an earlier attempt.

use diagnose::{Finding, Subject};
use model::diagnosis::{Code, Diagnosis, Severity};
use model::run::{Attempt, Run, RunResult};

use super::{Records, attempt_of};
use crate::Report;

const QUOTED_LINES: usize = 12;
const QUOTED_EXITS: usize = 4;

/// Without `number`, reports on the run's end.
pub async fn report(records: &Records, run: &Run, number: Option<i32>) -> anyhow::Result<Report> {
    let attempt = number.map(|it| attempt_of(run, it)).transpose()?.or(run.status.attempts.last());
    let (mut report, mut evidence) = (Report::default(), Vec::new());
    if let Some(Attempt { number, result, ended_at, exits, .. }) = attempt {
        let count = run.status.attempt_count;
        evidence.push(format!(
            "from the record of attempt {number} of {count}, which ended at {ended_at}: {result}"
        ));
        evidence.extend(exits.iter().take(QUOTED_EXITS).map(ToString::to_string));
    }
    match records.logs(run, number).await {
        Ok(logs) => {
            let has_traceback =
                logs.iter().find(|it| text::traceback::exception_in(&it.text).is_some());
            if let Some(log) = has_traceback.or(logs.first()) {
                evidence.push(format!("the saved log of {}:", log.source()));
                let lines = text::traceback::excerpt(&log.text, QUOTED_LINES);
                evidence.extend(
                    lines.iter().map(|line| format!("log: {}", text::log::plain_line(line))),
                );
            }
        }
        Err(error) => report.not_checked(format!("{error:#}")),
    }
    let subject = Subject::new(&run.spec.kind, &run.metadata.namespace, &run.spec.name);
    if let Some(Diagnosis { code, severity, summary, fix, .. }) =
        cause(run, attempt, number.is_none())
    {
        report
            .add(Finding::new(code, severity, subject, summary, fix).with_evidence(evidence), None);
    }
    report.scope = text::line(&format!("checked the record {}", run.metadata.name), 300);
    Ok(report)
}

/// The best explanation that the record has of an attempt, or of the run's end.
fn cause(run: &Run, attempt: Option<&Attempt>, is_end: bool) -> Option<Diagnosis> {
    let result = attempt.map_or(run.status.result, |it| it.result);
    let is_bad = matches!(result, RunResult::Failed | RunResult::Disrupted);
    let latest = attempt.and_then(|it| it.diagnoses.iter().rev().min_by_key(|it| it.severity));
    let at_end = run.status.diagnosis.as_ref().filter(|_| is_end);
    let stored = at_end.or(latest.filter(|_| is_bad || !is_end)).cloned();
    let exit = attempt.and_then(|it| it.exits.first());
    let (code, severity) = match result {
        RunResult::Disrupted => (Code::new("preempted"), Severity::Note),
        _ => (Code::JOB_FAILED, Severity::Error),
    };
    let number = attempt.map_or(1, |it| it.number);
    let plain = is_bad.then(|| Diagnosis {
        code,
        severity,
        summary: exit.map(ToString::to_string).unwrap_or_else(|| match is_end {
            true => format!("the job failed: {}", run.status.message),
            false => "the attempt failed".to_owned(),
        }),
        fix: format!(
            "Read the log:\nheliostat logs {} -n {} --attempt {number}",
            run.workload(),
            run.metadata.namespace
        ),
        since: run.updated_at(),
    });
    [stored, plain].into_iter().flatten().min_by_key(|it| it.severity)
}
