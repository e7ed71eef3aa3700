//! Propagates a child workload's diagnosis to its parent, under the same code.

use model::diagnosis::Severity;

use super::admission_denied;
use crate::context::Context;
use crate::{Child, Finding, Subject};

pub fn check(ctx: &Context) -> Option<Finding> {
    let Child { kind, name, diagnosis, reason } = ctx.child?;
    let (code, severity, summary, fix) = match diagnosis {
        Some(it) => (it.code.clone(), it.severity, &*it.summary, it.fix.clone()),
        // KubeRay's CRDs prune `status.diagnosis`, so fall back to `status.reason`.
        None => {
            let (code, summary) = reason.split_once(": ")?;
            let code = super::all()
                .map(|rule| &rule.page.code)
                .find(|known| known.as_str() == code)?
                .clone();
            let describe = ctx.kubectl(format!("describe {} {name}", kind.name().to_lowercase()));
            (code, Severity::Error, summary, format!("See its Events:{describe}"))
        }
    };
    // The patch must target the parent, which the user wrote, and not the generated child.
    let own_fix = ctx
        .ray
        .cluster
        .filter(|_| code == admission_denied::PAGE.code)
        .and_then(|_| admission_denied::fix_for_pod_security(ctx, summary, false));
    let object = Subject::new(ctx.kind.name(), &ctx.meta.namespace, &ctx.meta.name);
    Some(Finding::new(
        code,
        severity,
        object,
        format!("{kind} {name}: {summary}"),
        own_fix.unwrap_or(fix),
    ))
}
