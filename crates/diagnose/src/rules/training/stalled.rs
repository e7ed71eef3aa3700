use model::diagnosis::{Code, Severity};
use model::stall::Silence;
use model::training::keys::STALL_TIMEOUT;

use super::evidence::Watched;
use crate::context::Context;
use crate::read::crashes::last_lines;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::TRAINING_STALLED,
    title: "A job that printed steadily has gone silent",
    text: "\
Every pod is running, but no rank has printed for 40 seconds, or for three times the job's longest
pause if that is more. Usually one rank is stuck, and the others wait for that rank in a collective
operation. `heliostat stacks KIND/NAME` shows where each rank is.

Silence proves nothing: the job may be in its first long evaluation or checkpoint. The warning
clears as soon as any rank prints, and a pause of that length is not reported again.

The annotation `heliostat.dev/stall-timeout` makes the operator restart a stalled job.",
};

fn check(ctx: &Context) -> Vec<Finding> {
    let finding = match ctx.ranks.map(|ranks| ranks.output).unwrap_or_default() {
        Watched::Concluded(output) => output.stall().and_then(|stall| stalled(ctx, stall)),
        // A new operator process keeps the finding until it has read the logs itself.
        Watched::Pending if !ctx.is_for_user => {
            ctx.stored_finding().filter(|it| it.code == PAGE.code)
        }
        Watched::Pending | Watched::No => None,
    };
    Vec::from_iter(finding)
}

fn stalled(ctx: &Context, Silence { since, pod, stacks, .. }: &Silence) -> Option<Finding> {
    let last_line = match ctx.live_pods().find(|it| it.meta.name == *pod && ctx.quotes_logs) {
        Some(pod) => {
            last_lines(ctx.log(pod, pod.containers.first()?, false)?.unwrap_or(""), 1).pop()
        }
        None => None,
    };
    let quote = ctx.quoted_suffix(&text::line(last_line.unwrap_or_default(), 200));
    let stacks = stacks.as_ref().map(|stacks| format!("{stacks}; ")).unwrap_or_default();
    let summary = format!(
        "{stacks}the job printed steadily, but no rank has printed since {since}; pod {pod} printed \
         last{quote}"
    );
    let restart = match ctx.meta.annotation(STALL_TIMEOUT) {
        Some(_) => String::new(),
        None => format!("To have a stalled job restarted, set {STALL_TIMEOUT}. "),
    };
    let fix = format!("{restart}See where each rank is:{}", ctx.heliostat("stacks", ""));
    Some(ctx.finding(PAGE, Severity::Warning, summary, fix))
}
