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
    title: "The leading rank has succeeded, but another rank has not",
    text: "\
After the master or chief succeeds, a training job waits for its other ranks to finish. It waits
for two minutes, or thirty for a TensorFlow evaluator. The annotation
`heliostat.dev/finish-timeout` changes this time. While the job waits, this is a note.

This is a warning if the job succeeded without a rank: the rank was still running at the timeout,
never ran, or failed in a way that the framework tolerates. Any other failure of a rank fails the
job.",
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
                Fate::NeverRan | Fate::Disrupted(_) => {
                    "Check that the leading rank waits for the others, and that they can start."
                        .to_owned()
                }
                Fate::StillRunning => {
                    format!(
                        "Have that rank exit when its work is done. If it needs more time, set \
                         {FINISH_TIMEOUT}."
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
