//! The findings of `check` or `doctor`, and what could not be checked.

use std::collections::BTreeSet;

use diagnose::query::Query;
use diagnose::{Finding, QueryResults};
use manifest::Excerpt;
use model::diagnosis::Severity;
use model::refusal::Denial;
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Report {
    findings: Vec<Entry>,
    /// What was not looked at, and why: one line each.
    unchecked: Vec<String>,
    /// What was checked, such as "checked 2 workloads". Printed in the closing line.
    #[serde(skip)]
    pub scope: String,
    /// Whether the command itself failed, regardless of its findings.
    #[serde(skip)]
    pub has_failed: bool,
}

#[derive(Serialize)]
pub struct Entry {
    #[serde(flatten)]
    pub finding: Finding,
    #[serde(rename = "location", skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<Excerpt>,
}

impl Report {
    /// Findings of one severity keep their order, so add a cause before its effects.
    pub fn add(&mut self, finding: Finding, excerpt: Option<Excerpt>) {
        let position =
            self.findings.partition_point(|entry| entry.finding.severity <= finding.severity);
        self.findings.insert(position, Entry { finding, excerpt });
    }

    pub fn not_checked(&mut self, what: impl AsRef<str>) {
        let what = text::line(what.as_ref(), text::QUOTE_LIMIT);
        if !self.unchecked.contains(&what) {
            self.unchecked.push(what);
        }
    }

    /// Adds failed and missing queries to the unchecked list. A 404 counts as a valid result.
    pub fn note_unanswered(&mut self, queries: &BTreeSet<Query>, query_results: &QueryResults) {
        for query in queries {
            match query_results.get(query).map(|result| &**result) {
                Some(Err(error)) if error.code == 403 => self.not_checked(&error.message),
                Some(Err(error)) if error.code != 404 => {
                    self.not_checked(format!("{}: {}", query.subject(), error.message))
                }
                None => self.not_checked(query.subject()),
                Some(_) => {}
            }
        }
    }

    /// Merges the RBAC denials in the unchecked list into one line.
    pub fn merge_forbidden(&mut self) {
        let mut permissions = BTreeSet::new();
        self.unchecked.retain(|line| {
            let permission =
                Denial::parse(line).map(|denial| format!("{} {}", denial.verb, denial.resource));
            permission.map(|it| permissions.insert(it)).is_none()
        });
        if !permissions.is_empty() {
            self.not_checked(format!(
                "what needs permission to {}",
                Vec::from_iter(permissions).join(", ")
            ));
        }
    }

    /// For a manifest that was generated, whose lines mean nothing to the user. What could not be
    /// checked is dropped too, unless that failed the command.
    pub fn forget_sources(&mut self) {
        self.findings.iter_mut().for_each(|entry| entry.excerpt = None);
        self.unchecked.retain(|_| self.has_failed);
    }

    /// Marks the command as failed, with the reason.
    pub fn fail(&mut self, what: impl AsRef<str>) {
        self.has_failed = true;
        self.not_checked(what);
    }

    /// The most severe first.
    pub fn findings(&self) -> &[Entry] {
        &self.findings
    }

    pub fn unchecked(&self) -> &[String] {
        &self.unchecked
    }

    pub fn is_empty(&self) -> bool {
        self.findings.is_empty() && self.unchecked.is_empty()
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|entry| entry.finding.severity == severity).count()
    }
}
