use model::diagnosis::Severity;
use model::refusal::UnwatchableCause;

use super::Rule;
use crate::case::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: "crd-missing",
    title: "A CRD is not installed",
    text: "\
The API server does not serve one of the kinds. The operator serves the others, and picks this one up within seconds of
its installation, with no restart. KubeRay, by contrast, crash-loops until all of its CRDs are there.

Install them with `heliostat crds | kubectl apply -f -`.",
};

fn check(case: &Case) -> Vec<Finding> {
    let missing = case.unwatchable.filter(|kind| kind.cause == UnwatchableCause::NotInstalled);
    missing.map(|kind| case.finding(PAGE, Severity::Error, kind.summary(), kind.fix())).into_iter().collect()
}
