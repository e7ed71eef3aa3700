use model::diagnosis::{Code, Severity};
use serde::Deserialize;

use crate::context::Context;
use crate::read::crashes::last_lines;
use crate::read::json::text;
use crate::read::ray::{Driver, Row};
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("runtime-env-failed"),
    title: "The runtime environment of a task or an actor cannot be installed",
    text: "\
Ray could not set up the `runtime_env` of a task or an actor, which therefore never ran. The job
goes on, and may wait for that work for ever. `heliostat doctor` quotes the installer's error. If
the job's own `runtimeEnvYAML` cannot be installed, the job fails with `job-failed`.",
};

const ERROR_TYPE: &str = "RUNTIME_ENV_SETUP_FAILED";
const FIX: &str = "Correct the runtime_env, and check that the pods can reach the package index and \
                   the working_dir. It is safer to install packages in the image.";

#[derive(Default, Deserialize)]
#[serde(default)]
struct TaskError<'a> {
    error_message: &'a str,
}

impl<'a> Row<'a> for TaskError<'a> {
    const LISTING: &'static str = "tasks";
    const FIELDS: &'static [&'static str] = &["error_message"];
    const LIMIT: usize = 1;
}

fn check(ctx: &Context) -> Vec<Finding> {
    Vec::from_iter(ctx.driver().and_then(|driver| failed(ctx, &driver)))
}

fn failed(ctx: &Context, driver: &Driver) -> Option<Finding> {
    let actors = driver.actors()?.rows;
    let of_actor = actors.iter().find_map(|actor| {
        let error = actor.death_cause.pointer("/runtime_env_failed_context/error_message")?;
        Some(("actor", actor.class_name, text(error)))
    });
    let of_task = || {
        let task = driver.failed_task(ERROR_TYPE)?;
        let filters =
            [("job_id", driver.job.job_id), ("state", "FAILED"), ("error_type", ERROR_TYPE)];
        let error = ctx.is_for_user.then(|| driver.head.list::<TaskError>(&filters)?.rows.pop());
        Some(("task", task.name, error.flatten().unwrap_or_default().error_message))
    };
    let (kind, name, error) = of_actor.or_else(of_task)?;
    let summary = format!(
        "the runtime environment of {kind} {} could not be installed",
        text::line(name, 100)
    );
    let quoted = last_lines(error, 6).into_iter().map(|line| format!("Ray: {line}"));
    Some(ctx.finding(PAGE, Severity::Warning, summary, FIX).with_evidence(quoted))
}
