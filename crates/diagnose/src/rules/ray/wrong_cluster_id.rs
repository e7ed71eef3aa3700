use model::diagnosis::{Code, Severity};

use crate::context::Context;
use crate::read::mentions;
use crate::rules::Rule;
use crate::{Finding, Page};

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("wrong-cluster-id"),
    title: "Ray workers belong to another head",
    text: "\
A Ray head that starts without its old state gets a new cluster id, and refuses the workers of the
old head with `WrongClusterID`. Such a worker's pod is ready, but runs no task. It usually exits
within a minute, and then joins the new head. If this goes on, the head Service selects two heads,
or another cluster's workers use this head's address.

This is found in the log of a crashed worker and, while a RayJob runs, in the head's
`gcs_server.out`.",
};

const PHRASES: &[&str] =
    &["WrongClusterID", "Wrong cluster ID token", "GCS returned an authentication error"];
const FIX: &str = "Delete the workers that are older than the head. Check that the head Service \
                   has only one endpoint:";

fn check(ctx: &Context) -> Vec<Finding> {
    let fix = || FIX.to_owned() + &ctx.kubectl("get endpointslices");
    let crash = ctx.crashes().iter().find(|crash| crash.line_with(PHRASES).is_some());
    let of_crash = crash.filter(|_| ctx.ray.status.is_some()).map(|crash| {
        let summary = format!("{} belongs to another head (WrongClusterID)", crash.describe());
        crash.finding(ctx, PAGE, summary, fix())
    });
    let of_head = || {
        let head = ctx.job_head()?;
        let log = head.log(&head.dashboard.ip, "gcs_server.out")?;
        let summary = format!(
            "head pod {} keeps refusing workers that belong to another head (WrongClusterID)",
            head.dashboard.pod
        );
        let is_refusing = mentions(log.trim_end().lines().next_back()?, PHRASES);
        is_refusing.then(|| ctx.finding(PAGE, Severity::Warning, summary, fix()))
    };
    Vec::from_iter(of_crash.or_else(of_head))
}
