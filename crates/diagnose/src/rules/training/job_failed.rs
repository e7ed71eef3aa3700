use model::diagnosis::Severity;

use super::evidence::Progress;
use crate::Finding;
use crate::context::Context;
use crate::rules::ray::job_failed::PAGE;
use crate::rules::{Rule, cancelled};

pub const RULE: Rule = Rule { page: PAGE, check };

fn check(ctx: &Context) -> Vec<Finding> {
    let Progress::Failed(message) = super::progress(ctx) else { return Vec::new() };
    if let Some(cancelled) = cancelled::instead_of_failure(ctx, message) {
        return vec![cancelled];
    }
    if !ctx.crashes().is_empty() {
        return Vec::new();
    }
    let summary = match message.strip_prefix(&format!("The {} ", ctx.kind)) {
        Some(predicate) => format!("the job {predicate}"),
        None if message.starts_with("jobset failed") => message.to_owned(),
        None => format!("the job failed: {message}"),
    };
    let remedy =
        if ["activeDeadlineSeconds", "start deadline", "specified deadline", "active deadline"]
            .iter()
            .any(|it| message.contains(it))
        {
            "Fix what delayed the job, or raise the deadline"
        } else {
            "Correct the cause"
        };
    let fix = format!("{remedy}. Then delete the job, and apply it again.");
    vec![ctx.finding(PAGE, Severity::Error, summary, fix)]
}
