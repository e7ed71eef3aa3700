//! Reports a job that is waiting for Volcano to admit its PodGroup. The job has no pods yet, so the
//! shared rule does not see it.

use model::diagnosis::Severity;
use serde::Deserialize;
use serde_json::Value;

use super::evidence::Progress;
use crate::Finding;
use crate::context::{Context, OVERDUE_SECONDS};
use crate::read::api::Conditions;
use crate::read::json::decode;
use crate::rules::Rule;
use crate::rules::queued::PAGE;

pub const RULE: Rule = Rule { page: PAGE, check };

/// Volcano's scheduler runs every second.
const ADMISSION_SECONDS: i64 = 3;
/// Volcano reports this for every PodGroup without pods, whatever the cause.
const BOILERPLATE: &str = "tasks in gang unschedulable";

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodGroupSpec<'a> {
    #[serde(borrow)]
    queue: Option<&'a str>,
}

fn check(ctx: &Context) -> Vec<Finding> {
    let Progress::Queued(group) = super::progress(ctx) else { return Vec::new() };
    if !ctx.has_elapsed(group.meta.creation_timestamp, ADMISSION_SECONDS) {
        return Vec::new();
    }
    let (spec, status) = (group.spec_json(), Value::Object(group.status_json()));
    let queue = decode::<PodGroupSpec>(&spec).queue.unwrap_or("default");
    let describe =
        ctx.kubectl(format!("describe podgroups.scheduling.volcano.sh {}", group.meta.name));
    let (conditions, events) =
        (decode::<Conditions>(&status).conditions, ctx.events(&group.meta).unwrap_or_default());
    let is_unseen = conditions.is_empty() && events.is_empty();
    if is_unseen && ctx.has_elapsed(group.meta.creation_timestamp, OVERDUE_SECONDS) {
        let summary =
            format!("Volcano's scheduler has not looked at the job, which is in its queue {queue}");
        let fix = format!(
            "Check that Volcano's scheduler is running, and that the queue exists and is \
             open:{describe}"
        );
        return vec![ctx.finding(PAGE, Severity::Warning, summary, fix)];
    }
    let holding = conditions.iter().filter(|it| it.status == "True").map(|it| it.message);
    let mut reasons = events.iter().map(|(_, message)| *message).chain(holding);
    let reason =
        reasons.find(|it| !it.is_empty() && !it.contains(BOILERPLATE)).map(|it| format!(": {it}"));
    let summary = format!("waiting in Volcano's queue {queue}{}", reason.unwrap_or_default());
    vec![ctx.finding(
        PAGE,
        Severity::Note,
        summary,
        format!("Wait for capacity, or see Volcano's reason:{describe}"),
    )]
}
