use model::diagnosis::{Code, Severity};

use crate::case::Case;
use crate::read::objects::text;
use crate::{Finding, Page, Subject};

pub const PAGE: Page = Page {
    code: Code::new("kubernetes-unsupported"),
    title: "The API server is too old",
    text: "\
Heliostat needs Kubernetes 1.29 or later: its CRDs use validation rules, which became stable there. On an older server
the CRDs may be refused, or admit what they should not.",
};

const OLDEST_MINOR: u32 = 29;

pub fn check(case: &Case) -> Option<Finding> {
    let version = text(&case.get("/version".to_owned(), &["gitVersion"])?.ok()?["gitVersion"]);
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
