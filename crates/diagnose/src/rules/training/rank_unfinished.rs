use model::diagnosis::{Code, Severity};
use model::training::history::Fate;
use model::training::keys::FINISH_TIMEOUT;

use super::evidence::Progress;
use crate::context::Context;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("rank-unfinished"),
    title: "The leading rank has succeeded, and another has not",
    text: "\
A training job waits for its other ranks once the master or chief has succeeded: two minutes, and thirty for a TensorFlow
evaluator. The annotation `heliostat.dev/finish-timeout` sets another time. While the job waits, this is a note.

It is a warning on a job that has succeeded without a rank: one that outlasted the wait, one that never ran, or one whose
failure the framework tolerates. Any other failure fails the job.",
};

/// Most ranks exit within this time of the leading rank.
const USUAL_SECONDS: i64 = 10;

fn check(ctx: &Context) -> Vec<Finding> {
    let finding = match super::progress(ctx) {
        Progress::Finishing(since) if ctx.has_elapsed(since, USUAL_SECONDS) => {
            let summary = "the leading rank has succeeded, and the job waits for the others to end";
            let fix = format!("Wait. To see which pods still run:{}", ctx.heliostat("status", ""));
            ctx.finding(PAGE, Severity::Note, summary, fix)
        }
        Progress::SucceededWithout(unfinished) => {
            let fix = match unfinished.fate {
                Fate::Failed(_) => "Check that the results do not depend on that rank.".to_owned(),
                Fate::NeverRan => {
                    "Check that the leading rank waits for the others, and that they can start."
                        .to_owned()
                }
                Fate::StillRunning => {
                    format!(
                        "Have that rank exit when its work is done. If it needs more time, set {FINISH_TIMEOUT}."
                    )
                }
            };
            ctx.finding(
                PAGE,
                Severity::Warning,
                format!("the job has succeeded, but pod {unfinished}"),
                fix,
            )
        }
        _ => return Vec::new(),
    };
    vec![finding]
}
