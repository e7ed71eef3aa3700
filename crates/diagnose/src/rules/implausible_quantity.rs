use model::diagnosis::{Code, Severity};
use model::quantity::Quantity;
use serde_json::Value;

use super::Rule;
use super::unknown_field::join;
use crate::context::Context;
use crate::read::api::{PodDetails, Resources, quantity};
use crate::read::json::{decode, text};
use crate::read::pods::containers;
use crate::read::templates::templates;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("implausible-quantity"),
    title: "A resource quantity probably has the wrong unit",
    text: "\
Kubernetes reads `memory: 512m` as half a byte, `memory: 16` as 16 bytes, and `cpu: 500M` as 500
million CPUs. It accepts all three, and the pod then fails with an error that does not mention the
quantity.

This is reported for memory, ephemeral storage or a volume's `sizeLimit` below 1Mi, and for more
than 10,000 CPUs. A request that is too small is only a warning, because the pod still runs.
Workloads whose pods are healthy are not checked.",
};

const MAX_CPUS: i64 = 10_000;
/// Longer than a pod normally takes to be scheduled.
const GRACE_SECONDS: i64 = 10;

fn check(ctx: &Context) -> Vec<Finding> {
    if !ctx.meta.uid.is_empty() && !has_troubled_pod(ctx) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for template in templates(ctx.raw_spec()) {
        let (path, spec) =
            (join(&template.path, "spec"), decode::<PodDetails>(template.value).spec);
        let lists = [("initContainers", &spec.init_containers), ("containers", &spec.containers)];
        for (list, containers) in lists {
            for (index, container) in containers.iter().enumerate() {
                let path = format!("{path}.{list}[{index}].resources");
                findings.extend(check_resources(ctx, &path, &container.resources));
            }
        }
        for (index, volume) in spec.volumes.iter().enumerate() {
            let path = format!("{path}.volumes[{index}].emptyDir.sizeLimit");
            findings.extend(too_few_bytes(
                ctx,
                path,
                &volume.empty_dir.size_limit,
                Severity::Error,
            ));
        }
    }
    findings
}

fn check_resources(ctx: &Context, path: &str, resources: &Resources) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (list, amounts, severity) in [
        ("limits", &resources.limits, Severity::Error),
        ("requests", &resources.requests, Severity::Warning),
    ] {
        let path = |name| join(&join(path, list), name);
        for name in ["memory", "ephemeral-storage"] {
            let written = amounts.get(name);
            findings.extend(written.and_then(|it| too_few_bytes(ctx, path(name), it, severity)));
        }
        findings.extend(amounts.get("cpu").and_then(|it| too_many_cpus(ctx, path("cpu"), it)));
    }
    findings
}

fn has_troubled_pod(ctx: &Context) -> bool {
    ctx.unready_pods().into_iter().any(|pod| {
        let has_crashed = containers(pod)
            .filter_map(|it| it.state.terminated.as_ref())
            .any(|end| end.exit_code != 0);
        has_crashed || ctx.has_elapsed(pod.meta.creation_timestamp, GRACE_SECONDS)
    })
}

fn too_few_bytes(
    ctx: &Context,
    path: String,
    written: &Value,
    severity: Severity,
) -> Option<Finding> {
    let amount = Some(quantity(written))
        .filter(|&it| it > Quantity::default() && it < Quantity::mebibytes(1))?;
    let fix = match text(written).strip_suffix('m') {
        Some(number) => format!("Write {number}Mi; the suffix m means a thousandth."),
        None => "Give it a unit such as Mi or Gi.".to_owned(),
    };
    let summary = format!("{path} is {amount}, which means {} bytes", amount.as_number());
    Some(ctx.finding(PAGE, severity, summary, fix).at(path))
}

fn too_many_cpus(ctx: &Context, path: String, written: &Value) -> Option<Finding> {
    let amount = Some(quantity(written)).filter(|it| it.rounded_up() > MAX_CPUS)?;
    let summary = format!("{path} is {amount}, which means {} processors", amount.as_number());
    Some(
        ctx.finding(
            PAGE,
            Severity::Error,
            summary,
            "Write whole CPUs as a plain number, such as 2, or millicores with a lower-case m, \
             such as 500m.",
        )
        .at(path),
    )
}
