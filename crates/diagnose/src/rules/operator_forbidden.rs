use model::diagnosis::{Code, Severity};
use model::refusal::UnwatchableCause;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::OPERATOR_FORBIDDEN,
    title: "The operator lacks a permission",
    text: "\
RBAC denies the operator's service account a permission that it needs. Usually its Role was edited
by hand, or comes from an older release.

Grant only the verb and resource that the summary names. Heliostat picks up the change within
seconds, without a restart.",
};

const PHRASES: &[&str] = &[
    "\" cannot create resource",
    "\" cannot patch resource",
    "\" cannot delete resource",
    "\" cannot get resource",
    "you can't set finalizers on",
    "attempting to grant RBAC permissions",
];

fn check(ctx: &Context) -> Vec<Finding> {
    let unwatchable = ctx.unwatchable.filter(|kind| kind.cause != UnwatchableCause::NotInstalled);
    let watch =
        unwatchable.map(|kind| ctx.finding(PAGE, Severity::Error, kind.summary(), kind.fix()));
    let fix = "Grant the operator's service account that permission, as its chart does.";
    watch
        .into_iter()
        .chain(ctx.rejected_writes(PHRASES).iter().map(|refused| refused.finding(ctx, PAGE, fix)))
        .collect()
}
