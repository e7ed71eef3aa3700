use model::diagnosis::Severity;
use model::workload::Violation;

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: "invalid-spec",
    title: "The object breaks a rule",
    text: "\
A field cannot be read, or contradicts another. The summary starts with the field's path.

Nothing is created for an invalid object, and nothing that exists is deleted. A new RayJob fails for good, so that queues
and workflows let go of it: correct it and create it again. Any other workload carries on once the edit is corrected.",
};

fn check(case: &Case) -> Vec<Finding> {
    let finding = |Violation { path, problem, fix }: &Violation| {
        case.finding(PAGE, Severity::Error, format!("{path} {problem}"), fix).at(path)
    };
    case.violations.iter().map(finding).collect()
}
