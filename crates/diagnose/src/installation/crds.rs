//! CRDs that are missing, outdated, or left over from Ray's first operator.

use model::diagnosis::{Code, Severity};
use model::kind::{Family, Kind};
use text::some_of;

use super::{Installation, Product};
use crate::context::Context;
use crate::read::crd::{Crd, Schema};
use crate::read::json::decode;
use crate::rules::crd_missing;
use crate::{Finding, Page, Subject};

pub const OUTDATED: Page = Page {
    code: Code::new("crd-outdated"),
    title: "A CRD is older than the operator",
    text: "\
The installed CRD's schema lacks fields that this release supports. The API server silently prunes
those fields from every object, so the operator never sees them. This often follows an operator
upgrade, because Helm does not upgrade the CRDs in a chart's `crds/` folder.

Apply the current CRDs with `heliostat crds | kubectl apply -f -`. Existing objects are kept.

This is a warning if Heliostat serves the kind. Otherwise it is a note, because another operator's
release may be as old as the CRD.

A CRD that has no version `v1` is an error. The exception is the MPI Operator's
`mpijobs.kubeflow.org`, which is a note: Heliostat does not manage those jobs.",
};

pub const LEGACY: Page = Page {
    code: Code::new("legacy-crd"),
    title: "The CRD of Ray's first operator is installed",
    text: "\
The CRD `rayclusters.cluster.ray.io` belongs to the Python operator that KubeRay replaced, and no
current operator uses it. While it is installed, `kubectl get rayclusters` lists its objects
instead of those in `ray.io`, so your clusters appear to be missing.

Deleting the CRD also deletes its objects and their pods. Until you delete it, use
`kubectl get rayclusters.ray.io`.",
};

const LEGACY_NAME: &str = "rayclusters.cluster.ray.io";
const APPLY: &str = "heliostat crds | kubectl apply -f -";
/// How many levels below `spec` are compared. The fields of pod templates are deeper, and vary with
/// the Kubernetes release.
const DEPTH: usize = 2;

pub fn check(installation: &Installation, ctx: &Context) -> Vec<Finding> {
    let kinds = installation.catalog.workloads();
    let served = kinds.filter(|kind| !installation.unserved.contains(kind));
    let outdated = served.filter_map(|kind| outdated(kind, installation, ctx));
    let unserved = installation.unserved.iter().copied().filter(|kind| kind.is_workload());
    let (mut absent, mut wrong_version) = (Vec::new(), Vec::new());
    for kind in unserved {
        match other_versions(kind, ctx) {
            Some(finding) => wrong_version.push(finding),
            None => absent.push(kind),
        }
    }
    let mut families: Vec<Family> =
        installation.catalog.workloads().filter_map(Kind::family).collect();
    families.dedup();
    let missing = families.into_iter().filter_map(|family| missing(family, &absent, installation));
    missing.chain(wrong_version).chain(outdated).chain(legacy(ctx)).collect()
}

fn subject(name: &str) -> Subject {
    Subject::new("CustomResourceDefinition", "", name)
}

fn path(name: &str) -> String {
    format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}")
}

/// Reports the family's missing CRDs if an installed operator needs them, or if no workload CRD is
/// installed at all.
fn missing(family: Family, absent: &[Kind], installation: &Installation) -> Option<Finding> {
    let needing = |kind: Kind| {
        installation.operators_of(kind).map(|it| it.product).filter(move |it| it.needs(kind))
    };
    let has_nothing =
        installation.catalog.workloads().all(|kind| installation.unserved.contains(&kind));
    let is_needed = |kind: &&Kind| has_nothing || needing(**kind).next().is_some();
    let unserved = absent.iter().filter(|kind| kind.family() == Some(family));
    let names: Vec<String> =
        unserved.clone().filter(is_needed).map(|kind| kind.resource()).collect();
    let upstream =
        unserved.flat_map(|kind| needing(*kind)).find(|product| *product != Product::Heliostat);
    let (severity, effect) = match upstream {
        Some(product) => (Severity::Error, format!("; {product} cannot start without them")),
        None if has_nothing => (Severity::Error, String::new()),
        None => (Severity::Warning, "; the other kinds are served".to_owned()),
    };
    let fix = match upstream {
        Some(product) => {
            format!(
                "Install the CRDs of your release of {product}, or Heliostat's, which are \
                 compatible:\n\
                 {APPLY}"
            )
        }
        None => format!("Install them. No restart is needed:\n{APPLY}"),
    };
    let summary = format!("CRDs are not installed: {}{effect}", some_of(&names));
    Some(Finding::new(crd_missing::PAGE.code, severity, subject(names.first()?), summary, fix))
}

