use model::diagnosis::{Code, Severity};
use model::workload::Violation;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::INVALID_SPEC,
    title: "The object breaks a rule",
    text: "\
A field cannot be read, or contradicts another. The summary starts with the field's path.

Nothing is created for an invalid object, and nothing that exists is deleted. The workload carries on once it is
corrected. A new RayJob ends at once, so that queues and workflows let go of it; if it has one of those, create it again.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let finding = |Violation { path, problem, fix }: &Violation| {
        ctx.finding(PAGE, Severity::Error, format!("{path} {problem}"), fix).at(path)
    };
    ctx.violations.iter().map(finding).collect()
}
