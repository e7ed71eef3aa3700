use model::annotations::cancellation;
use model::diagnosis::{Code, Severity};

use crate::context::Context;
use crate::{Finding, Page};

pub const PAGE: Page = Page {
    code: Code::new("cancelled"),
    title: "The job was cancelled",
    text: "\
Someone ran `heliostat cancel`, which sets the annotation `heliostat.dev/cancelled-by`. The job's
status says `Failed`, because the upstream kinds have no other way to end early. Its pods are
stopped, and its record and logs stay.",
};

/// Stands in for `job-failed`, if `message` says that the job failed because it was cancelled.
pub fn instead_of_failure(ctx: &Context, message: &str) -> Option<Finding> {
    let how = cancellation(ctx.meta).filter(|how| message.contains(how))?;
    let fix = "`heliostat rerun` starts a new job with the same spec.";
    Some(ctx.finding(PAGE, Severity::Note, format!("the job {how}"), fix))
}
