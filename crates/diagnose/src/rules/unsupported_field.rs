use model::diagnosis::Severity;

use super::Rule;
use crate::evidence::Case;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: "unsupported-field",
    title: "The spec asks for something that this release does not do",
    text: "\
The API accepts every field of KubeRay 1.7, and Heliostat does not act on all of them.

Where running without the feature would expose the cluster or lose its state (`authOptions`, `tlsOptions`,
`networkPolicy`, fault tolerance), this is an error and no pod is created. Otherwise it is a warning, and the cluster
runs without the feature.",
};

/// One finding names them all, since status has room for only one.
fn check(case: &Case) -> Vec<Finding> {
    let Some(ray) = case.ray else { return Vec::new() };
    let fields = ray.spec.unsupported(ray.path, case.meta);
    let Some(first) = fields.first() else { return Vec::new() };
    let named: Vec<_> = fields.iter().map(|field| format!("{} ({})", field.path, field.feature)).collect();
    let summary = format!("Heliostat does not implement {}", named.join(", "));
    let finding = if first.blocks {
        let fix = format!("Remove {} if the cluster may run without {}.", first.path, first.feature);
        case.finding(PAGE, Severity::Error, summary + ", and creates no pod without it", fix)
    } else {
        let fix = format!("Remove {} to accept that.", first.path);
        case.finding(PAGE, Severity::Warning, summary + "; the cluster runs without it", fix)
    };
    vec![finding.at(&first.path)]
}
