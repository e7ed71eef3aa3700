use model::diagnosis::{Code, Severity};

use crate::context::Context;
use crate::read::ray::{Driver, Worker, time};
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("actor-restarting"),
    title: "An actor of a Ray job keeps dying",
    text: "\
An actor's process has died three times or more, and Ray has restarted the actor each time, as
`max_restarts` allows. Restarts after a preemption do not count. The finding clears once the actor
has lived for five minutes.",
};

const LEAST_CRASHES: u32 = 3;
const RECOVERY_SECONDS: i64 = 300;

fn check(ctx: &Context) -> Vec<Finding> {
    Vec::from_iter(ctx.driver().and_then(|driver| restarting(ctx, &driver)))
}

fn restarting(ctx: &Context, driver: &Driver) -> Option<Finding> {
    let actors = driver.actors()?.rows.into_iter();
    let crashing = actors.filter(|it| it.state != "DEAD" && it.crashes() >= LEAST_CRASHES);
    let actor = crashing.max_by_key(|actor| actor.crashes())?;
    // Only its worker tells when an actor last started.
    if actor.state == "ALIVE" {
        let workers = driver.head.list::<Worker>(&[("pid", &actor.pid.to_string())])?.rows;
        let own = workers.iter().filter(|worker| worker.node_id == actor.node_id);
        if ctx.has_elapsed(own.map(|it| time(it.start_time_ms)).max()?, RECOVERY_SECONDS) {
            return None;
        }
    }
    let summary = format!(
        "actor {} keeps dying, and Ray keeps restarting it",
        text::line(actor.class_name, 100)
    );
    let fix = "Set max_restarts to a small number, so that the job fails. The job's log may say why \
               the actor's process ends:";
    Some(ctx.finding(PAGE, Severity::Warning, summary, fix.to_owned() + &ctx.heliostat("logs", "")))
}
