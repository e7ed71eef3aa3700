use super::Rule;
use crate::context::Context;
use crate::{Finding, Page};
use model::diagnosis::Code;

pub const RULE: Rule = Rule { page: PAGE, check };

pub const PAGE: Page = Page {
    code: Code::new("quota-exceeded"),
    title: "A quota or a limit range refused a pod",
    text: "\
A ResourceQuota has no room for the pod, or wants a request or limit that the pod lacks; or a LimitRange forbids its size.
The summary quotes what was asked for, what is used and what is allowed. Pods are created as soon as there is room.

Count the submitter too: it asks for 500m and 200Mi, with limits of 1 and 1Gi.",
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
