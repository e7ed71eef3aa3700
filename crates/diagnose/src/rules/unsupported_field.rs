//! `unsupported-field`: the spec asks for something that this release does not do.

use model::diagnosis::Severity;

use crate::{Evidence, Finding};

const CODE: &str = "unsupported-field";

/// One finding names them all, since status has room for only one.
pub fn check(evidence: &Evidence) -> Vec<Finding> {
    let Some(ray) = evidence.ray else { return Vec::new() };
    let fields = ray.spec.unsupported(ray.path, ray.meta);
    let Some(first) = fields.first() else { return Vec::new() };
    let named: Vec<_> = fields.iter().map(|field| format!("{} ({})", field.path, field.feature)).collect();
    let summary = format!("Heliostat does not implement {}", named.join(", "));
    vec![if first.blocks {
        let fix = format!("Remove {} if the cluster may run without {}.", first.path, first.feature);
        Finding::new(CODE, Severity::Error, summary + ", and creates no pod without it", fix)
    } else {
        let fix = format!("Remove {} to accept that.", first.path);
        Finding::new(CODE, Severity::Warning, summary + "; the cluster runs without it", fix)
    }]
}
