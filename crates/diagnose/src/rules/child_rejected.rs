use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};
use model::diagnosis::Code;

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("child-rejected"),
    title: "The API server refused a child",
    text: "\
A write failed for a reason that no other code covers: a template that is not a valid pod, a node port that is taken, a
name that another object holds. The summary quotes the API server. The write is retried at least every 10 seconds, and at
once after an edit.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    ctx.rejected_writes(&[""])
        .iter()
        .map(|refused| refused.finding(ctx, PAGE, fix(refused.message)))
        .collect()
}

fn fix(message: &str) -> &'static str {
    if message.starts_with("Service ")
        && message.contains("Duplicate value")
        && message.contains("8080")
    {
        return "KubeRay adds a port named metrics, 8080, to the head's Service. Give your own port another number.";
    }
    "Remove the cause that is quoted. The request is retried every few seconds."
}
