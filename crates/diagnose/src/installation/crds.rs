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

Apply the current CRDs with `heliostat crds --apply`. Existing objects are kept.

This is a warning if Heliostat serves the kind. Otherwise it is a note, because another operator's
release may be as old as the CRD.

A CRD that has none of the versions that Heliostat serves is an error.",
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
const APPLY: &str = "heliostat crds --apply";
/// How many levels below `spec` are compared. The fields of pod templates are deeper, and vary with
/// the Kubernetes release.
const DEPTH: usize = 2;

pub fn check(installation: &Installation, ctx: &Context) -> Vec<Finding> {
    let kinds = installation.catalog.workloads();
    let served = kinds.filter(|kind| !installation.unserved.contains(kind));
    let is_left_alone = |kind: &Kind| {
        let mut operators = installation.operators_of(*kind);
        kind.yields_to_foreign_crd() && operators.any(|it| it.product != Product::Heliostat)
    };
    let outdated = served
        .filter(|kind| !is_left_alone(kind))
        .filter_map(|kind| outdated(kind, installation, ctx));
    // Only one of two namesakes can be served. If neither is, the default one is missing.
    let is_expected = |kind: &Kind| {
        let other = kind.namesake();
        other.is_none_or(|it| installation.unserved.contains(&it) && *kind == Kind::MPI_JOB)
    };
    let unserved = installation.unserved.iter().copied().filter(|kind| kind.is_workload());
    let unserved = unserved.filter(is_expected);
    let (mut absent, mut wrong_version) = (Vec::new(), Vec::new());
    for kind in unserved {
        match other_versions(kind, ctx) {
            Some(finding) => wrong_version.push(finding),
            None => absent.push(kind),
        }
    }
    let yielding = [Kind::JOB_SET, Kind::TRAIN_JOB, Kind::MPI_JOB_V2].into_iter();
    let foreign = yielding.filter_map(|kind| foreign(kind, installation, ctx));
    let mut families: Vec<Family> =
        installation.catalog.workloads().filter_map(Kind::family).collect();
    families.dedup();
    let missing = families.into_iter().filter_map(|family| missing(family, &absent, installation));
    missing.chain(wrong_version).chain(outdated).chain(foreign).chain(legacy(ctx)).collect()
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
    let mut kinds = installation.catalog.workloads();
    let has_nothing = kinds.all(|kind| installation.unserved.contains(&kind.main()));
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
    let name = kind.resource();
    let summary = format!("{name} has {} and no {}", versions.join(", "), kind.version());
    let fix = format!("Upgrade the CRDs:\n{APPLY}");
    (!versions.contains(&kind.version()))
        .then(|| Finding::new(OUTDATED.code, Severity::Error, subject(&name), summary, fix))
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

/// Reports workloads that Heliostat leaves alone for their CRD, although no controller is in sight.
fn foreign(kind: Kind, installation: &Installation, ctx: &Context) -> Option<Finding> {
    let name = kind.resource();
    let mut running = installation.operators_of(kind).filter(|it| it.replicas > 0).peekable();
    let is_only_ours =
        running.peek().is_some() && running.all(|it| it.product == Product::Heliostat);
    installation.in_use.iter().find(|(used, _)| *used == kind && is_only_ours)?;
    let field = "spec/versions/*/schema/openAPIV3Schema/properties/status/properties/*/type";
    let crd: Crd = ctx.get(path(&name), &[field])?.ok()?;
    let status = crd.spec.versions.first()?.schema.root.property("status")?;
    let summary = format!("{name} is not Heliostat's CRD, so Heliostat leaves {kind}s alone");
    let fix = "Nothing, if their own controller runs. Otherwise let Heliostat take over:\n\
               heliostat crds --apply --take-over";
    let finding = Finding::new(OUTDATED.code, Severity::Warning, subject(&name), summary, fix);
    status.property("diagnosis").is_none().then_some(finding)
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
