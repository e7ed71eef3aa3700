//! Writes to the workload itself. Each fails if the workload has changed since it was read.

use client::{ApiError, Body};
use workloads::Workload;
use model::diagnosis::{Diagnosis, Severity};
use model::kind::Kind;
use model::object::View;
use model::workload::{Status, Stored};
use serde_json::{Map, Value, json};
use tracing::info;

use super::Executor;
use crate::events::Event;
use crate::memory::{Memory, Pruned};

impl Executor<'_> {
    /// Fails as a write would, and changes nothing.
    pub async fn confirm_version(&self) -> Result<(), ApiError> {
        let current = self.operator.api.get(&self.workload.key(self.kind)).await?;
        let is_same = current.meta().resource_version == self.workload.resource_version;
        is_same.then_some(()).ok_or_else(|| ApiError::new(409, "the watch lags behind"))
    }

    /// Returns the workload's version afterwards.
    pub async fn record_metadata(&self, mut patch: Map<String, Value>) -> Result<String, ApiError> {
        let version = &self.workload.resource_version;
        if patch.is_empty() {
            return Ok(version.clone());
        }
        patch.insert("resourceVersion".to_owned(), json!(version));
        let (key, patch) = (self.workload.key(self.kind), json!({"metadata": patch}));
        let object = self.write(self.operator.api.patch(&key, Body::MergePatch(&patch))).await?;
        let version = object.meta().resource_version.clone();
        self.operator.cache.absorb(self.feed(self.kind), object);
        Ok(version)
    }

    pub async fn record_status<W: Workload>(
        &self,
        version: &str,
        old: &W::Status,
        new: &W::Status,
        memory: &mut Memory,
    ) -> Result<(), ApiError> {
        if old == new {
            return Ok(());
        }
        let key = self.workload.key(self.kind);
        let object = self.write(self.operator.api.replace_status(&key, version, json!(new))).await?;
        let pruned = Stored::of(&object).filter(|stored| stored.status::<W::Status>() != *new);
        memory.pruned = pruned.map(|stored| Pruned { written: json!(new), kept: stored.status_json() });
        self.operator.cache.absorb(self.feed(self.kind), object);

        if W::state(old) != W::state(new) {
            info!(kind = %key.kind, namespace = key.namespace, name = key.name, "now {}", W::state(new));
        }
        let is_news = |new: &&Diagnosis| old.diagnosis().is_none_or(|old| old.summary != new.summary);
        if let Some(diagnosis) = new.diagnosis().filter(is_news) {
            self.emit(announcement(self.kind, diagnosis));
        }
        Ok(())
    }
}

/// The reason is KubeRay's where it has one, and otherwise the code in CamelCase.
fn announcement(kind: Kind, diagnosis: &Diagnosis) -> Event {
    let capitalized =
        |word: &str| word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect::<String>();
    let (reason, action) = match (&*diagnosis.code, kind) {
        ("invalid-spec", _) => (format!("Invalid{kind}Spec"), "Validate"),
        ("missing-reference", Kind::RAY_JOB) if names_a_missing_cluster(&diagnosis.summary) => {
            ("RayClusterNotFound".to_owned(), "Reconcile")
        }
        (code, _) => (code.split('-').map(capitalized).collect(), "Reconcile"),
    };
    let note = format!("{}. {}", diagnosis.summary.trim_end_matches('.'), diagnosis.fix);
    Event { is_warning: diagnosis.severity != Severity::Note, reason, action, note }
}

/// As opposed to a Secret, say, that the pods of the job's cluster need.
fn names_a_missing_cluster(summary: &str) -> bool {
    let name = summary.strip_prefix("RayCluster ").and_then(|rest| rest.split_once(" does not exist"));
    name.is_some_and(|(name, _)| !name.contains(' '))
}
