//! The labels and annotations of training jobs and their pods.

use crate::shared_map::SharedMap;

pub const OPERATOR_NAME: &str = "training.kubeflow.org/operator-name";
pub const JOB_NAME: &str = "training.kubeflow.org/job-name";
pub const REPLICA_TYPE: &str = "training.kubeflow.org/replica-type";
pub const REPLICA_INDEX: &str = "training.kubeflow.org/replica-index";
pub const JOB_ROLE: &str = "training.kubeflow.org/job-role";
/// The `operator-name` of the pods of an MPIJob `v2beta1`, which have no `replica-type`.
pub const MPI_OPERATOR: &str = "mpi-operator";

/// On a job: `Pod` or `Job`.
pub const RESTART_SCOPE: &str = "heliostat.dev/restart-scope";
/// On a job: how long to wait for the other ranks after the leader has met its goal.
pub const FINISH_TIMEOUT: &str = "heliostat.dev/finish-timeout";
/// On a job: how long all ranks may be silent before a stalled job is restarted, or `off`.
pub const STALL_TIMEOUT: &str = "heliostat.dev/stall-timeout";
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
    pub fn of(name: &str, labels: &SharedMap, annotations: &SharedMap) -> Option<RankLabels> {
        let (role, index) = if labels.get(OPERATOR_NAME).is_some_and(|it| it == MPI_OPERATOR) {
            // A worker's `replica-index` is one higher if the launcher is a worker too.
            let role = labels.get(JOB_ROLE)?;
            (role, name.rsplit('-').next().filter(|_| role == "worker"))
        } else {
            (labels.get(REPLICA_TYPE)?, labels.get(REPLICA_INDEX))
        };
        Some(RankLabels {
            role: role.to_owned(),
            index: index.map_or(Some(0), |index| index.parse().ok())?,
            attempt: annotations
                .get(ATTEMPT)
                .and_then(|attempt| attempt.parse().ok())
                .unwrap_or_default(),
            revision: annotations
                .get(REVISION)
                .filter(|json| json.len() <= MOST_REVISION_BYTES)
                .map(str::to_owned),
            is_stopped: labels.contains_key(STOPPED),
        })
    }
}
