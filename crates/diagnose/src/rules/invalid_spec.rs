use model::diagnosis::{Code, Severity};
use model::workload::Violation;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::INVALID_SPEC,
    title: "The spec is invalid",
    text: "\
A field has an invalid value, or conflicts with another field. The summary starts with the field's
path.

While a workload is invalid, the operator neither creates nor deletes its children. The workload
continues when you correct it.

A RayJob that is invalid when it is created ends immediately, so that queues and workflow engines
do not wait for it. If Kueue or a controller such as Flyte manages that RayJob, delete it and
create it again.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let finding = |Violation { path, problem, fix }: &Violation| {
        ctx.finding(PAGE, Severity::Error, format!("{path} {problem}"), fix).at(path)
    };
    ctx.violations.iter().map(finding).collect()
}
