//! Past runs, with the latest first.

use std::sync::Arc;

use axum::response::Html;
use inspect::history::words::{duration, hours};
use maud::{Markup, html};
use model::run::Run;

use super::list::no_match;
use super::parts::{bar, result, run_path};
use super::{Filter, Frame};
use crate::feed::Trouble;

const RESULTS: [&str; 5] = ["Failed", "Succeeded", "Cancelled", "Deleted", "Running"];
const WHY_LIMIT: usize = 240;

pub fn matching<'a>(filter: &Filter, runs: &'a [Arc<Run>]) -> Vec<&'a Arc<Run>> {
    let accepts = |run: &&Arc<Run>| {
        let (spec, status) = (&run.spec, &run.status);
        let mut texts =
            vec![&*spec.name, &spec.queue, &spec.owner, &spec.submitted_by, &status.message];
        let diagnoses =
            status.attempts.iter().flat_map(|it| &it.diagnoses).chain(&status.diagnosis);
        texts.extend(diagnoses.flat_map(|it| [it.code.as_str(), &it.summary]));
        filter.accepts(&run.metadata.namespace, &spec.kind, &texts)
    };
    runs.iter().filter(accepts).collect()
}

pub fn form(filter: &Filter, path: &str, runs: &[Arc<Run>]) -> Markup {
    filter.form(path, runs.iter().map(|run| (&*run.metadata.namespace, &*run.spec.kind)))
}

/// What stands in for the runs, or above them.
pub fn notice(frame: &Frame, runs: &[Arc<Run>], trouble: Option<&Trouble>) -> Markup {
    html! {
        @match trouble {
            _ if frame.view.trouble.is_some() => {}
            Some(trouble) => (frame.explain(trouble, "runs")),
            None if runs.is_empty() => div.empty {
                h2 { "No runs yet" }
                p { "A job or a RayCluster appears here when its first attempt ends, and stays after it is deleted." }
            },
            None => {}
        }
    }
}

pub fn page(
    frame: &Frame,
    filter: &Filter,
    all: &[Arc<Run>],
    trouble: Option<Trouble>,
) -> Html<String> {
    let mut runs = matching(filter, all);
    let has_result = |run: &Run, name: &str| run.status.result.to_string() == name;
    let counts =
        RESULTS.map(|name| (name, runs.iter().filter(|run| has_result(run, name)).count()));
    runs.retain(|run| filter.state.is_empty() || has_result(run, &filter.state));
    let (shown, pages) = filter.page_of("runs", &runs);
    let body = html! {
        h1 { "Runs" }
        (form(filter, "runs", all))
        div #list data-live {
            (notice(frame, all, trouble.as_ref()))
            @if !all.is_empty() {
                (filter.states("runs", &counts))
                @if shown.is_empty() { (no_match("runs")) } @else { (table(frame, shown)) (pages) }
            }
        }
    };
    frame.around("Runs", "Runs", body)
}

pub fn table(frame: &Frame, runs: &[&Arc<Run>]) -> Markup {
    html! {
        table.list {
            thead { tr { th { "Result" } th { "Name" } th { "Why" } th { "Time" } th.number { "Attempts" } th.number { "Accel. hours" } th.number { "Ended" } } }
            tbody {
                @for run in runs {
                    @let status = &run.status;
                    tr {
                        td { (result(status.result)) }
                        td.name {
                            a data-row href=(run_path(run)) { (run.spec.name) }
                            small { (run.spec.kind) " in " (run.metadata.namespace) }
                        }
                        td.why {
                            @if let Some(it) = &status.diagnosis { code { (it.code.sanitized()) } " " (text::line(&it.summary, WHY_LIMIT)) }
                            @else { (text::line(&status.message, WHY_LIMIT)) }
                        }
                        td.took { (bar(status.seconds.iter(), status.seconds.total(), duration)) small { (duration(status.seconds.total())) } }
                        td.number data-label="attempts" { (status.attempt_count) }
                        td.number data-label="accel. hours" { @if status.accelerator_seconds.total() > 0 { (hours(status.accelerator_seconds.total())) } }
                        td.number { @if let Some(end) = status.ended_at { (frame.age(end)) " ago" } }
                    }
                }
            }
        }
    }
}
