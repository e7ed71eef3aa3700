//! What a job's pods cannot tell, because they are gone.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::keys::HISTORY;
use super::revision::Revision;
use crate::is_default;
use crate::meta::Meta;
use crate::restarts::Restarts;
use crate::time::Time;

/// An annotation, since upstream's CRDs would prune it from status. A job to which nothing happened
/// has none.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The job's, so that a copy of its manifest starts afresh.
    pub uid: String,
    /// Rises whenever all pods must go. Those of a new attempt wait until they have.
    pub attempt: u32,
    /// The restarts that the operator made, as opposed to the kubelet.
    pub restarts: u32,
    /// The latest of those, which decide the back-off.
    #[serde(skip_serializing_if = "is_default")]
    pub recent_restarts: Option<Restarts>,
    /// Digests of the failed pods that `restarts` already includes.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: BTreeSet<String>,
    /// How many pods each role had when this attempt last had them all, so that one that vanishes
    /// is missed.
    #[serde(skip_serializing_if = "is_default")]
    pub complete: BTreeMap<String, i32>,
    /// Whether the start deadline has been met.
    #[serde(skip_serializing_if = "is_default")]
    pub has_started: bool,
    /// What the job ran, for when its pods are gone or do not say.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<Revision>,
    /// When the leader met its goal. From then on no pod is created.
    #[serde(skip_serializing_if = "is_default")]
    pub goal_met_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Option<Unfinished>,
}

/// The ranks that did not run to their end in a job that succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// The one that fared worst.
    pub pod: String,
    pub fate: Fate,
    pub others: usize,
}

/// The worst first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    /// With the cause.
    Failed(String),
    NeverRan,
    StillRunning,
}

impl fmt::Display for Unfinished {
    /// To follow the word "pod".
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fate {
            Fate::Failed(cause) => {
                write!(f, "{} failed: {}", self.pod, cause.trim_end_matches('.'))?
            }
            Fate::NeverRan => write!(f, "{} never ran", self.pod)?,
            Fate::StillRunning => write!(f, "{} was still running", self.pod)?,
        }
        if self.others > 0 {
            write!(f, ", and {} more did not finish", self.others)
        } else {
            Ok(())
        }
    }
}

impl History {
    pub fn of(job: &Meta) -> History {
        History::parse(job.annotation(HISTORY), job)
    }

    pub fn parse(json: Option<&str>, job: &Meta) -> History {
        let stored = json.and_then(|json| serde_json::from_str::<History>(json).ok());
        stored
            .filter(|it| it.uid == job.uid)
            .unwrap_or_else(|| History { uid: job.uid.clone(), ..History::default() })
    }
}