/// Reports a CRD that has the kind's name but lacks its version.
fn other_versions(kind: Kind, ctx: &Context) -> Option<Finding> {
    let crd: Crd = ctx.get(path(&kind.resource()), &["spec/versions/*/name"])?.ok()?;
    let versions: Vec<&str> = crd.spec.versions.iter().map(|version| version.name).collect();
    let (severity, whose, fix) = if versions.contains(&"v2beta1") {
        (
            Severity::Note,
            ": it is the MPI Operator's",
            "Keep this CRD, unless you need MPIJobs of version v1.".to_owned(),
        )
    } else {
        (Severity::Error, "", format!("Upgrade the CRDs:\n{APPLY}"))
    };
    let summary =
        format!("{} has {} and no {}{whose}", kind.resource(), versions.join(", "), kind.version());
    (!versions.contains(&kind.version()))
        .then(|| Finding::new(OUTDATED.code, severity, subject(&kind.resource()), summary, fix))
}

fn outdated(kind: Kind, installation: &Installation, ctx: &Context) -> Option<Finding> {
    let spec = "spec/versions/*/schema/openAPIV3Schema/properties/spec";
    let fields = ["properties/*", "properties/*/properties/*", "properties/*/items/properties/*"];
    let keep = fields.map(|field| format!("{spec}/{field}/type"));
    let crd: Crd = ctx
        .get(path(&kind.resource()), &[&keep[0], &keep[1], &keep[2], "spec/versions/*/name"])?
        .ok()?;
    let installed = crd.spec.versions.iter().find(|version| version.name == kind.version())?;
    let ours: Schema = decode(installation.catalog.schema(kind));
    let mut missing_fields = Vec::new();
    let (ours, installed) = (ours.property("spec")?, installed.schema.root.property("spec")?);
    compare("spec", ours, installed, DEPTH, &mut missing_fields);

    let is_ours =
        installation.operators_of(kind).any(|operator| operator.product == Product::Heliostat);
    let summary = format!("the API server drops {} from every {kind}", some_of(&missing_fields));
    let severity = if is_ours { Severity::Warning } else { Severity::Note };
    let finding = Finding::new(
        OUTDATED.code,
        severity,
        subject(&kind.resource()),
        summary,
        format!("Upgrade the CRDs:\n{APPLY}"),
    );
    (!missing_fields.is_empty())
        .then(|| finding.with_evidence([format!("its schema lacks {}", missing_fields.join(", "))]))
}

/// Adds to `lacking` the paths of the fields that only our schema has.
fn compare(
    path: &str,
    ours: &Schema,
    installed: &Schema,
    depth: usize,
    missing_fields: &mut Vec<String>,
) {
    // A schema that lists no fields is taken to preserve unknown fields.
    let Some((fields, known)) = ours.fields().zip(installed.fields()) else { return };
    for (name, field) in fields {
        match known.get(name) {
            None => missing_fields.push(format!("{path}.{name}")),
            Some(known) if depth > 1 => {
                compare(&format!("{path}.{name}"), field, known, depth - 1, missing_fields)
            }
            Some(_) => {}
        }
    }
}

fn legacy(ctx: &Context) -> Option<Finding> {
    ctx.get::<Crd>(path(LEGACY_NAME), &["metadata/name"])?.ok()?;
    let summary = format!(
        "{LEGACY_NAME} is installed, and `kubectl get rayclusters` shows it in place of ray.io's"
    );
    let fix = format!(
        "Check whether the CRD still has objects, and delete it once it has none:\n\
         kubectl get {LEGACY_NAME} -A"
    );
    Some(Finding::new(LEGACY.code, Severity::Warning, subject(LEGACY_NAME), summary, fix))
}
