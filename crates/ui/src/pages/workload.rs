//! One workload that exists.

use std::sync::Arc;

use axum::response::Html;
use maud::{Markup, html};
use model::kind::Key;
use model::run::{Run, name_of};
use model::workload::Stored;
use workloads::runs::Tracker;
use workloads::{Snapshot, StackSource};

use super::parts::{badge, explanation, facts, workload_path};
use super::{Frame, Logs, Row, logs, ranks, run};

/// `runs` are those of all workloads that have had this name.
pub fn page(
    frame: &Frame,
    key: &Key,
    stored: &Stored,
    runs: &[Arc<Run>],
    logs: &Logs,
) -> Html<String> {
    let (snapshot, path) =
        (&frame.view.snapshot, workload_path(&key.namespace, key.kind.name(), &key.name));
    let (row, name) = (Row::of(snapshot, key), name_of(&stored.meta));
    let recorded = runs.iter().find(|run| run.metadata.name == name).map(|run| &**run);
    let run = with_current_attempt(frame, key, recorded);
    let has_stacks = workloads::of(key.kind).is_some_and(|it| match it.stacks(stored, snapshot) {
        StackSource::Pods(pods) => !pods.is_empty(),
        StackSource::Ray { .. } => true,
    });
    let body = html! {
        div #summary data-live {
            @if let Some(row) = &row {
                div.title {
                    h1 { (key.name) }
                    (badge(&row.state, row.tone))
                    @if snapshot.ray_head(key).is_some() {
                        a.button href={(path) "/ray"} target="_blank" rel="noopener noreferrer" { "Open Ray's dashboard" }
                    }
                }
                (facts(&[
                    ("Kind", html! { (key.kind) }),
                    ("Namespace", html! { (&*key.namespace) }),
                    ("Age", frame.age(stored.meta.creation_timestamp)),
                    ("Ready pods", html! { @if row.pods > 0 { (row.ready) " of " (row.pods) } }),
                    ("Accelerators", html! { @if row.accelerators > 0 { (row.accelerators) } }),
                    ("Related", related(snapshot, key)),
                ]))
                @if let Some(run) = &run { (run::spec_facts(run)) }
                (explanation(stored.diagnosis().as_ref(), &row.why))
            }
        }
        div #attempts data-live { @if let Some(run) = &run { (run::attempts(run, &path)) } }
        div #ranks data-live { (ranks::grid(&snapshot.pods(key), &path)) }
        (logs::section(logs, &path))
        section #stacks hidden[!has_stacks] data-live-hidden {
            div.title {
                h2 { "Stacks" }
                button data-stacks={(path) "/stacks"} { "Take stacks" }
            }
            div.result aria-live="polite" {
                p.muted { "Shows the line that each rank is on, with the odd one first. The job runs on. A training job's pods each keep a finished helper container." }
            }
        }
        div #others data-live { (run::namesakes(frame, runs, &name)) }
    };
    frame.around(&key.name, "Workloads", body)
}

/// The record, with the attempt that is under way as far as the pods tell.
fn with_current_attempt(frame: &Frame, key: &Key, recorded: Option<&Run>) -> Option<Run> {
    let members = frame
        .view
        .snapshot
        .members(key)
        .filter(|_| workloads::of(key.kind).is_some_and(|it| it.leaves_run()));
    let Some(current) = members.and_then(|members| Tracker::preview(members, frame.now.into()))
    else {
        return recorded.cloned();
    };
    let mut run = recorded.cloned().unwrap_or_else(|| Run::new(&current.key, current.spec));
    current.attempt.and_then(|attempt| run.append(attempt));
    Some(run)
}

fn related(snapshot: &Snapshot, key: &Key) -> Markup {
    let parent = snapshot.workload(key).and_then(|it| workloads::controller_of(&it.meta));
    let children = snapshot.children(key).into_iter().map(|(child, _)| child.clone());
    let related = parent.into_iter().chain(snapshot.selected_by(key)).chain(children);
    html! {
        @for other in related.filter(|it| snapshot.workload(it).is_some()).take(8) {
            a href=(workload_path(&other.namespace, other.kind.name(), &other.name)) { (other.kind) " " (other.name) } " "
        }
    }
}
