//! Prints the findings of `check` and `doctor` like a compiler's errors, and chooses the exit code.

use std::io::IsTerminal;
use std::process::ExitCode;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use anstyle::{AnsiColor, Style};
use inspect::{Entry, Report};
use model::diagnosis::Severity;
use text::counted;

use crate::output::{self, Format};

const BOLD: Style = Style::new().bold();
const FIX: Style = AnsiColor::BrightGreen.on_default().bold();
const MARGIN: Style = AnsiColor::BrightBlue.on_default().bold();
/// Wider than any excerpt, which `manifest` has already cut around its mark.
const WIDTH: usize = 400;

pub fn print(report: &Report, format: Format) -> anyhow::Result<ExitCode> {
    output::print(&match format {
        Format::Text => to_text(report, &std::io::stdout()),
        Format::Json => serde_json::to_string_pretty(report)? + "\n",
    })?;
    Ok(exit_code(report))
}

pub fn exit_code(report: &Report) -> ExitCode {
    ExitCode::from(if report.has_failed { 2 } else { u8::from(report.count(Severity::Error) > 0) })
}

/// Renders the report, with colours if `stream` supports them.
pub fn to_text(report: &Report, stream: &impl IsTerminal) -> String {
    let mut lines: Vec<String> = report.findings().iter().map(entry).collect();
    lines
        .extend(report.unchecked().iter().map(|what| format!("{BOLD}not checked:{BOLD:#} {what}")));
    let scope = if report.scope.is_empty() { String::new() } else { format!("{}: ", report.scope) };
    lines.push(format!("{BOLD}{scope}{}{BOLD:#}", result(report)));
    lines.extend(
        report
            .findings()
            .first()
            .map(|it| format!("For more, run `heliostat explain {}`.", it.finding.code)),
    );
    let styled = lines.join("\n") + "\n";

    let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
    let has_colour = stream.is_terminal() && !is_set("NO_COLOR") && !is_dumb;
    if has_colour { styled } else { anstream::adapter::strip_str(&styled).to_string() }
}

fn result(report: &Report) -> String {
    let nouns =
        [(Severity::Error, "error"), (Severity::Warning, "warning"), (Severity::Note, "note")];
    let counts = nouns.into_iter().map(|(severity, noun)| (report.count(severity), noun));
    let counts: Vec<_> =
        counts.filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)).collect();
    match &*counts {
        [] if report.has_failed => "incomplete".to_owned(),
        [] if report.unchecked().is_empty() => "no problems found".to_owned(),
        [] => "no problems found in what was checked".to_owned(),
        counts => counts.join(", "),
    }
}

fn entry(entry @ Entry { finding, excerpt }: &Entry) -> String {
    let level = match finding.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let render = |group| Renderer::styled().term_width(WIDTH).render(&[group]);
    let title = level.clone().primary_title(&finding.summary).id(finding.code.as_str());
    let mut lines = vec![render(Group::with_title(title))];
    // The library would take the column from the excerpt, which may be cut from a longer line.
    let location = Some(location(entry)).filter(|it| !it.is_empty());
    lines.extend(location.map(|location| format!("  {MARGIN}-->{MARGIN:#} {location}")));
    if let Some(excerpt) = excerpt {
        let mark = AnnotationKind::Primary.span(excerpt.marked.clone());
        let snippet = Snippet::source(&excerpt.text).line_start(excerpt.line).annotation(mark);
        let indent = if excerpt.line < 10 { " " } else { "" };
        let rendered = render(Group::with_level(level).element(snippet));
        lines.extend(rendered.lines().map(|line| format!("{indent}{line}")));
    }
    lines.extend(finding.evidence.iter().map(|line| format!("   {MARGIN}={MARGIN:#} {line}")));
    // The fix is not indented, so that a command or a patch can be pasted as it is.
    let fix = Some(finding.fix.trim_end()).filter(|fix| !fix.is_empty());
    lines.extend(fix.map(|fix| format!("{FIX}fix:{FIX:#} {fix}")));
    lines.join("\n") + "\n"
}

fn location(Entry { finding, excerpt }: &Entry) -> String {
    let object = &finding.object;
    let slash = if object.namespace.is_empty() { "" } else { "/" };
    let object =
        text::line(&format!("{} {}{slash}{}", object.kind, object.namespace, object.name), 400);
    match excerpt {
        Some(at) if object.is_empty() => format!("{}:{}:{}", at.file, at.line, at.column),
        Some(at) => format!("{}:{}:{} ({object})", at.file, at.line, at.column),
        None => object,
    }
}
