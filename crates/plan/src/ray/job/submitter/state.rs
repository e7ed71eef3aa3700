//! What became of the submitter.

use model::ray::job::{RayJob, SubmissionMode};
use model::ray::job_status::JobStatus;
use model::time::Time;
use model::view::{Pod, Termination};

use super::CONTAINER;
use crate::ray::job::Observed;

/// `result` is the job's final status, if the submitter saw one.
pub enum Submitter {
    /// The mode has none.
    Absent,
    Active,
    Finished {
        at: Time,
        result: Option<JobStatus>,
    },
    Failed {
        why: String,
        result: Option<JobStatus>,
    },
    Deleted,
}

impl Submitter {
    pub fn of(job: &RayJob, seen: &Observed) -> Submitter {
        match job.spec.submission_mode {
            SubmissionMode::Http | SubmissionMode::Interactive => Submitter::Absent,
            SubmissionMode::K8sJob => Submitter::of_job(seen),
            SubmissionMode::Sidecar => {
                let head = seen.cluster.as_ref().and_then(|cluster| cluster.children.head());
                head.and_then(sidecar_end).map_or(Submitter::Active, Submitter::ended)
            }
        }
    }

    fn of_job(seen: &Observed) -> Submitter {
        let Some(job) = &seen.submitter else { return Submitter::Deleted };
        let pods = seen.submitter_pods.iter();
        let ends = || pods.clone().filter_map(|pod| pod.containers.first()?.state.terminated.as_deref());
        // This does not wait for the Job, which a sidecar in the user's template keeps from ending.
        if let Some(end) = ends().find(|end| end.exit_code == 0) {
            return Submitter::ended(end);
        }
        let result = ends().find_map(result_in);
        match job.end() {
            None => Submitter::Active,
            Some(end) if end.r#type == "Complete" => {
                Submitter::Finished { at: end.last_transition_time.unwrap_or_default(), result }
            }
            Some(end) => {
                let exit = ends().next_back().map(|end| format!(", last with exit code {}", end.exit_code));
                let (name, exit) = (&job.meta.name, exit.unwrap_or_default());
                Submitter::Failed { why: format!("{}{exit}. See `kubectl logs job/{name}`.", end.message), result }
            }
        }
    }

    fn ended(end: &Termination) -> Submitter {
        let result = result_in(end);
        match end.exit_code {
            0 => Submitter::Finished { at: end.finished_at.unwrap_or_default(), result },
            code => Submitter::Failed { why: format!("container {CONTAINER} exited with code {code}."), result },
        }
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self, Submitter::Absent | Submitter::Active)
    }

    pub fn result(&self) -> Option<JobStatus> {
        match self {
            Submitter::Finished { result, .. } | Submitter::Failed { result, .. } => result.clone(),
            Submitter::Absent | Submitter::Active | Submitter::Deleted => None,
        }
    }
}

pub fn sidecar_end(head: &Pod) -> Option<&Termination> {
    head.container(CONTAINER)?.state.terminated.as_deref()
}

/// What `record_result` in the submitter's script left.
fn result_in(end: &Termination) -> Option<JobStatus> {
    serde_json::from_value(end.message.as_str().into()).ok().filter(JobStatus::is_terminal)
}
