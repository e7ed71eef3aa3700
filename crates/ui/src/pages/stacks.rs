//! The stacks that the button takes.

use axum::response::Html;
use diagnose::stacks::describe;
use inspect::stacks::WorkloadStacks;
use maud::{Markup, html};
use model::stacks::Frame;

const MOST_GROUPS: usize = 50;

pub fn fragment(stacks: anyhow::Result<WorkloadStacks>) -> Html<String> {
    let markup = match stacks {
        Err(error) => html! { div.notice.error { p { (format!("{error:#}")) } } },
        Ok(stacks) => html! {
            p { strong { (stacks.summary()) } }
            @match &stacks {
                WorkloadStacks::Ranks(ranks) => @for (index, group) in ranks.groups.iter().take(MOST_GROUPS).enumerate() {
                    (stack(&group.clause(true), &group.frames, index < 2))
                },
                WorkloadStacks::Ray(ray) => @for (index, process) in ray.processes.iter().enumerate() {
                    (stack(&process.clause(), &process.frames, index < 2))
                },
            }
            @for missing in stacks.missing() { p.muted { "Missing " (missing) } }
        },
    };
    Html(markup.into_string())
}

fn stack(title: &str, frames: &[Frame], is_open: bool) -> Markup {
    html! {
        details open[is_open] {
            summary { (title) }
            @if !frames.is_empty() { pre tabindex="0" { @for frame in frames { (describe(frame)) "\n" } } }
        }
    }
}
