//! The labels and annotations of a JobSet's Jobs and pods.

use sha1::{Digest, Sha1};

use crate::shared_map::SharedMap;

/// On a JobSet, written by the operator: the attempt before which lost pods may advance without their
/// peers, because a peer has finished, or was given up although it may still run.
pub const UNFENCED: &str = "heliostat.dev/unfenced";
/// On a Job, written by the operator: the indexes whose pods it has seen finish.
pub const FINISHED: &str = "heliostat.dev/finished";

pub const NAME: &str = "jobset.sigs.k8s.io/jobset-name";
pub const UID: &str = "jobset.sigs.k8s.io/jobset-uid";
pub const REPLICATED_JOB: &str = "jobset.sigs.k8s.io/replicatedjob-name";
pub const REPLICAS: &str = "jobset.sigs.k8s.io/replicatedjob-replicas";
pub const JOB_INDEX: &str = "jobset.sigs.k8s.io/job-index";
pub const GLOBAL_REPLICAS: &str = "jobset.sigs.k8s.io/global-replicas";
pub const GLOBAL_INDEX: &str = "jobset.sigs.k8s.io/job-global-index";
pub const GROUP: &str = "jobset.sigs.k8s.io/group-name";
pub const GROUP_REPLICAS: &str = "jobset.sigs.k8s.io/group-replicas";
pub const GROUP_INDEX: &str = "jobset.sigs.k8s.io/job-group-index";
pub const ATTEMPT: &str = "jobset.sigs.k8s.io/restart-attempt";
pub const JOB_KEY: &str = "jobset.sigs.k8s.io/job-key";
pub const COORDINATOR: &str = "jobset.sigs.k8s.io/coordinator";

/// On a JobSet or a Job template: the node label whose values are the domains that Jobs get alone.
pub const EXCLUSIVE_TOPOLOGY: &str = "alpha.jobset.sigs.k8s.io/exclusive-topology";
/// Beside [`EXCLUSIVE_TOPOLOGY`]: the user has labelled and tainted the nodes for each Job.
pub const NODE_SELECTOR_STRATEGY: &str = "alpha.jobset.sigs.k8s.io/node-selector";
pub const NAMESPACED_JOB: &str = "alpha.jobset.sigs.k8s.io/namespaced-job";
pub const NO_SCHEDULE_TAINT: &str = "alpha.jobset.sigs.k8s.io/no-schedule";

/// The scheduling gate of pods that wait for their Job's domain.
pub const PLACEMENT_GATE: &str = "heliostat.dev/exclusive-placement";
/// A label on pods: a digest of `priorityClassName`, if the pod has one.
pub const PRIORITY_CLASS: &str = "heliostat.dev/priority-class";

const COMPLETION_INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// The value of [`JOB_KEY`].
pub fn job_key(namespace: &str, job: &str) -> String {
    Sha1::digest(format!("{namespace}/{job}")).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A pod's place in its JobSet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PodIndex {
    /// Among all the JobSet's Jobs.
    pub job: i32,
    /// Absent unless the Job is indexed.
    pub completion: Option<i32>,
}

impl PodIndex {
    pub fn of(labels: &SharedMap, annotations: &SharedMap) -> Option<PodIndex> {
        let number = |map: &SharedMap, key| map.get(key)?.parse().ok();
        labels.contains_key(NAME).then(|| PodIndex {
            job: number(labels, GLOBAL_INDEX).unwrap_or_default(),
            completion: number(annotations, COMPLETION_INDEX),
        })
    }
}
