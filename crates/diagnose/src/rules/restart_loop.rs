use model::diagnosis::{Code, Severity};
use model::restarts::STABLE_SECONDS;

use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::RESTART_LOOP,
    title: "Pods failed and were replaced",
    text: "\
The operator replaced pods that had failed. The summary gives the number of restarts and the cause
of the latest one, which would otherwise be lost with the deleted pod. The delay before each
restart doubles, up to one minute.

One restart is a note, and two are a warning. Three or more are an error, unless a pod from before
the latest restart is still ready. The finding clears after ten minutes without a restart.",
};

const LOOP_THRESHOLD: u32 = 3;

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(restarts) = ctx.restarts.filter(|it| !ctx.has_elapsed(it.at, STABLE_SECONDS)) else {
        return Vec::new();
    };
    let has_survivor =
        ctx.live_pods().any(|pod| pod.is_ready() && pod.meta.creation_timestamp < restarts.at);
    let (severity, how_often) = match restarts.count {
        0 => return Vec::new(),
        1 => (Severity::Note, "once".to_owned()),
        count if count < LOOP_THRESHOLD || has_survivor => {
            (Severity::Warning, format!("{count} times in a row"))
        }
        count => (Severity::Error, format!("{count} times in a row")),
    };
    let summary = format!("pods were replaced {how_often}; the latest cause: {}", restarts.cause);
    let fix = "Fix that cause. To see the next failure as it happens:".to_owned()
        + &ctx.heliostat("logs", " -f");
    vec![ctx.finding(PAGE, severity, summary, fix)]
}
