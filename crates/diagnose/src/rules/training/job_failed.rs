use model::diagnosis::Severity;

use super::evidence::Progress;
use crate::Finding;
use crate::context::Context;
use crate::rules::Rule;
use crate::rules::ray::job_failed::PAGE;

pub const RULE: Rule = Rule { page: PAGE, check };

fn check(ctx: &Context) -> Vec<Finding> {
    let Progress::Failed(message) = super::progress(ctx) else { return Vec::new() };
    if !ctx.crashes().is_empty() {
        return Vec::new();
    }
    let summary = match message.strip_prefix(&format!("The {} ", ctx.kind)) {
        Some(predicate) => format!("the job {predicate}"),
        None => format!("the job failed: {message}"),
    };
    let remedy = if message.contains("activeDeadlineSeconds") || message.contains("start deadline")
    {
        "Fix what delayed the job, or raise the deadline"
    } else {
        "Correct the cause"
    };
    let fix = format!("{remedy}. Then delete the job, and apply it again.");
    vec![ctx.finding(PAGE, Severity::Error, summary, fix)]
}
