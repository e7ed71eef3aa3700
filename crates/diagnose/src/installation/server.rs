use model::diagnosis::{Code, Severity};
use serde::Deserialize;

use crate::context::Context;
use crate::{Finding, Page, Subject};

pub const PAGE: Page = Page {
    code: Code::new("kubernetes-unsupported"),
    title: "The API server is too old",
    text: "\
Heliostat needs Kubernetes 1.29 or later, because its CRDs use CEL validation rules, which became
stable in 1.29. An older API server may reject the CRDs, or accept invalid objects.",
};

const OLDEST_MINOR: u32 = 29;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Version<'a> {
    git_version: &'a str,
}

pub fn check(ctx: &Context) -> Option<Finding> {
    let version = ctx.get::<Version>("/version".to_owned(), &["gitVersion"])?.ok()?.git_version;
    let minor: u32 = version.strip_prefix("v1.")?.split('.').next()?.parse().ok()?;
    let summary =
        format!("the API server is {version}, and Heliostat needs 1.{OLDEST_MINOR} or later");
    let finding = Finding::new(
        PAGE.code,
        Severity::Error,
        Subject::default(),
        summary,
        "Upgrade Kubernetes.",
    );
    (minor < OLDEST_MINOR).then_some(finding)
}
