//! A finding describes one problem and its fix. A page documents a finding's code.

use model::diagnosis::{Code, Diagnosis, Severity};
use model::kind::Key;
use model::time::Time;
use serde::{Deserialize, Serialize};

const MAX_EVIDENCE_LINES: usize = 24;
/// Large enough for a patch to many worker groups, because a truncated command cannot be pasted.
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

/// One problem and its fix. The summary and the fix must not contain elapsed times or retry counts,
/// so that an unchanged problem causes no status write.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub object: Subject,
    pub summary: String,
    pub evidence: Vec<String>,
    /// Instructions for the user. Each command is on its own line, and starts with `kubectl`,
    /// `helm` or `heliostat`.
    pub fix: String,
    /// The path of the field at fault, such as `spec.workerGroupSpecs[0].replicas`.
    #[serde(skip)]
    pub field: Option<String>,
    /// Whether the finding explains an entry of `Evidence::refusals`.
    #[serde(skip)]
    pub is_about_refusal: bool,
    #[serde(skip)]
    pub(crate) symptom: Option<Symptom>,
    /// The Event reason that the upstream operator uses for this problem, if the code alone does
    /// not determine it.
    #[serde(skip)]
    pub upstream_reason: Option<&'static str>,
}

/// The key by which findings are deduplicated. If several rules explain one symptom, only the first
/// rule's finding is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Symptom {
    /// A rejected write, keyed by the API server's message.
    Refusal(String),
    /// An unscheduled pod, keyed by the scheduler's message.
    Unscheduled(String),
    /// A volume or sandbox failure, keyed by the kubelet's message.
    PodSetup(String),
    /// A container that cannot be created, keyed by the kubelet's message.
    ContainerConfig(String),
    Crash {
        pod: String,
        container: String,
    },
    /// An evicted pod, keyed by its name.
    Eviction(String),
    /// A lost node or a disruption, keyed by the node.
    Node(String),
    /// A suspect node.
    Suspect(String),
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
    /// The only constructor, so that all text is truncated, stripped of control characters, and has
    /// its credentials masked.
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
        let room = MAX_EVIDENCE_LINES.saturating_sub(self.evidence.len());
        self.evidence.extend(
            lines.into_iter().take(room).map(|line| text::line(line.as_ref(), text::QUOTE_LIMIT)),
        );
        self
    }

    /// Copies the finding for `object`, and sanitizes its text again, since it may have been read
    /// from a file.
    pub fn about(&self, object: &Subject) -> Finding {
        let object = Subject::new(&object.kind, &object.namespace, &object.name);
        Finding::new(self.code.clone(), self.severity, object, &self.summary, &self.fix)
            .with_evidence(&self.evidence)
    }

    pub fn at(self, field: impl Into<String>) -> Finding {
        Finding { field: Some(field.into()), ..self }
    }

    pub(crate) fn with_symptom(self, symptom: Symptom) -> Finding {
        Finding { symptom: Some(symptom), ..self }
    }

    /// Keeps the stored diagnosis's `since` if the code has not changed.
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
