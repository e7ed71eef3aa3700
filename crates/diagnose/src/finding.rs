//! One fault and what to do about it, and the page that explains its kind.

use model::diagnosis::{Code, Diagnosis, Severity};
use model::kind::Key;
use model::time::Time;
use serde::{Deserialize, Serialize};

const MOST_EVIDENCE: usize = 24;
/// Room for a patch to many worker groups: a command that is cut cannot be pasted.
const FIX_LIMIT: usize = 16 << 10;

/// What `heliostat explain` prints. `text` is Markdown.
#[derive(Clone, Debug)]
pub struct Page {
    pub code: Code,
    pub title: &'static str,
    pub text: &'static str,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Subject {
    pub kind: String,
    pub namespace: String,
    pub name: String,
}

/// Its summary and fix hold no elapsed time or retry count, so that an unchanged fault costs no
/// write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub object: Subject,
    pub summary: String,
    pub evidence: Vec<String>,
    /// Prose. A command stands on a line of its own, which starts with `kubectl`, `helm` or
    /// `heliostat`.
    pub fix: String,
    /// The path of the field at fault, such as `spec.workerGroupSpecs[0].replicas`.
    #[serde(skip)]
    pub field: Option<String>,
    /// Whether it explains one of the evidence's `refusals`.
    #[serde(skip)]
    pub is_about_refusal: bool,
    #[serde(skip)]
    pub(crate) symptom: Option<Symptom>,
    /// The reason that the upstream operator gives its Event for this fault, if the code does not
    /// tell.
    #[serde(skip)]
    pub upstream_reason: Option<&'static str>,
}

/// What a finding explains. Several rules may explain one symptom, and only the first rule's
/// finding is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    /// With the API server's message.
    Refusal(String),
    /// With the scheduler's message.
    Unscheduled(String),
    /// With the kubelet's message about a volume or the sandbox.
    PodSetup(String),
    /// With the kubelet's message about a container's configuration.
    ContainerConfig(String),
    Crash {
        pod: String,
        container: String,
    },
    /// With the pod's name.
    Eviction(String),
    WaitForPeer,
}

impl Subject {
    pub fn new(kind: &str, namespace: &str, name: &str) -> Subject {
        let [kind, namespace, name] = [kind, namespace, name].map(|text| text::line(text, 253));
        Subject { kind, namespace, name }
    }
}

impl From<&Key> for Subject {
    fn from(key: &Key) -> Subject {
        Subject::new(key.kind.name(), &key.namespace, &key.name)
    }
}

impl Finding {
    /// The one way to make a finding, so that all quoted text is bounded, plain and masked.
    pub fn new(
        code: Code,
        severity: Severity,
        object: Subject,
        summary: impl AsRef<str>,
        fix: impl AsRef<str>,
    ) -> Finding {
        Finding {
            code: code.sanitized(),
            severity,
            object,
            summary: text::line(summary.as_ref(), text::QUOTE_LIMIT),
            evidence: Vec::new(),
            fix: text::lines(fix.as_ref(), FIX_LIMIT),
            field: None,
            is_about_refusal: false,
            symptom: None,
            upstream_reason: None,
        }
    }

    pub fn with_evidence(mut self, lines: impl IntoIterator<Item: AsRef<str>>) -> Finding {
        let room = MOST_EVIDENCE.saturating_sub(self.evidence.len());
        self.evidence.extend(
            lines.into_iter().take(room).map(|line| text::line(line.as_ref(), text::QUOTE_LIMIT)),
        );
        self
    }

    /// The same about another object, or once more after it was read from a file.
    pub fn about(&self, object: &Subject) -> Finding {
        let object = Subject::new(&object.kind, &object.namespace, &object.name);
        Finding::new(self.code.clone(), self.severity, object, &self.summary, &self.fix)
            .with_evidence(&self.evidence)
    }

    pub fn at(self, field: impl Into<String>) -> Finding {
        Finding { field: Some(field.into()), ..self }
    }

    pub(crate) fn explaining(self, symptom: Symptom) -> Finding {
        Finding { symptom: Some(symptom), ..self }
    }

    /// `since` stays for as long as the code does.
    pub fn into_diagnosis(self, stored: Option<&Diagnosis>, now: Time) -> Diagnosis {
        let since =
            stored.filter(|stored| stored.code == self.code).map_or(now, |stored| stored.since);
        Diagnosis {
            code: self.code,
            severity: self.severity,
            summary: self.summary,
            fix: self.fix,
            since,
        }
    }
}
