//! The log's section. The script fills in a live log, and searches both kinds.

use maud::{Markup, html};
use model::names::url_segment;
use model::run::SavedLog;

pub enum Logs {
    /// An empty `pod` means all.
    Live {
        pod: String,
    },
    Saved(Result<Vec<SavedLog>, String>),
}

pub fn section(logs: &Logs, path: &str) -> Markup {
    html! {
        section #logs {
            div.title {
                h2 {
                    @match logs {
                        Logs::Saved(Ok(saved)) if !saved.is_empty() => { "Saved logs of attempt " (saved[0].attempt) }
                        Logs::Saved(_) => "Saved logs",
                        Logs::Live { .. } => "Logs",
                    }
                }
                div.tools {
                    @if let Logs::Live { pod } = logs {
                        form action={(path) "#logs"} { input name="pod" value=(pod) placeholder="All pods" aria-label="The name of one pod"; }
                    }
                    input type="search" placeholder="Search the log" aria-label="Search the log" autocomplete="off";
                    @if let Logs::Live { .. } = logs { label { input type="checkbox" name="follow" checked; " Follow" } }
                }
            }
            @match logs {
                Logs::Live { pod } => div.log tabindex="0" role="log" aria-live="off" aria-label="Log" data-source={(path) "/log?pod=" (url_segment(pod))} {},
                Logs::Saved(Err(why)) => p.muted { (why) ". Saved logs need the right to get " code { "runlogs.heliostat.dev" } ", which the role " code { "view" } " has." },
                Logs::Saved(Ok(saved)) if saved.is_empty() => p.muted { "No log was saved. No container may have started, or the pods were gone before the operator could read them." },
                Logs::Saved(Ok(saved)) => div.log tabindex="0" role="log" aria-label="Log" {
                    @for log in saved {
                        div.note { "The end of the log of " (log.source()) }
                        @let error = text::traceback::exception_in(&log.text).and(text::traceback::excerpt(&log.text, 1).pop());
                        @for line in log.text.lines() { div.cause[Some(line) == error] { (text::log::plain_line(line)) } }
                    }
                },
            }
            p.muted.count aria-live="polite" {}
        }
    }
}
