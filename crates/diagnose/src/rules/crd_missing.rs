use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::refusal::{Unwatchable, UnwatchableCause};

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("crd-missing"),
    title: "A CRD is not installed",
    text: "\
The CRD of a kind is not installed. Heliostat keeps serving the other kinds, and starts serving
this one within seconds of its installation, without a restart. KubeRay, in contrast, crash-loops
until all of its CRDs are installed.

Install Heliostat's CRDs with `heliostat crds --apply`. Some features also need the
CRDs of another project: the Gateway API, cert-manager, or a gang scheduler.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let missing = ctx.unwatchable.filter(|kind| kind.cause == UnwatchableCause::NotInstalled);
    missing
        .map(|it| ctx.finding(PAGE, Severity::Error, it.summary(), fix(it)))
        .into_iter()
        .collect()
}

fn fix(missing: &Unwatchable) -> String {
    let project = match missing.kind {
        Kind::GATEWAY | Kind::HTTP_ROUTE => "the Gateway API's CRDs and a controller for them",
        Kind::ISSUER | Kind::CERTIFICATE => "cert-manager",
        Kind::VOLCANO_POD_GROUP => "Volcano",
        Kind::PLUGINS_POD_GROUP => "scheduler-plugins",
        _ => return missing.fix(),
    };
    format!("Install {project}, or stop using the feature that needs it. No restart is needed.")
}
