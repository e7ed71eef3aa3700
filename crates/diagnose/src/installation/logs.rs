//! Checks that the operator may read the logs from which it notices a stalled job.

use std::collections::BTreeSet;

use model::diagnosis::{Code, Severity};
use model::kind::Family;

use super::{Installation, Operator, Product};
use crate::context::Context;
use crate::query::Query;
use crate::{Finding, Page};

pub const PAGE: Page = Page {
    code: Code::new("logs-unreadable"),
    title: "The operator may not read logs",
    text: "\
Without the permission `get pods/log`, the operator does not notice a stalled training job, and
`heliostat.dev/stall-timeout` has no effect. Its diagnoses of crashes give only exit codes.
`heliostat doctor` and `heliostat stacks` still work, since they use your own credentials.",
};

/// Each namespace costs an access review.
const MOST_NAMESPACES: usize = 8;

pub fn check(installation: &Installation, ctx: &Context) -> Vec<Finding> {
    let ours = installation.operators_in_scope().filter(|it| it.product == Product::Heliostat);
    ours.filter_map(|operator| check_one(operator, installation, ctx)).collect()
}

fn check_one(operator: &Operator, installation: &Installation, ctx: &Context) -> Option<Finding> {
    let training = installation.in_use.iter().filter(|(kind, namespace)| {
        kind.family() != Some(Family::RAY) && operator.serves(*kind) && operator.watches(namespace)
    });
    let is_denied = |namespace: &&str| {
        let [user, verb, group, resource, namespace] =
            [&operator.account, "get", "", "pods/log", namespace].map(str::to_owned);
        let answer = ctx.query(Query::Access { user, verb, group, resource, namespace });
        answer.is_some_and(|answer| *answer == Ok(false.into()))
    };
    let namespaces = BTreeSet::from_iter(training.map(|(_, namespace)| *namespace));
    let denied: Vec<_> = namespaces.into_iter().take(MOST_NAMESPACES).filter(is_denied).collect();
    let summary = format!(
        "stall detection is off in namespace {}, because Heliostat may not get pods/log there",
        text::some_of(&denied)
    );
    let fix = "Set the chart's diagnosis.readLogs to true.";
    (!denied.is_empty())
        .then(|| Finding::new(PAGE.code, Severity::Note, operator.subject(), summary, fix))
}
