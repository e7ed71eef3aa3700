use model::diagnosis::{Code, Severity};
use model::refusal::UnwatchableCause;

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::OPERATOR_FORBIDDEN,
    title: "The operator lacks a permission",
    text: "\
RBAC denies the operator's service account something that it needs. This is usually a Role that was trimmed by hand, or
that belongs to an older release.

Grant the verb and resource that are named, and no more. Heliostat notices within seconds, with no restart.",
};

const PHRASES: &[&str] = &[
    "\" cannot create resource",
    "\" cannot patch resource",
    "\" cannot delete resource",
    "\" cannot get resource",
    "you can't set finalizers on",
    "attempting to grant RBAC permissions",
];

fn check(case: &Case) -> Vec<Finding> {
    let unwatchable = case.unwatchable.filter(|kind| kind.cause != UnwatchableCause::NotInstalled);
    let watch =
        unwatchable.map(|kind| case.finding(PAGE, Severity::Error, kind.summary(), kind.fix()));
    let fix = "Grant the operator's service account that permission, as its chart does.";
    watch
        .into_iter()
        .chain(case.refused(PHRASES).iter().map(|refused| refused.finding(case, PAGE, fix)))
        .collect()
}
