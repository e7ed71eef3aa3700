//! What `check` and `doctor` print, and the status that they exit with.

mod text;

use std::collections::BTreeSet;
use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use diagnose::{QueryResults, Finding};
use manifest::Excerpt;
use diagnose::query::Query;
use model::diagnosis::Severity;
use serde::Serialize;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Default, Serialize)]
pub struct Report {
    findings: Vec<Entry>,
    /// What was not looked at, and why: one line each.
    unchecked: Vec<String>,
    /// What was looked at, such as "checked 2 workloads". It ends the text.
    #[serde(skip)]
    pub scope: String,
    /// The command could not do its job, whatever it found on the way.
    #[serde(skip)]
    pub has_failed: bool,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    finding: Finding,
    #[serde(rename = "location", skip_serializing_if = "Option::is_none")]
    excerpt: Option<Excerpt>,
}

impl Report {
    /// Findings of one severity keep their order, so add a cause before its effects.
    pub fn add(&mut self, finding: Finding, excerpt: Option<Excerpt>) {
        self.findings.push(Entry { finding, excerpt });
    }

    pub fn not_checked(&mut self, what: impl AsRef<str>) {
        let what = text::line(what.as_ref(), text::QUOTE_LIMIT);
        if !self.unchecked.contains(&what) {
            self.unchecked.push(what);
        }
    }

    /// That something does not exist is an answer. Any other failure is a gap in what was checked.
    pub fn note_unanswered(&mut self, queries: &BTreeSet<Query>, query_results: &QueryResults) {
        for query in queries {
            match query_results.get(query).map(|result| &**result) {
                Some(Err(unseen)) if unseen.code == 403 => self.not_checked(&unseen.message),
                Some(Err(unseen)) if unseen.code != 404 => {
                    self.not_checked(format!("{}: {}", query.subject(), unseen.message))
                }
                None => self.not_checked(query.subject()),
                Some(_) => {}
            }
        }
    }

    /// Makes one line of all that RBAC has refused so far.
    pub fn merge_forbidden(&mut self) {
        let mut permissions = BTreeSet::new();
        self.unchecked.retain(|line| {
            let request = line.split_once("\" cannot ").and_then(|(_, request)| request.split_once(" resource \""));
            let permission = request.and_then(|(verb, rest)| Some(format!("{verb} {}", rest.split_once('"')?.0)));
            permission.map(|it| permissions.insert(it)).is_none()
        });
        if !permissions.is_empty() {
            self.not_checked(format!("what needs permission to {}", Vec::from_iter(permissions).join(", ")));
        }
    }

    /// Something kept the command from doing its job.
    pub fn fail(&mut self, what: impl AsRef<str>) {
        self.has_failed = true;
        self.not_checked(what);
    }

    /// Prints to standard output.
    pub fn print(mut self, format: Format) -> anyhow::Result<ExitCode> {
        print(&match format {
            Format::Text => self.text(&std::io::stdout()),
            Format::Json => {
                self.sort();
                serde_json::to_string_pretty(&self)? + "\n"
            }
        })?;
        Ok(self.exit_code())
    }

    /// Coloured if that suits `stream`.
    pub fn text(&mut self, stream: &impl IsTerminal) -> String {
        let is_set = |name| std::env::var_os(name).is_some_and(|value| !value.is_empty());
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        self.sort();
        text::of(self, stream.is_terminal() && !is_set("NO_COLOR") && !is_dumb)
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.unchecked.is_empty()
    }

    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.has_failed { 2 } else { u8::from(self.count(Severity::Error) > 0) })
    }

    fn sort(&mut self) {
        self.findings.sort_by_key(|entry| entry.finding.severity);
    }

    fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|entry| entry.finding.severity == severity).count()
    }
}

/// "1 error", "2 errors"
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A reader that stops early, such as `head`, is no error.
pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error).context("cannot write the output"),
        _ => Ok(()),
    }
}
