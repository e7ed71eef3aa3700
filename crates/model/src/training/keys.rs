//! The labels and annotations of training jobs and their pods.

use crate::StringMap;

pub const OPERATOR_NAME: &str = "training.kubeflow.org/operator-name";
pub const JOB_NAME: &str = "training.kubeflow.org/job-name";
pub const REPLICA_TYPE: &str = "training.kubeflow.org/replica-type";
pub const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub const JOB_ROLE: &str = "training.kubeflow.org/job-role";

/// On a job: `Pod` or `Job`.
pub const RESTART_SCOPE: &str = "heliostat.dev/restart-scope";
/// On a job: how long to wait for the other ranks after the leader has met its goal.
pub const FINISH_TIMEOUT: &str = "heliostat.dev/finish-timeout";
/// On a job, written by the operator: see [`super::history::History`].
pub const HISTORY: &str = "heliostat.dev/history";
/// On the pods of every attempt but the first.
pub const ATTEMPT: &str = "heliostat.dev/attempt";
/// On pods: see [`super::revision::Revision`].
pub const REVISION: &str = "heliostat.dev/revision";
/// A label on the pods that were still running when their job ended, and that the operator stopped.
pub const STOPPED: &str = "heliostat.dev/stopped";

/// More than the revision of a job with the most roles and the longest role names.
const MOST_REVISION_BYTES: usize = 4 << 10;

/// The labels and annotations of a training pod, decoded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct RankLabels {
    /// In lower case.
    pub role: String,
    /// 0 for an MPI launcher, which has no such label.
    pub index: i32,
    pub attempt: u32,
    /// The revision as JSON. Absent on pods that the upstream operator created.
    pub revision: Option<String>,
    pub is_stopped: bool,
}

impl RankLabels {
    pub fn of(labels: &StringMap, annotations: &StringMap) -> Option<RankLabels> {
        Some(RankLabels {
            role: labels.get(REPLICA_TYPE)?.clone(),
            index: labels.get(REPLICA_INDEX).map_or(Some(0), |index| index.parse().ok())?,
            attempt: annotations
                .get(ATTEMPT)
                .and_then(|attempt| attempt.parse().ok())
                .unwrap_or_default(),
            revision: annotations
                .get(REVISION)
                .filter(|json| json.len() <= MOST_REVISION_BYTES)
                .cloned(),
            is_stopped: labels.contains_key(STOPPED),
        })
    }
}
