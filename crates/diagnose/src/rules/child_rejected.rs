use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};
use model::diagnosis::Code;

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("child-rejected"),
    title: "The API server rejected a pod or another child object",
    text: "\
The operator could not write an object that the workload needs, for a reason that no other code
covers. For example, a pod template is invalid, a node port is already allocated, or another
object has the same name. The summary quotes the API server's error.

The operator retries at least every 10 seconds, and immediately after you edit the workload.",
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
        return "KubeRay adds a port named metrics, 8080, to the head's Service. Give your own port \
                another number.";
    }
    "Fix the cause of the quoted error. The request is retried every few seconds."
}
