//! All workloads, with trouble first.

use std::cmp::Reverse;
use std::sync::Arc;

use axum::response::Html;
use maud::{Markup, html};
use model::diagnosis::{Code, Severity};
use model::kind::Key;
use model::time::Time;
use model::view::Pod;
use workloads::{Phase, Snapshot, Summary};

use super::list::no_match;
use super::parts::{Tone, badge, workload_path};
use super::{Filter, Frame};

const GROUPS: [&str; 5] = ["Trouble", "Failed", "Waiting", "Running", "Finished"];
const WHY_LIMIT: usize = 240;

pub struct Row {
    key: Key,
    created: Time,
    pub(super) state: String,
    pub(super) tone: Tone,
    /// An index into `GROUPS`.
    group: usize,
    code: String,
    pub(super) why: String,
    pub(super) ready: usize,
    pub(super) pods: usize,
    /// Those that its pods hold now.
    pub(super) accelerators: u64,
}

impl Row {
    /// A job's own cluster or JobSet is part of that job's row.
    pub fn all(snapshot: &Snapshot) -> Vec<Row> {
        let is_part = |key: &Key| {
            let parent = snapshot.workload(key).and_then(|it| workloads::controller_of(&it.meta));
            parent.is_some_and(|it| {
                snapshot.workload(&it).is_some()
                    && workloads::of(it.kind).is_some_and(|it| !it.has_schedule())
            })
        };
        let keys = snapshot.workloads();
        let mut rows: Vec<_> =
            keys.iter().filter(|it| !is_part(it)).filter_map(|it| Row::of(snapshot, it)).collect();
        rows.sort_by_key(|row| (row.group, row.tone, Reverse(row.created)));
        rows
    }

    pub(super) fn of(snapshot: &Snapshot, key: &Key) -> Option<Row> {
        let (stored, pods) = (snapshot.workload(key)?, snapshot.pods(key));
        let (summary, diagnosis) = (Summary::of(key.kind, &stored), stored.diagnosis());
        let is_queued = diagnosis.as_ref().is_some_and(|it| it.code == Code::QUEUED);
        let ready = pods.iter().filter(|pod| pod.is_ready() && !pod.meta.is_terminating()).count();
        let is_working = ready > 0 && matches!(&*summary.state, "Running" | "Ready")
            || pods.is_empty() && summary.state == "Running";
        let (group, tone) = match (summary.phase, diagnosis.as_ref().map(|it| it.severity)) {
            (Phase::Failed | Phase::Rejected, _) => (1, Tone::Error),
            (Phase::Succeeded | Phase::Cancelled, _) => (4, Tone::Quiet),
            (_, Some(severity @ (Severity::Error | Severity::Warning))) if !is_queued => {
                (0, Tone::of_severity(severity))
            }
            _ if is_working => (3, Tone::Good),
            _ => (2, Tone::Waiting),
        };
        let holds = |pod: &&Arc<Pod>| !pod.node.is_empty() && !pod.phase.is_terminal();
        Some(Row {
            key: key.clone(),
            created: stored.meta.creation_timestamp,
            tone,
            group,
            code: diagnosis.as_ref().map(|it| it.code.sanitized().to_string()).unwrap_or_default(),
            why: diagnosis.map_or(summary.message, |it| it.summary),
            state: summary.state,
            ready,
            pods: pods.len(),
            accelerators: pods.iter().filter(holds).map(|pod| u64::from(pod.accelerators)).sum(),
        })
    }
}

pub fn page(frame: &Frame, filter: &Filter) -> Html<String> {
    let all = &frame.view.rows;
    let accepts = |it: &&Row| {
        filter.accepts(&it.key.namespace, it.key.kind.name(), &[&it.key.name, &it.code, &it.why])
    };
    let mut rows: Vec<_> = all.iter().filter(accepts).collect();
    let counts = Vec::from_iter(
        (0..)
            .zip(GROUPS)
            .map(|(group, name)| (name, rows.iter().filter(|it| it.group == group).count())),
    );
    rows.retain(|row| filter.state.is_empty() || filter.state == GROUPS[row.group]);
    let (shown, pages) = filter.page_of(".", &rows);
    let body = html! {
        h1 { "Workloads" }
        (filter.form(".", all.iter().map(|row| (&*row.key.namespace, row.key.kind.name()))))
        div #list data-live {
            @if all.is_empty() {
                @if frame.view.trouble.is_none() { (nothing_yet()) }
            } @else {
                (filter.states(".", &counts))
                @if shown.is_empty() { (no_match(".")) } @else { (table(frame, shown)) (pages) }
            }
        }
    };
    let title = match all.iter().filter(|row| row.group == 0).count() {
        0 => "Workloads".to_owned(),
        troubled => format!("({troubled}) Workloads"),
    };
    frame.around(&title, "Workloads", body)
}

fn nothing_yet() -> Markup {
    html! {
        div.empty {
            h2 { "No workloads" }
            p { "Start one with " code { "heliostat run" } " or " code { "kubectl apply" } ", and it appears here." }
            p { a href="runs" { "See past runs" } }
        }
    }
}

fn table(frame: &Frame, rows: &[&Row]) -> Markup {
    html! {
        table.list {
            thead { tr { th { "State" } th { "Name" } th { "Why" } th.number { "Pods" } th.number { "Accelerators" } th.number { "Age" } } }
            tbody {
                @for row in rows {
                    @let (key, kind) = (&row.key, row.key.kind.name());
                    tr {
                        td { (badge(&row.state, row.tone)) }
                        td.name {
                            a data-row href=(workload_path(&key.namespace, kind, &key.name)) { (key.name) }
                            small { (kind) " in " (&*key.namespace) }
                        }
                        td.why { @if !row.code.is_empty() { code { (row.code) } " " } (text::line(&row.why, WHY_LIMIT)) }
                        td.number data-label="pods" { @if row.pods > 0 { (row.ready) "/" (row.pods) } }
                        td.number data-label="accelerators" { @if row.accelerators > 0 { (row.accelerators) } }
                        td.number data-label="old" { (frame.age(row.created)) }
                    }
                }
            }
        }
    }
}
