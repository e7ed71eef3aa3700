use model::diagnosis::{Code, Severity};

use crate::context::Context;
use crate::read::ray::{Driver, Worker, time};
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("workers-killed"),
    title: "Ray's memory monitor keeps killing the job's tasks or actors",
    text: "\
When a pod has used 95% of its memory, Ray kills a worker process there, and runs its task or actor
again. No container exits, so Kubernetes shows nothing, and the job may retry for ever. This is
reported after two kills, until five minutes have passed without one.",
};

const RECENT_SECONDS: i64 = 300;
const FIX: &str = "Raise the pods' memory limit, or run fewer tasks at once in each pod by \
                   requesting more CPUs or memory for each task.";

fn check(ctx: &Context) -> Vec<Finding> {
    Vec::from_iter(ctx.driver().and_then(|driver| killed(ctx, &driver)))
}

fn killed(ctx: &Context, driver: &Driver) -> Option<Finding> {
    // Ray does not record why an actor was restarted.
    let actor = || {
        let restarted = driver.actors()?.rows.into_iter().filter(|actor| actor.crashes() > 0);
        restarted.map(|actor| ("actor", actor.class_name)).min()
    };
    let (kind, name) =
        driver.failed_task("OUT_OF_MEMORY").map(|it| ("task", it.name)).or_else(actor)?;
    let kills = driver.head.list::<Worker>(&[("exit_type", "NODE_OUT_OF_MEMORY")])?;
    let latest = kills.rows.iter().map(|worker| time(worker.end_time_ms)).max()?;
    let is_recent = !ctx.has_elapsed(latest, RECENT_SECONDS);
    let summary = format!(
        "Ray's memory monitor keeps killing workers, and {kind} {} runs again",
        text::line(name, 100)
    );
    (kills.rows.len() > 1 && is_recent).then(|| ctx.finding(PAGE, Severity::Warning, summary, FIX))
}
