//! What a job's pods cannot tell, because they are gone.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::keys::HISTORY;
use crate::is_default;
use crate::meta::Meta;
use crate::time::Time;

/// An annotation, since upstream's CRDs would prune it from status. A job to which nothing happened has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The job's, so that a copy of its manifest starts afresh.
    pub uid: String,
    /// Rises whenever all pods must go. Those of a new attempt wait until they have.
    pub attempt: u32,
    /// The restarts that the operator made, as opposed to the kubelet.
    pub restarts: u32,
    /// No pod is created before this.
    #[serde(skip_serializing_if = "is_default")]
    pub not_before: Option<Time>,
    /// Digests of the failed pods that `restarts` already includes.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: BTreeSet<String>,
    /// How many pods each role had when this attempt last had them all, so that one that vanishes is missed.
    #[serde(skip_serializing_if = "is_default")]
    pub complete: BTreeMap<String, i32>,
    /// Whether the start deadline has been met.
    #[serde(skip_serializing_if = "is_default")]
    pub has_started: bool,
}

impl History {
    pub fn of(job: &Meta) -> History {
        let stored = job.annotation(HISTORY).and_then(|json| serde_json::from_str::<History>(json).ok());
        stored.filter(|it| it.uid == job.uid).unwrap_or_else(|| History { uid: job.uid.clone(), ..History::default() })
    }
}
