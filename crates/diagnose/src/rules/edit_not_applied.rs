use model::diagnosis::{Code, Severity};
use text::some_of;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::EDIT_NOT_APPLIED,
    title: "An edit to a job has not taken effect",
    text: "\
An edit to a job takes effect immediately only if no work can be lost, such as before the job
starts. This job had already started or finished, so it keeps its original spec. The summary names
the fields that differ. A running training job picks up the edit the next time that it loses a
rank or is suspended.

To run the edited job, delete the job and apply it again. To keep the job as it is, revert the
edit.",
};

/// An edit of a job's spec that is not in effect.
#[derive(Clone, Copy)]
pub struct IgnoredEdit<'a> {
    /// The paths of the fields that changed.
    pub fields: &'a [String],
    pub has_ended: bool,
}

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(IgnoredEdit { fields, has_ended }) = ctx.ignored_edit else { return Vec::new() };
    let (why, cost) = if has_ended {
        ("has ended", "")
    } else {
        ("is running", ", which loses its unsaved work")
    };
    let fields: Vec<&str> = fields.iter().map(String::as_str).collect();
    let summary =
        format!("the edit of {} is not in effect, because the job {why}", some_of(&fields));
    let delete =
        ctx.kubectl(format!("delete {} {}", ctx.kind.name().to_lowercase(), ctx.meta.name));
    let fix = format!(
        "To run the edited job, delete this one{cost}, and then apply the manifest again:{delete}"
    );
    // As an error, this sorts ahead of the finished job's failure, which the edit was probably
    // meant to fix.
    vec![ctx.finding(
        PAGE,
        if has_ended { Severity::Error } else { Severity::Warning },
        summary,
        fix,
    )]
}
