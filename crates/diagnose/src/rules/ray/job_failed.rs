use model::diagnosis::{Code, Severity};
use model::ray::dashboard::job_path;
use model::ray::job::SubmissionMode;
use model::ray::job_status::{JobStatus, Stage, without_logs};
use serde::Deserialize;

use crate::context::Context;
use crate::query::Query;
use crate::read::crashes::{QUOTED_LINES, last_lines};
use crate::read::json::decode;
use crate::rules::{Rule, cancelled};
use crate::{Finding, JobEvidence, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::JOB_FAILED,
    title: "The job has failed",
    text: "\
The job ended as `Failed`, and no other code explains why. The summary gives what the operator
observed: the exit code and the exception's type, a runtime environment that could not be set up,
a lost head, or an exceeded deadline.

`heliostat doctor` and `heliostat status KIND/NAME` also quote the end of the job's log, if you
have permission to read it. A failed job does not run again: correct the manifest, delete the job,
and apply the manifest.",
};

/// Ray's description of a job.
#[derive(Default, Deserialize)]
#[serde(default)]
struct JobInfo<'a> {
    message: &'a str,
}

fn check(ctx: &Context) -> Vec<Finding> {
    let Some(job) = ctx.ray.job.filter(|job| job.status.job_deployment_status == Stage::Failed)
    else {
        return Vec::new();
    };
    let status = job.status;
    if let Some(cancelled) = cancelled::instead_of_failure(ctx, &status.message) {
        return vec![cancelled];
    }
    // Another operator, or an earlier release, may have stored log lines in the message.
    let cause = if ctx.quotes_logs && !ctx.is_for_user {
        status.message.clone()
    } else {
        without_logs(&status.message, job.spec)
    };
    let cause = [&*cause, &status.reason, "its status gives no cause"]
        .into_iter()
        .find(|it| !it.is_empty());
    let attempts = if status.failed > 1 {
        format!(" in each of {} attempts", status.failed)
    } else {
        String::new()
    };
    let summary = format!("the job failed{attempts}: {}", cause.unwrap_or_default());

    let is_in_ray = job.dashboard.is_some() && status.job_status != JobStatus::Unseen;
    let has_log = match job.spec.submission_mode {
        SubmissionMode::K8sJob | SubmissionMode::Sidecar => job.submitter_container().is_some(),
        SubmissionMode::Http | SubmissionMode::Interactive => is_in_ray,
    };
    let fix = "Correct the cause, delete the job, and apply it again.".to_owned();
    let fix = if has_log {
        format!("{fix} See its log for details:{}", ctx.heliostat("logs", ""))
    } else {
        fix
    };
    let log = if ctx.is_for_user { end_of_log(ctx, &job, is_in_ray) } else { "" };
    let quoted = last_lines(log, QUOTED_LINES).into_iter().map(|line| format!("log: {line}"));
    vec![ctx.finding(PAGE, Severity::Error, summary, fix).with_evidence(quoted)]
}

/// The tail of the job's log. Tries the submitter, which outlives the cluster, then Ray, and then
/// the job's status.
fn end_of_log<'a>(ctx: &Context<'a>, job: &JobEvidence<'a>, is_in_ray: bool) -> &'a str {
    let from_submitter = || {
        let (pod, container) = job.submitter_container()?;
        ctx.log(pod, container, container.state.running.is_none())?.ok()
    };
    let from_ray = || {
        let (dashboard, path) =
            (job.dashboard.filter(|_| is_in_ray)?.clone(), job_path(&job.status.job_id));
        let info = ctx
            .query(Query::Ray { dashboard, path, keep: vec!["message".to_owned()] })?
            .as_ref()
            .ok()?;
        Some(decode::<JobInfo>(info).message)
    };
    let stored = || job.status.message.split_once('\n').map_or("", |(_, lines)| lines);
    from_submitter().filter(|log| !log.is_empty()).or_else(from_ray).unwrap_or_else(stored)
}
