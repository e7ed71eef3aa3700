//! The workloads in the files given with `-f`, and the checks that need no cluster.

use client::Api;
use diagnose::preflight::{Class, Draft, INVALID_YAML, UNKNOWN_FIELD, classify};
use diagnose::{Evidence, Finding, Subject};
use manifest::{Document, Effect, Input};
use model::diagnosis::{Code, Severity};
use model::kind::{Key, Kind};
use model::object::Object;
use model::workload::Stored;
use plan::Settings;
use serde_json::Value;
use workloads::render::{self, Planned};
use workloads::{Situation, Snapshot};

use crate::installed::{FlagParser, Installed, OperatorSettings};
use crate::report::Report;

/// Returns the parsed documents, and adds read and syntax errors to `report`.
pub fn documents(
    Input { documents, errors, failures }: Input,
    report: &mut Report,
) -> Vec<Document> {
    let is_empty = documents.is_empty() && errors.is_empty() && failures.is_empty();
    // Empty input is a failure, so that a failed `helm template` does not look like a clean check.
    for failure in
        failures.into_iter().chain(is_empty.then(|| "the input holds no object".to_owned()))
    {
        report.fail(failure);
    }
    for (error, excerpt) in errors {
        let severity =
            if error.effect == Effect::Dropped { Severity::Warning } else { Severity::Error };
        report.has_failed |= error.effect == Effect::Unread;
        let finding =
            Finding::new(INVALID_YAML.code, severity, Subject::default(), error.problem, error.fix);
        report.add(finding, Some(excerpt));
    }
    documents
}

pub struct Manifest<'a> {
    pub document: &'a Document,
    pub draft: Draft,
    pub stored: Stored,
    /// The template that the workload refers to, once [`find_templates`] has found it.
    pub template: Option<(Kind, Object)>,
}

/// Returns the workloads among `documents`. A document that looks like a workload but is not a
/// valid one is added to `report`.
pub fn workloads<'a>(
    documents: &'a [Document],
    namespace: &str,
    report: &mut Report,
) -> Vec<Manifest<'a>> {
    let mut manifests = Vec::new();
    for document in documents {
        let namespace =
            Some(document.namespace()).filter(|own| !own.is_empty()).unwrap_or(namespace);
        let subject = Subject::new(&document.kind, namespace, document.name());
        match classify(workloads::catalog(), &document.api_version, &subject) {
            Class::Served(kind) => {
                let draft = Draft::examine(workloads::catalog(), kind, subject, document.to_json());
                match serde_json::from_str(&draft.object.to_string()) {
                    Ok(stored) => {
                        manifests.push(Manifest { document, draft, stored, template: None })
                    }
                    Err(error) => report.fail(format!("{kind} {}: {error}", document.name())),
                }
            }
            Class::NotServed => report.not_checked(format!(
                "{} objects: this release has no rules for them",
                subject.kind
            )),
            Class::Mistaken(finding) => {
                let excerpt = document.excerpt(finding.field.as_deref().unwrap_or_default());
                report.add(*finding, Some(excerpt));
            }
            Class::Other => {}
        }
    }
    manifests
}

