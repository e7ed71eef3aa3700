//! One run: its attempts, and where its time went.

use std::sync::Arc;

use axum::response::Html;
use inspect::history::words::{self, duration, hours};
use maud::{Markup, html};
use model::kind::Key;
use model::run::{Attempt, Run, RunResult};

use super::parts::{activity, bar, explanation, facts, result, run_path, share, workload_path};
use super::{Frame, Logs, logs};

const MOST_NAMESAKES: usize = 10;

/// `runs` are those of all workloads that have had this name.
pub fn page(frame: &Frame, run: &Run, runs: &[Arc<Run>], logs: &Logs) -> Html<String> {
    let (spec, path) = (&run.spec, run_path(run));
    let key = workloads::kind_of(&spec.api_version, &spec.kind)
        .map(|kind| Key::new(kind, &run.metadata.namespace, &spec.name));
    let exists = key
        .and_then(|key| frame.view.snapshot.workload(&key))
        .is_some_and(|it| it.meta.uid == spec.uid);
    let body = html! {
        div #record data-live {
            div.title {
                h1 { (spec.name) }
                (result(run.status.result))
                @if exists { a.button href=(workload_path(&run.metadata.namespace, &spec.kind, &spec.name)) { "Open the workload" } }
            }
            (facts(&[
                ("Kind", html! { (spec.kind) }),
                ("Namespace", html! { (run.metadata.namespace) }),
                ("Ended", html! { @if let Some(end) = run.status.ended_at { (frame.age(end)) " ago" } }),
                ("Took", html! { (duration(run.status.seconds.total())) }),
                ("Record", html! { (run.metadata.name) }),
            ]))
            (spec_facts(run))
            (explanation(run.status.diagnosis.as_ref(), &run.why()))
            (attempts(run, &path))
        }
        (logs::section(logs, &path))
        div #others data-live { (namesakes(frame, runs, &run.metadata.name)) }
    };
    frame.around(&spec.name, "Runs", body)
}

pub fn spec_facts(run: &Run) -> Markup {
    let spec = &run.spec;
    let code = |text: &str| html! { @if !text.is_empty() { code { (text::line(text, 400)) } } };
    facts(&[
        ("Queue", html! { (spec.queue) }),
        ("Owner", html! { (spec.owner) }),
        ("Submitted by", html! { (spec.submitted_by) }),
        ("Image", code(&spec.images.join(", "))),
        ("Command", code(&spec.command)),
    ])
}

pub fn attempts(run: &Run, path: &str) -> Markup {
    let (seconds, held) = (&run.status.seconds, &run.status.accelerator_seconds);
    let longest =
        run.status.attempts.iter().map(|it| it.seconds().total()).max().unwrap_or_default();
    let dropped =
        (run.status.attempt_count.max(0) as usize).saturating_sub(run.status.attempts.len());
    html! {
        section.columns {
            div {
                h2 { "Attempts" }
                @if run.status.attempts.is_empty() { p.muted { "No attempt has ended yet." } }
                ol.attempts { @for attempt in run.status.attempts.iter().rev() { (of_attempt(attempt, longest, path)) } }
                @if dropped > 0 { p.muted { (text::counted(dropped, "attempt")) " after the first did not fit in the record." } }
            }
            div {
                h2 { "Where the time went" }
                table {
                    thead { tr { th { "Activity" } th.number { "Time" } th.number { "Share" } @if held.total() > 0 { th.number { "Accel. hours" } } } }
                    tbody {
                        @for (name, amount) in seconds.iter() {
                            tr {
                                td { (activity(name)) }
                                td.number { (duration(amount)) }
                                td.number { (share(amount, seconds)) }
                                @if held.total() > 0 { td.number { (hours(held.get(name))) } }
                            }
                        }
                    }
                    tfoot { tr { td { "total" } td.number { (duration(seconds.total())) } td {} @if held.total() > 0 { td.number { (hours(held.total())) } } } }
                }
            }
        }
    }
}

fn of_attempt(attempt: &Attempt, longest: i64, path: &str) -> Markup {
    let is_current = attempt.result == RunResult::Running;
    html! {
        li {
            div.title {
                strong { "Attempt " (attempt.number) }
                @if is_current { span.badge.waiting { "Under way" } } @else { (result(attempt.result)) }
                span.muted { time datetime=(attempt.started_at) { (attempt.started_at) } ", " (duration(attempt.seconds().total())) }
                a href={(path) @if !is_current { "?attempt=" (attempt.number) } "#logs"} aria-label={"Logs of attempt " (attempt.number)} { "Logs" }
            }
            (bar(attempt.timeline.iter().map(|it| (it.activity, it.seconds)), longest, duration))
            p.muted { (words::pods(attempt)) }
            @for exit in attempt.exits.iter().take(3) { p { (exit) } }
            @for it in attempt.diagnoses.iter().filter(|_| !is_current) { p { code { (it.code.sanitized()) } " " (text::line(&it.summary, 400)) } }
        }
    }
}

/// The runs other than the one called `own`.
pub fn namesakes(frame: &Frame, runs: &[Arc<Run>], own: &str) -> Markup {
    let others =
        Vec::from_iter(runs.iter().filter(|run| run.metadata.name != own).take(MOST_NAMESAKES));
    html! { @if !others.is_empty() { section { h2 { "Other runs with this name" } (super::runs::table(frame, &others)) } } }
}
