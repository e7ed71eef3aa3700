use model::diagnosis::{Code, Severity};
use model::kind::Kind;

use super::evidence::Progress;
use crate::context::{Context, OVERDUE_SECONDS};
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("name-in-use"),
    title: "A deleted job with the same name is still terminating",
    text: "\
A training job was deleted and immediately created again. The new job's pods would have the same
names as the old pods and could connect to them, so the job creates nothing until the old pods are
gone. This is a note, and it resolves by itself.

After five minutes it becomes a warning. A finalizer or an unreachable node is then probably
blocking the deletion of the object that the summary names.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let Progress::Leftovers(leftovers) = super::progress(ctx) else { return Vec::new() };
    let pod = leftovers.iter().find(|(kind, _)| *kind == Kind::POD);
    let Some((kind, meta)) = pod.or(leftovers.first()) else { return Vec::new() };
    let finding = if ctx.has_elapsed(ctx.meta.creation_timestamp, OVERDUE_SECONDS) {
        let summary =
            format!("{kind} {} of a deleted {} with this name is still there", meta.name, ctx.kind);
        let describe = ctx.kubectl(format!("describe {} {}", kind.resource(), meta.name));
        let fix = format!(
            "The job starts once that object is gone. Look for a finalizer, or a lost \
             node:{describe}"
        );
        ctx.finding(PAGE, Severity::Warning, summary, fix)
    } else {
        let summary =
            format!("waiting for the pods of a deleted {} with this name to stop", ctx.kind);
        ctx.finding(PAGE, Severity::Note, summary, "Wait. The job starts by itself.")
    };
    vec![finding]
}
