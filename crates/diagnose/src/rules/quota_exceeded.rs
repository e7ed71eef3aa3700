use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};
use model::diagnosis::Code;

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("quota-exceeded"),
    title: "A ResourceQuota or LimitRange rejected a pod",
    text: "\
The pod would exceed a ResourceQuota, lacks a request or limit that a ResourceQuota requires, or
is outside a LimitRange. The summary quotes the requested, used and allowed amounts. The operator
creates the pods as soon as they fit.

A RayJob's submitter pod also counts. By default it requests 500m of CPU and 200Mi of memory, with
limits of 1 CPU and 1Gi.",
};

const QUOTA: &[&str] = &["exceeded quota", "failed quota", "insufficient quota"];
const LIMIT_RANGE: &[&str] = &["usage per Container", "usage per Pod", "limit to request ratio"];

fn check(ctx: &Context) -> Vec<Finding> {
    let findings = |phrases, advice: &str, kind: &str| {
        let fix = advice.to_owned() + &ctx.kubectl(format!("describe {kind}"));
        ctx.rejected_writes(phrases)
            .iter()
            .map(|refused| refused.finding(ctx, PAGE, &fix))
            .collect::<Vec<_>>()
    };
    [
        findings(
            QUOTA,
            "Ask for less, free some of the quota, or have it raised:",
            "resourcequota",
        ),
        findings(
            LIMIT_RANGE,
            "Bring the containers' requests and limits within the namespace's range:",
            "limitrange",
        ),
    ]
    .concat()
}