/// Looks for each workload's template among the manifests, and then on the server.
pub async fn find_templates(
    manifests: &mut [Manifest<'_>],
    api: Option<&Api>,
    report: &mut Report,
) {
    for position in 0..manifests.len() {
        let Some(key) = manifests[position].selected().filter(|key| key.kind.is_template()) else {
            continue;
        };
        let given = manifests.iter().find(|it| it.key() == key);
        let found = match (given, api) {
            (Some(it), _) => Ok(Object::Stored(it.stored.clone().into())),
            (None, Some(api)) => api.get(&key).await.map_err(|error| error.message),
            (None, None) => Err("it is not in the input; pass it too, or use --server".to_owned()),
        };
        match found {
            Ok(template) => manifests[position].template = Some((key.kind, template)),
            Err(why) => report.not_checked(format!("what {key} adds: {why}")),
        }
    }
}

/// The settings of the installed operators. Without `api`, they come from the environment.
pub async fn settings_for(
    manifests: &[Manifest<'_>],
    api: Option<&Api>,
    parser: &dyn FlagParser,
    namespace: Option<&str>,
    report: &mut Report,
) -> anyhow::Result<OperatorSettings> {
    let Some(api) = api else { return OperatorSettings::from_environment(parser) };
    let settings = Installed::find(api, parser, namespace).await.settings(api, parser).await?;
    let keys: Vec<Key> = manifests.iter().map(Manifest::key).collect();
    settings.gaps_for(keys.iter()).into_iter().for_each(|gap| report.not_checked(gap));
    Ok(settings)
}

impl Manifest<'_> {
    /// What the rules find, given the rest of the evidence.
    pub fn diagnose(&self, evidence: Evidence) -> diagnose::Report {
        let evidence = Evidence { stored: Some(&self.stored), ..evidence };
        let is_known = |violation: &_| self.draft.accounts_for(violation);
        workloads::of(self.draft.kind)
            .map(|it| it.preview(&self.stored, evidence, &is_known))
            .unwrap_or_default()
    }

    /// The schema findings, and the findings of the rules that need no cluster.
    pub fn own_findings(&self) -> Vec<Finding> {
        let query_results = diagnose::QueryResults::new();
        let evidence = Evidence::about(
            self.draft.kind,
            &self.stored.meta,
            jiff::Timestamp::UNIX_EPOCH,
            &query_results,
        );
        // The kind's validation may flag a field that the pod template check has already flagged.
        let is_new = |new: &Finding| {
            new.field.is_none() || self.draft.findings.iter().all(|it| it.field != new.field)
        };
        self.draft
            .findings
            .iter()
            .cloned()
            .chain(self.diagnose(evidence).findings.into_iter().filter(is_new))
            .collect()
    }

    pub fn report(&self, findings: Vec<Finding>, report: &mut Report) {
        for finding in findings {
            let field = finding.field.as_deref().unwrap_or("kind");
            let is_about_key = finding.code == UNKNOWN_FIELD.code;
            let excerpt = if is_about_key {
                self.document.excerpt_of_key(field)
            } else {
                self.document.excerpt(field)
            };
            report.add(finding.about(&self.draft.subject), Some(excerpt));
        }
        if self.draft.has_too_many_faults() {
            report.not_checked(format!(
                "the rest of {} {}: it has too many faults",
                self.draft.kind, self.stored.meta.name
            ));
        }
    }

    /// The workload that this one runs on and does not own.
    pub fn selected(&self) -> Option<Key> {
        workloads::of(self.draft.kind)?.selected(&self.stored)
    }

    pub fn key(&self) -> Key {
        self.stored.meta.key(self.draft.kind)
    }

    /// The validation errors that depend on the operator's settings, such as a disabled feature
    /// gate.
    fn refused_under(&self, settings: &Settings) -> Vec<Finding> {
        let mut snapshot = Snapshot::from_iter(self.template.clone());
        snapshot.insert(self.draft.kind, Object::Stored(self.stored.clone().into()));
        let query_results = diagnose::QueryResults::new();
        let decision = snapshot.decide(
            &self.key(),
            Situation::fresh(jiff::Timestamp::UNIX_EPOCH, settings, &query_results),
        );
        let findings = decision.into_iter().flat_map(|decision| decision.report.findings);
        findings.filter(|finding| finding.code == Code::INVALID_SPEC).collect()
    }

    /// [`Manifest::own_findings`], plus the errors that depend on `settings` if it is otherwise
    /// valid.
    pub fn findings_under(&self, settings: &Settings) -> Vec<Finding> {
        let own = self.own_findings();
        let is_valid = own.iter().all(|finding| finding.severity != Severity::Error);
        [if is_valid { self.refused_under(settings) } else { Vec::new() }, own].concat()
    }

    /// The children that the workload gets when not suspended. A cluster that it selects is looked
    /// up in `others`.
    pub fn children(&self, others: &[Manifest], settings: &Settings) -> Vec<Planned> {
        let selected = self.selected().filter(|key| !key.kind.is_template());
        let mut snapshot = Snapshot::from_iter(self.template.clone());
        for manifest in
            others.iter().filter(|other| selected == Some(other.key())).take(1).chain([self])
        {
            let mut object = manifest.draft.object.clone();
            for path in
                ["/spec/suspend", "/spec/runPolicy/suspend", "/spec/rayClusterConfig/suspend"]
            {
                object
                    .pointer_mut(path)
                    .into_iter()
                    .for_each(|suspend| *suspend = Value::Bool(false));
            }
            if let Ok(object) = Object::decode(manifest.draft.kind, object.to_string().as_bytes()) {
                snapshot.insert(manifest.draft.kind, object);
            }
        }
        let mut children = render::missing(snapshot, settings);
        children.retain(|planned| selected.as_ref() != Some(&planned.parent));
        children
    }
}
