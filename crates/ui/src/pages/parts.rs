//! Small pieces that several pages use.

use inspect::history::words::percent;
use maud::{Markup, html};
use model::diagnosis::{Diagnosis, Severity};
use model::names::url_segment;
use model::run::{Activity, Breakdown, Run, RunResult};

/// How a state should catch the eye. The order is that of a list, with trouble first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tone {
    Error,
    Warning,
    Waiting,
    Good,
    Quiet,
}

impl Tone {
    pub fn class(self) -> &'static str {
        match self {
            Tone::Error => "error",
            Tone::Warning => "warning",
            Tone::Waiting => "waiting",
            Tone::Good => "good",
            Tone::Quiet => "quiet",
        }
    }

    pub fn of_severity(severity: Severity) -> Tone {
        match severity {
            Severity::Error => Tone::Error,
            Severity::Warning => Tone::Warning,
            Severity::Note => Tone::Waiting,
        }
    }
}

pub fn badge(text: &str, tone: Tone) -> Markup {
    html! { span.badge.(tone.class()) { (text) } }
}

pub fn result(result: RunResult) -> Markup {
    let tone = match result {
        RunResult::Succeeded | RunResult::Running => Tone::Good,
        RunResult::Failed => Tone::Error,
        RunResult::Disrupted => Tone::Warning,
        _ => Tone::Quiet,
    };
    badge(&result.to_string(), tone)
}

pub fn workload_path(namespace: &str, kind: &str, name: &str) -> String {
    let [namespace, kind, name] = [namespace, &kind.to_lowercase(), name].map(url_segment);
    format!("workloads/{namespace}/{kind}/{name}")
}

pub fn run_path(run: &Run) -> String {
    format!("runs/{}/{}", url_segment(&run.metadata.namespace), url_segment(&run.metadata.name))
}

/// A diagnosis with its fix. Without one, the plain reason if there is any.
pub fn explanation(diagnosis: Option<&Diagnosis>, why: &str) -> Markup {
    let Some(diagnosis) = diagnosis else {
        return html! { @if !why.is_empty() { div.notice.quiet { p { (why) } } } };
    };
    let fix = text::lines(&diagnosis.fix, 8 * text::QUOTE_LIMIT);
    let (prose, commands) = fix.split_once('\n').unwrap_or((&fix, ""));
    html! {
        div.notice.(Tone::of_severity(diagnosis.severity).class()) {
            h2 { code { (diagnosis.code.sanitized()) } " " (text::line(&diagnosis.summary, text::QUOTE_LIMIT)) }
            p { strong { "Fix: " } (prose) }
            @if !commands.trim().is_empty() { pre tabindex="0" { (commands.trim_end()) } }
        }
    }
}

/// A stacked bar, in which `whole` fills the width. `name` gives an amount in words.
pub fn bar(
    parts: impl IntoIterator<Item = (Activity, i64)>,
    whole: i64,
    name: fn(i64) -> String,
) -> Markup {
    let share = |amount: i64| format!("{:.2}%", 100.0 * amount as f64 / whole.max(1) as f64);
    let parts = Vec::from_iter(parts.into_iter().scan(0, |end: &mut i64, (activity, amount)| {
        let start = std::mem::replace(end, end.saturating_add(amount));
        Some((activity, start, amount, format!("{activity} {}", name(amount))))
    }));
    html! {
        svg.bar role="img" aria-label=(Vec::from_iter(parts.iter().map(|it| &*it.3)).join(", ")) {
            @for (activity, start, amount, label) in &parts {
                rect.(activity.name()) x=(share(*start)) width=(share(*amount)) height="100%" { title { (label) } }
            }
        }
    }
}

pub fn activity(activity: Activity) -> Markup {
    html! { span.key.(activity.name()) {} (activity) }
}

pub fn share(part: i64, of: &Breakdown) -> String {
    format!("{:.0}%", percent(part, of))
}

/// Leaves out the facts that have no value.
pub fn facts(facts: &[(&str, Markup)]) -> Markup {
    html! {
        dl.facts {
            @for (name, value) in facts.iter().filter(|(_, value)| !value.0.is_empty()) { div { dt { (name) } dd { (value) } } }
        }
    }
}
