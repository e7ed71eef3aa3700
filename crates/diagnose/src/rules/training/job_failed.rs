use model::diagnosis::Severity;

use super::evidence::Progress;
use crate::Finding;
use crate::case::Case;
use crate::rules::Rule;
use crate::rules::ray::job_failed::PAGE;

pub const RULE: Rule = Rule { page: PAGE, check };

fn check(case: &Case) -> Vec<Finding> {
    let Progress::Failed(message) = super::progress(case) else { return Vec::new() };
    if !case.crashes().is_empty() {
        return Vec::new();
    }
    let summary = match message.strip_prefix(&format!("The {} ", case.kind)) {
        Some(predicate) => format!("the job {predicate}"),
        None => format!("the job failed: {message}"),
    };
    let remedy = if message.contains("activeDeadlineSeconds") || message.contains("start deadline")
    {
        "Remove what held the job up, or raise the deadline"
    } else {
        "Correct the cause"
    };
    let fix = format!("{remedy}. Then delete the job, and apply it again.");
    vec![case.finding(PAGE, Severity::Error, summary, fix)]
}
