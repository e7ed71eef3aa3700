//! Where accelerator time went, by namespace and by cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use axum::response::Html;
use inspect::history::words::hours;
use maud::{Markup, html};
use model::run::{Activity, Attempt, Breakdown, Run, RunResult};

use super::list::no_match;
use super::parts::{activity, bar, share};
use super::{Filter, Frame, runs};
use crate::feed::Trouble;

const PERIODS: [(&str, &str); 3] = [("1", "Last day"), ("7", "Last 7 days"), ("", "All records")];
const MOST_ROWS: usize = 25;

/// The amounts of some runs, in accelerator-seconds or in plain seconds.
#[derive(Default)]
struct Totals<'a> {
    all: Breakdown,
    by_namespace: BTreeMap<&'a str, Breakdown>,
    /// Only time that was stalled or lost.
    by_cause: BTreeMap<String, Breakdown>,
}

impl<'a> Totals<'a> {
    fn of(runs: &[&'a Arc<Run>], counts_accelerators: bool) -> Totals<'a> {
        let mut totals = Totals::default();
        for run in runs {
            let status = &run.status;
            let amounts =
                if counts_accelerators { &status.accelerator_seconds } else { &status.seconds };
            totals.all.extend(amounts.iter());
            totals.by_namespace.entry(&run.metadata.namespace).or_default().extend(amounts.iter());
            let mut add = |cause: String, activity, amount| {
                totals.by_cause.entry(cause).or_default().extend([(activity, amount)])
            };
            add("training-stalled".to_owned(), Activity::Stalled, amounts.get(Activity::Stalled));
            // The time that an attempt loses at its start is due to the end of the one before.
            let (mut unexplained, mut previous) = (amounts.get(Activity::Lost), None);
            for attempt in &status.attempts {
                let lost = if counts_accelerators {
                    attempt.accelerator_seconds.get(Activity::Lost)
                } else {
                    attempt.seconds().get(Activity::Lost)
                };
                add(cause(previous.unwrap_or(attempt)), Activity::Lost, lost);
                (unexplained, previous) = (unexplained.saturating_sub(lost), Some(attempt));
            }
            add(OTHER.to_owned(), Activity::Lost, unexplained);
        }
        totals
    }
}

const OTHER: &str = "other restarts";

fn cause(attempt: &Attempt) -> String {
    let disruption = attempt.exits.iter().find_map(|exit| exit.disruption);
    let diagnosis = attempt.diagnoses.iter().rev().min_by_key(|it| it.severity);
    match (disruption, diagnosis) {
        (Some(cause), _) if attempt.result == RunResult::Disrupted => format!("{cause:?}"),
        (_, Some(diagnosis)) => diagnosis.code.sanitized().to_string(),
        _ => OTHER.to_owned(),
    }
}

pub fn page(
    frame: &Frame,
    filter: &Filter,
    all: &[Arc<Run>],
    trouble: Option<Trouble>,
) -> Html<String> {
    let mut runs = runs::matching(filter, all);
    if let Ok(days) = filter.days.parse::<u16>() {
        runs.retain(|run| run.updated_at().plus_seconds(i64::from(days) * 86_400) >= frame.now);
    }
    let counts_accelerators = runs.iter().any(|run| run.status.accelerator_seconds.total() > 0);
    let Totals { all: whole, by_namespace, by_cause } = Totals::of(&runs, counts_accelerators);
    let unit = if counts_accelerators { "Accelerator-hours" } else { "Hours" };
    let wasted = whole.get(Activity::Stalled).saturating_add(whole.get(Activity::Lost));
    let of_namespace = |name: &str| html! { a data-row href=(filter.link("runs", |it| name.clone_into(&mut it.namespace))) { (name) } };
    let body = html! {
        h1 { "Where the time went" }
        (runs::form(filter, "time", all))
        div #list data-live {
            (runs::notice(frame, all, trouble.as_ref()))
            @if !all.is_empty() {
                nav.chips aria-label="Periods" {
                    @for (days, name) in PERIODS {
                        a href=(filter.link("time", |it| days.clone_into(&mut it.days))) aria-current=[(filter.days == days).then_some("true")] { (name) }
                    }
                }
                @if runs.is_empty() { (no_match("time")) } @else {
                    dl.figures {
                        div { dt { (unit) } dd { (hours(whole.total())) } }
                        div { dt { "Spent running" } dd { (share(whole.get(Activity::Running), &whole)) } }
                        div { dt { "Stalled or lost to restarts" } dd { (hours(wasted)) } }
                        div { dt { "Runs" } dd { (runs.len()) } }
                    }
                    section {
                        (bar(whole.iter(), whole.total(), in_hours))
                        p.legend { @for (name, amount) in whole.iter() { span { (activity(name)) " " b { (hours(amount)) } } } }
                    }
                    section { h2 { "By namespace" } (ranking("Namespace", unit, by_namespace, of_namespace)) }
                    @if wasted > 0 {
                        section { h2 { "Stalled or lost, by cause" } (ranking("Cause", unit, by_cause, |name| html! { (name) })) }
                    }
                    p.muted {
                        @if !counts_accelerators { "None of these runs held an accelerator, so this shows plain hours. " }
                        "A run counts whole if its latest attempt ended in the period. Attempts that are under way, and runs whose records have been deleted, do not count."
                    }
                }
            }
        }
    };
    frame.around("Time", "Time", body)
}

fn in_hours(seconds: i64) -> String {
    format!("{} h", hours(seconds))
}

fn ranking<Name: AsRef<str>>(
    heading: &str,
    unit: &str,
    rows: BTreeMap<Name, Breakdown>,
    show: impl Fn(&str) -> Markup,
) -> Markup {
    let mut rows = Vec::from_iter(rows.into_iter().filter(|(_, amounts)| amounts.total() > 0));
    rows.sort_by_key(|(_, amounts)| Reverse(amounts.total()));
    let largest = rows.first().map_or(0, |(_, amounts)| amounts.total());
    html! {
        table.ranking {
            thead { tr { th { (heading) } th {} th.number { (unit) } } }
            tbody {
                @for (name, amounts) in rows.iter().take(MOST_ROWS) {
                    tr { td { (show(name.as_ref())) } td { (bar(amounts.iter(), largest, in_hours)) } td.number { (hours(amounts.total())) } }
                }
            }
        }
        @if rows.len() > MOST_ROWS { p.muted { "and " (rows.len() - MOST_ROWS) " smaller ones" } }
    }
}
