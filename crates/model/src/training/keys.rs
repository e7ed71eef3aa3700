//! The labels and annotations of training jobs and their pods.

use crate::StringMap;

pub const OPERATOR_NAME: &str = "training.kubeflow.org/operator-name";
pub const JOB_NAME: &str = "training.kubeflow.org/job-name";
pub const REPLICA_TYPE: &str = "training.kubeflow.org/replica-type";
pub const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub const JOB_ROLE: &str = "training.kubeflow.org/job-role";

/// On a job: `Pod` or `Job`.
pub const RESTART_SCOPE: &str = "heliostat.dev/restart-scope";
/// On a job, written by the operator: see [`super::history::History`].
pub const HISTORY: &str = "heliostat.dev/history";
/// On the pods of every attempt but the first.
pub const ATTEMPT: &str = "heliostat.dev/attempt";

/// A pod's place in its training job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    /// In lower case.
    pub role: String,
    /// 0 for an MPI launcher, which has no such label.
    pub index: i32,
    pub attempt: u32,
}

impl Place {
    pub fn of(labels: &StringMap, annotations: &StringMap) -> Option<Place> {
        Some(Place {
            role: labels.get(REPLICA_TYPE)?.clone(),
            index: labels.get(REPLICA_INDEX).map_or(Some(0), |index| index.parse().ok())?,
            attempt: annotations.get(ATTEMPT).and_then(|attempt| attempt.parse().ok()).unwrap_or_default(),
        })
    }
}
