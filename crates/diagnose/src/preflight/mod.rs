//! Checks a workload's manifest before it is applied.

mod identity;
mod pod;
pub mod quota;
pub mod references;
mod schema;
#[cfg(test)]
mod tests;

pub use identity::{Class, classify};
use model::diagnosis::{Code, Severity};
use model::kind::Kind;
use model::workload::Violation;
use serde_json::Value;

use crate::read::json::{items, text};
use crate::read::mentions;
use crate::read::templates::templates;
pub use crate::rules::unknown_field::{PAGE as UNKNOWN_FIELD, nearest};
use crate::rules::{admission_denied, crd_missing, invalid_spec, missing_reference};
use crate::{Catalog, Finding, Page, Subject};

pub const INVALID_YAML: Page = Page {
    code: Code::new("invalid-yaml"),
    title: "A file is not a valid YAML or JSON manifest",
    text: "\
This is an error if kubectl would reject the document: it has a syntax error, is an unrendered
template, or has no `kind`. The other documents in the file are still checked.

This is a warning if kubectl would silently ignore part of the document: the first of two
duplicate keys, a key that a later `<<` merge overrides, or text after the `...` end marker.",
};

/// The maximum number of findings for one object.
const MAX_FINDINGS: usize = 100;

/// A manifest, with the errors that the API server would find in it or in its pods.
pub struct Draft {
    pub kind: Kind,
    pub subject: Subject,
    /// The object as it would be stored, but with placeholders for invalid values, so that the
    /// other rules can still run.
    pub object: Value,
    pub findings: Vec<Finding>,
    /// The paths of fields that are invalid, or that are missing because their name was misspelt.
    /// Further errors at these paths are suppressed.
    invalid_paths: Vec<String>,
}

impl Draft {
    pub fn examine(
        catalog: &'static Catalog,
        kind: Kind,
        subject: Subject,
        mut object: Value,
    ) -> Draft {
        let mut draft = Draft {
            kind,
            subject,
            object: Value::Null,
            findings: Vec::new(),
            invalid_paths: Vec::new(),
        };
        schema::check(&mut object, catalog.schema(kind), &mut draft);
        identity::check_metadata(&mut object["metadata"], &mut draft);
        let policies = items(&object["spec"]["volumeClaimPolicies"]).iter();
        let claims = policies.flat_map(|policy| items(&policy["templates"]));
        let claims: Vec<&str> = claims.map(|claim| text(&claim["metadata"]["name"])).collect();
        for template in templates(&object["spec"]) {
            pod::check(&template.path, template.value, &claims, &mut draft);
        }
        draft.object = object;
        draft
    }

    pub fn has_too_many_faults(&self) -> bool {
        self.findings.len() >= MAX_FINDINGS
    }

    /// Whether the violation may be only a consequence of an error that is already reported.
    pub fn accounts_for(&self, violation: &Violation) -> bool {
        let mentions = |path: &String| {
            path.rsplit('.').next().is_some_and(|name| violation.problem.contains(name))
        };
        self.is_marked_invalid(&violation.path) || self.invalid_paths.iter().any(mentions)
    }

    fn is_marked_invalid(&self, path: &str) -> bool {
        let is_within = |outer: &String| {
            path.strip_prefix(outer)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        self.invalid_paths.iter().any(is_within)
    }

    fn add(&mut self, page: Page, severity: Severity, path: &str, problem: &str, fix: &str) {
        if !self.has_too_many_faults() && !self.is_marked_invalid(path) {
            let finding = Finding::new(
                page.code,
                severity,
                self.subject.clone(),
                format!("{path} {problem}"),
                fix,
            );
            self.findings.push(finding.at(path));
        }
    }

    fn reject(&mut self, path: &str, problem: &str, fix: &str) {
        self.add(invalid_spec::PAGE, Severity::Error, path, problem, fix);
        self.mark_invalid(path.to_owned());
    }

    fn mark_invalid(&mut self, path: String) {
        if !self.has_too_many_faults() {
            self.invalid_paths.push(path);
        }
    }
}

/// The finding for a workload that the API server rejected with this HTTP status and message.
pub fn refused_workload(draft: &Draft, code: u16, message: &str) -> Finding {
    let (page, summary, fix) = match code {
        404 if message.contains("namespaces \"") => {
            (missing_reference::PAGE, message.to_owned(), "Create the namespace.")
        }
        404 => {
            let summary = format!("the CRD {} is not installed", draft.kind.resource());
            (crd_missing::PAGE, summary, "Install it:\nheliostat crds --apply")
        }
        _ => {
            let page = if mentions(message, admission_denied::PHRASES) {
                admission_denied::PAGE
            } else {
                invalid_spec::PAGE
            };
            (
                page,
                format!("the API server refuses it: {message}"),
                "Fix the cause of the quoted error.",
            )
        }
    };
    Finding::new(page.code, Severity::Error, draft.subject.clone(), summary, fix)
}

/// The items of a list field, each with its path.
fn each<'a>(
    path: &str,
    parent: &'a Value,
    list: &str,
) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let path = format!("{path}.{list}");
    items(&parent[list])
        .iter()
        .enumerate()
        .map(move |(index, item)| (format!("{path}[{index}]"), item))
}

/// A pod spec's init containers and containers, each with its path.
fn containers<'a>(
    path: &str,
    spec: &'a Value,
) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    each(path, spec, "initContainers").chain(each(path, spec, "containers"))
}

fn entries(map: &Value) -> impl Iterator<Item = (&String, &Value)> {
    map.as_object().into_iter().flatten()
}
