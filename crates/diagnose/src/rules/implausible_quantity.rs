use model::diagnosis::{Code, Severity};
use model::quantity::Quantity;
use serde_json::Value;

use super::Rule;
use super::unknown_field::join;
use crate::case::Case;
use crate::read::fit::quantity;
use crate::read::objects::{items, text};
use crate::read::pods::containers;
use crate::read::templates::templates;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("implausible-quantity"),
    title: "A quantity is valid, and cannot be meant",
    text: "\
Kubernetes reads `memory: 512m` as half a byte, `memory: 16` as 16 bytes and `cpu: 500M` as 500 million processors. It
accepts them all, and the pod then fails in a way that does not name the quantity.

This finding names memory, storage or a volume's `sizeLimit` below 1Mi, and more than 10,000 processors. It is a warning for
a request that is too small, with which the pod still runs. A workload that runs well is not examined.",
};

const MOST_CPUS: i64 = 10_000;
/// Longer than a pod takes to be placed.
const PATIENCE_SECONDS: i64 = 10;

fn check(case: &Case) -> Vec<Finding> {
    if !case.meta.uid.is_empty() && !has_troubled_pod(case) {
        return Vec::new();
    }
    let mut findings = Vec::new();
    for template in templates(case.written_spec()) {
        let (path, spec) = (join(&template.path, "spec"), &template.value["spec"]);
        let each = |list: &'static str| {
            let path = &path;
            items(&spec[list])
                .iter()
                .enumerate()
                .map(move |(index, item)| (format!("{path}.{list}[{index}]"), item))
        };
        for (path, container) in each("initContainers").chain(each("containers")) {
            for list in ["limits", "requests"] {
                let (amounts, path) =
                    (&container["resources"][list], format!("{path}.resources.{list}"));
                let severity = if list == "limits" { Severity::Error } else { Severity::Warning };
                for name in ["memory", "ephemeral-storage"] {
                    findings.extend(too_few_bytes(
                        case,
                        join(&path, name),
                        &amounts[name],
                        severity,
                    ));
                }
                findings.extend(too_many_cpus(case, join(&path, "cpu"), &amounts["cpu"]));
            }
        }
        for (path, volume) in each("volumes") {
            let limit = &volume["emptyDir"]["sizeLimit"];
            findings.extend(too_few_bytes(
                case,
                format!("{path}.emptyDir.sizeLimit"),
                limit,
                Severity::Error,
            ));
        }
    }
    findings
}

fn has_troubled_pod(case: &Case) -> bool {
    case.unready_pods().into_iter().any(|pod| {
        let has_crashed = containers(pod)
            .filter_map(|it| it.state.terminated.as_ref())
            .any(|end| end.exit_code != 0);
        has_crashed || case.has_lasted(pod.meta.creation_timestamp, PATIENCE_SECONDS)
    })
}

fn too_few_bytes(
    case: &Case,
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
    Some(case.finding(PAGE, severity, summary, fix).at(path))
}

fn too_many_cpus(case: &Case, path: String, written: &Value) -> Option<Finding> {
    let amount = Some(quantity(written)).filter(|it| it.rounded_up() > MOST_CPUS)?;
    let summary = format!("{path} is {amount}, which means {} processors", amount.as_number());
    Some(
        case.finding(
            PAGE,
            Severity::Error,
            summary,
            "Write processors as 2, or thousandths of one as 500m.",
        )
        .at(path),
    )
}
