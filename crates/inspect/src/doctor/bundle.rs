//! Everything that `doctor` gathered, as one JSON file. Later releases must be able to read every
//! released format.

use std::collections::BTreeMap;
use std::fs::{File, OpenOptions};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, ensure};
use diagnose::Finding;
use diagnose::installation::Operator;
use diagnose::query::QueryResult;
use jiff::Timestamp;
use model::kind::{Key, Kind};
use model::nodes::Nodes;
use model::object::Object;
use model::refusal::Refusal;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;
use text::credentials::mask;
use workloads::Snapshot;

use super::stored_kinds;
use crate::WorkloadRef;
use crate::installed::{FlagParser, Installed, OperatorSettings};

const FORMAT: u64 = 1;
const LIMIT_MIB: u64 = 512;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Bundle {
    pub taken_at: Timestamp,
    /// `None` means all namespaces.
    pub namespace: Option<String>,
    pub workload: Option<WorkloadRef>,
    pub probed: bool,
    /// Workloads and their children, with secrets removed.
    #[serde(deserialize_with = "stored_kinds::objects")]
    pub objects: BTreeMap<Kind, Vec<Box<RawValue>>>,
    #[serde(deserialize_with = "stored_kinds::list")]
    pub unserved: Vec<Kind>,
    /// Kinds that could not be listed.
    #[serde(deserialize_with = "stored_kinds::list")]
    pub unlisted: Vec<Kind>,
    /// `None` if no pod gave a reason to list the nodes, or if they could not be listed.
    #[serde(default)]
    pub nodes: Option<Vec<Value>>,
    pub operators: Vec<Operator>,
    /// The command-line arguments of each entry of `operators`.
    #[serde(default)]
    pub operator_args: Vec<Vec<String>>,
    pub saw_all_operators: bool,
    #[serde(rename = "trials")]
    pub dry_runs: Vec<DryRun>,
    /// Findings made before redaction, because they depend on values that redaction removes, and
    /// the notes on stacks.
    pub recorded: Vec<Finding>,
    /// Query results, keyed by `Query::subject`.
    pub answers: BTreeMap<String, QueryResult>,
    /// What could not be gathered, and why.
    pub gaps: Vec<String>,
}

/// The dry runs of the children that one workload lacks.
#[derive(Serialize, Deserialize)]
pub struct DryRun {
    #[serde(deserialize_with = "stored_kinds::key")]
    pub workload: Key,
    /// The user that the dry runs were made as.
    pub identity: String,
    /// Such as "Pod a".
    pub accepted: Vec<String>,
    #[serde(deserialize_with = "stored_kinds::refusals")]
    pub refusals: Vec<Refusal>,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    #[serde(rename = "heliostatBundle")]
    format: u64,
    evidence: T,
}

impl Bundle {
    pub(super) fn note_operators(&mut self, Installed { operators, error }: Installed) {
        (self.operators, self.operator_args) =
            operators.into_iter().map(|(operator, it)| (operator, it.args)).unzip();
        self.saw_all_operators = error.is_none();
        // A 403 is not a gap here, because the installation's `Coverage` reports it.
        let error = error.filter(|error| error.code != 403);
        self.gaps.extend(
            error.map(|error| format!("whether one operator runs, and is healthy: {error}")),
        );
    }

    pub fn settings(&self, parser: &dyn FlagParser) -> OperatorSettings {
        let operators = self.operators.iter().zip(self.operator_args.iter().map(Vec::as_slice));
        OperatorSettings::from_args(parser, operators, self.saw_all_operators)
    }

    pub fn snapshot(&self) -> Snapshot {
        let all = self
            .objects
            .iter()
            .flat_map(|(&kind, objects)| objects.iter().map(move |json| (kind, json)));
        all.filter_map(|(kind, json)| {
            Some((kind, Object::decode(kind, json.get().as_bytes()).ok()?))
        })
        .collect()
    }

    /// The workloads that the user asked about. Each comes after the workloads whose diagnoses it
    /// uses.
    pub(super) fn in_scope(&self, snapshot: &Snapshot) -> Vec<Key> {
        let Some((named, namespace)) = self.workload.as_ref().zip(self.namespace.as_ref()) else {
            return snapshot.workloads();
        };
        let own = snapshot.subtree(&named.key(namespace)).workloads();
        let selected: Vec<Key> = own.iter().filter_map(|key| snapshot.selected_by(key)).collect();
        snapshot
            .workloads()
            .into_iter()
            .filter(|key| own.contains(key) || selected.contains(key))
            .collect()
    }

    /// Removes secrets from error messages, which may quote an object.
    pub(super) fn mask_messages(&mut self) {
        let refusals = self
            .dry_runs
            .iter_mut()
            .flat_map(|dry_run| &mut dry_run.refusals)
            .map(|it| &mut it.message);
        let of_operators =
            self.operators.iter_mut().filter_map(|operator| operator.refusal.as_mut());
        let args = self.operator_args.iter_mut().flatten();
        refusals
            .chain(of_operators)
            .chain(args)
            .chain(&mut self.gaps)
            .for_each(|message| *message = mask(message));
    }

    /// Creates the file with mode 0600, because logs may hold secrets that redaction misses.
    pub fn save(&self, path: &Path) -> anyhow::Result<()> {
        let text = serde_json::to_string_pretty(&Versioned { format: FORMAT, evidence: self })?;
        let file =
            OpenOptions::new().write(true).create(true).truncate(true).mode(0o600).open(path);
        file.and_then(|mut file| writeln!(file, "{text}"))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    pub fn load(path: &Path) -> anyhow::Result<Bundle> {
        let mut bytes = Vec::new();
        let size = File::open(path)
            .and_then(|file| file.take((LIMIT_MIB << 20) + 1).read_to_end(&mut bytes));
        let name = path.display();
        let size = size.with_context(|| format!("cannot read {name}"))?;
        ensure!(
            size as u64 <= LIMIT_MIB << 20,
            "{name} is larger than {LIMIT_MIB} MiB; save one namespace at a time"
        );
        let not_one = || {
            format!("{name} is not a whole bundle; make one with `heliostat doctor --bundle FILE`")
        };
        let Versioned::<serde::de::IgnoredAny> { format, .. } =
            serde_json::from_slice(&bytes).with_context(not_one)?;
        ensure!(
            format <= FORMAT,
            "{name} has format {format}, and this release reads up to {FORMAT}; upgrade heliostat"
        );
        let stored = serde_json::from_slice::<Versioned<Bundle>>(&bytes).with_context(not_one)?;
        Ok(stored.evidence.with_nodes_from_answer())
    }

    /// Some bundles of format 1 hold the first page of nodes as the result of a query.
    fn with_nodes_from_answer(mut self) -> Bundle {
        match self.answers.remove("/api/v1/nodes?limit=200") {
            Some(Ok(page)) if page["metadata"]["continue"].as_str().is_none_or(str::is_empty) => {
                self.nodes = Some(page["items"].as_array().cloned().unwrap_or_default());
            }
            Some(Err(error)) => self.gaps.push(error.message),
            _ => {}
        }
        self
    }

    pub(super) fn decoded_nodes(&self) -> Nodes {
        self.nodes.as_deref().map(crate::nodes::decode).unwrap_or_default()
    }
}
