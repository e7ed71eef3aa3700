//! Findings laid out like a compiler's errors.

use anstyle::{AnsiColor, Style};
use manifest::Excerpt;
use model::diagnosis::Severity;

use super::{Entry, Report, counted};

const BOLD: Style = Style::new().bold();
const MARGIN: Style = AnsiColor::BrightBlue.on_default().bold();
const FIX: Style = AnsiColor::BrightGreen.on_default().bold();

struct Writer {
    lines: Vec<String>,
    has_colour: bool,
}

pub fn of(report: &Report, has_colour: bool) -> String {
    let mut out = Writer { lines: Vec::new(), has_colour };
    for entry in &report.findings {
        out.entry(entry);
    }
    for what in &report.unchecked {
        out.lines.push(format!("{} {what}", out.paint(BOLD, "not checked:")));
    }
    let counts = [Severity::Error, Severity::Warning, Severity::Note].map(|it| (report.count(it), look(it).0));
    let counts: Vec<_> = counts.iter().filter(|(count, _)| *count > 0).map(|(n, noun)| counted(*n, noun)).collect();
    let result = match &*counts {
        [] if report.has_failed => "incomplete".to_owned(),
        [] if report.unchecked.is_empty() => "no problems found".to_owned(),
        [] => "no problems found in what was checked".to_owned(),
        counts => counts.join(", "),
    };
    let scope = if report.scope.is_empty() { String::new() } else { format!("{}: ", report.scope) };
    out.lines.push(out.paint(BOLD, &(scope + &result)));
    if let Some(first) = report.findings.first() {
        out.lines.push(format!("For more, run `heliostat explain {}`.", first.finding.code));
    }
    out.lines.join("\n") + "\n"
}

fn look(severity: Severity) -> (&'static str, Style) {
    let (word, colour) = match severity {
        Severity::Error => ("error", AnsiColor::BrightRed),
        Severity::Warning => ("warning", AnsiColor::BrightYellow),
        Severity::Note => ("note", AnsiColor::BrightCyan),
    };
    (word, colour.on_default().bold())
}

impl Writer {
    fn paint(&self, style: Style, text: &str) -> String {
        if self.has_colour { format!("{style}{text}{style:#}") } else { text.to_owned() }
    }

    fn entry(&mut self, Entry { finding, excerpt }: &Entry) {
        let (word, style) = look(finding.severity);
        let label = self.paint(style, &format!("{word}[{}]", finding.code));
        self.lines.push(label + &self.paint(BOLD, &format!(": {}", finding.summary)));

        let object = &finding.object;
        let slash = if object.namespace.is_empty() { "" } else { "/" };
        let object = text::line(&format!("{} {}{slash}{}", object.kind, object.namespace, object.name), 400);
        let pad = " ".repeat(excerpt.as_ref().map_or(2, |excerpt| excerpt.line.to_string().len().max(2)));
        let place = match excerpt {
            Some(at) if object.is_empty() => format!("{}:{}:{}", at.file, at.line, at.column),
            Some(at) => format!("{}:{}:{} ({object})", at.file, at.line, at.column),
            None => object,
        };
        if !place.is_empty() {
            self.lines.push(format!("{pad}{} {place}", self.paint(MARGIN, "-->")));
        }
        if let Some(excerpt) = excerpt {
            self.excerpt(excerpt, pad.len(), style);
        }
        for evidence in &finding.evidence {
            for (index, line) in evidence.lines().enumerate() {
                self.lines.push(format!("{pad} {} {line}", self.paint(MARGIN, if index == 0 { "=" } else { " " })));
            }
        }
        // No margin: a command or a patch must paste as it is.
        if !finding.fix.is_empty() {
            self.lines.push(format!("{} {}", self.paint(FIX, "fix:"), finding.fix.trim_end()));
        }
        self.lines.push(String::new());
    }

    fn excerpt(&mut self, excerpt: &Excerpt, width: usize, style: Style) {
        let margin = |number: &str| self.paint(MARGIN, &format!("{number:>width$} |"));
        let carets = self.paint(style, &"^".repeat(excerpt.marked.len().max(1)));
        let lines = [
            margin(""),
            format!("{} {}", margin(&excerpt.line.to_string()), excerpt.text.trim_end()),
            format!("{} {}{carets}", margin(""), " ".repeat(excerpt.marked.start)),
        ];
        self.lines.extend(lines);
    }
}
