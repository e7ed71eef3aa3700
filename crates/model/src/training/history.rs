//! State of a training job that must outlive its pods.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Rank;
use super::keys::HISTORY;
use super::revision::Revision;
use crate::index_set::IndexSet;
use crate::is_default;
use crate::meta::Meta;
use crate::restarts::Restarts;
use crate::time::Time;

/// Stored in an annotation, since the upstream CRDs would prune it from the status. The annotation
/// is absent until there is something to record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct History {
    /// The job's UID. A job created from a copy of the manifest ignores the copied history.
    pub uid: String,
    /// Incremented whenever all pods must be replaced. The new attempt's pods are created only
    /// after the old pods are gone.
    pub attempt: u32,
    /// The restarts that the operator made, as opposed to the kubelet.
    pub restarts: u32,
    /// The latest series of those restarts, which determines the back-off.
    #[serde(skip_serializing_if = "is_default")]
    pub recent_restarts: Option<Restarts>,
    /// Digests of the failed pods that `restarts` already includes.
    #[serde(skip_serializing_if = "is_default")]
    pub counted: BTreeSet<String>,
    /// Digests of the pods that are being replaced because a peer's disruption crashed them.
    #[serde(skip_serializing_if = "is_default")]
    pub excused: BTreeSet<String>,
    /// By the digest of a pod, when the kubelet restarted it because its node had restarted. The pod
    /// itself shows only its last exit.
    #[serde(skip_serializing_if = "is_default")]
    pub node_restarts: BTreeMap<String, BTreeSet<Time>>,
    /// The unfinished ranks of this attempt that have a pod on a node, or any pod if they may run
    /// only once. If such a pod vanishes, the rank may have run.
    #[serde(alias = "complete", skip_serializing_if = "is_default")]
    pub placed: RankSet,
    /// The ranks that have finished in this attempt. They get no new pod.
    #[serde(skip_serializing_if = "is_default")]
    pub finished: RankSet,
    /// The independent ranks that lost a pod to a disruption in this attempt. The job does not
    /// succeed until their new pods have run.
    #[serde(skip_serializing_if = "is_default")]
    pub replaced: RankSet,
    /// A digest of the launcher's Job, once that Job is known to have created its pod.
    #[serde(skip_serializing_if = "is_default")]
    pub launched: String,
    /// How many pods of the previous attempt needed each other to advance.
    #[serde(skip_serializing_if = "is_default")]
    pub previous_collective: usize,
    /// The longest pause in the job's output, in seconds, if it delays the report of a stall.
    #[serde(skip_serializing_if = "is_default")]
    pub longest_pause: i64,
    /// Whether this attempt has printed steadily, so that its silence is a stall.
    #[serde(skip_serializing_if = "is_default")]
    pub was_steady: bool,
    /// Whether the start deadline has been met.
    #[serde(skip_serializing_if = "is_default")]
    pub has_started: bool,
    /// The revision that the job ran. Used when the pods are gone or have no revision annotation.
    #[serde(skip_serializing_if = "is_default")]
    pub revision: Option<Revision>,
    /// When the leader met its goal. From then on only a disrupted pod is replaced.
    #[serde(skip_serializing_if = "is_default")]
    pub goal_met_at: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Option<Unfinished>,
}

/// Replica indexes by the label of their role.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankSet(BTreeMap<String, IndexSet>);

impl RankSet {
    pub fn contains(&self, rank: Rank) -> bool {
        self.0.get(&rank.role.label).is_some_and(|indexes| indexes.contains(rank.index))
    }

    pub fn insert(&mut self, rank: Rank) {
        self.0.entry(rank.role.label.clone()).or_default().insert(rank.index);
    }

    pub fn remove(&mut self, rank: Rank) {
        self.0.entry(rank.role.label.clone()).or_default().remove(rank.index);
        self.0.retain(|_, indexes| !indexes.is_empty());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> FromIterator<Rank<'a>> for RankSet {
    fn from_iter<I: IntoIterator<Item = Rank<'a>>>(ranks: I) -> RankSet {
        let mut by_role: BTreeMap<&str, Vec<i32>> = BTreeMap::new();
        for rank in ranks {
            by_role.entry(&rank.role.label).or_default().push(rank.index);
        }
        let sets =
            by_role.into_iter().map(|(role, all)| (role.to_owned(), IndexSet::from_iter(all)));
        RankSet(sets.collect())
    }
}

/// The ranks that did not finish in a job that succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unfinished {
    /// The pod with the worst outcome.
    pub pod: String,
    pub fate: Fate,
    pub others: usize,
}

/// Ordered from worst to best.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Fate {
    /// Holds the cause.
    Failed(String),
    /// Holds what follows the pod's name in a message.
    Disrupted(String),
    NeverRan,
    StillRunning,
}

impl fmt::Display for Unfinished {
    /// Starts with the pod's name, to follow the word "pod" in a message.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.fate {
            Fate::Failed(cause) => {
                write!(f, "{} failed: {}", self.pod, cause.trim_end_matches('.'))?
            }
            Fate::Disrupted(how) => write!(f, "{} {how}", self.pod)?,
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
