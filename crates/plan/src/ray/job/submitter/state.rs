//! The state of a job's submitter.

use jiff::Timestamp;
use model::disruption::Disruption;
use model::ray::job::{RayJob, SUBMITTER_CONTAINER, SubmissionMode};
use model::ray::job_status::JobStatus;
use model::time::Time;
use model::view::{ContainerStatus, Pod, Termination};
use text::traceback::exception_in;

use crate::ray::job::Observed;

/// The termination message of a submitter that lost contact with Ray.
const UNANSWERED: &str = "UNANSWERED";

/// `result` is the job's final status, if the submitter saw one.
pub enum Submitter {
    /// The submission mode has no submitter.
    Absent,
    Active,
    Finished {
        at: Time,
        result: Option<JobStatus>,
    },
    Failed {
        /// Names the container or Job that failed.
        what: String,
        last_end: Option<Termination>,
        result: Option<JobStatus>,
    },
    /// The submitter exited because Ray stopped answering. The job may still be running.
    LostTouch {
        at: Time,
    },
    /// The submitter's pod was taken away, and its Job will not replace it. The job may still be
    /// running.
    Disrupted(Disruption),
    Deleted,
}

impl Submitter {
    pub fn of(job: &RayJob, seen: &Observed, now: Timestamp) -> Submitter {
        match job.spec.submission_mode {
            SubmissionMode::Http | SubmissionMode::Interactive => Submitter::Absent,
            SubmissionMode::K8sJob => Submitter::of_job(seen, now),
            SubmissionMode::Sidecar => {
                let head = seen.cluster.as_ref().and_then(|cluster| cluster.children.head());
                head.and_then(sidecar_end).map_or(Submitter::Active, Submitter::ended)
            }
        }
    }

    fn of_job(seen: &Observed, now: Timestamp) -> Submitter {
        let Some(job) = &seen.submitter else { return Submitter::Deleted };
        // A submitter that exits with 0 on SIGTERM has not finished.
        let pods = seen.submitter_pods.iter().filter(|pod| pod.disruption().is_none());
        let ends =
            || pods.clone().filter_map(|pod| pod.containers.first()?.state.terminated.as_deref());
        // Do not wait for the Job to complete: a sidecar in the user's template can keep it
        // running.
        if let Some(end) = ends().find(|end| end.exit_code == 0) {
            return Submitter::ended(end);
        }
        let result = ends().find_map(result_in);
        let disruption = match job.end() {
            Some(_) => seen
                .submitter_pods
                .iter()
                .max_by_key(|pod| pod.meta.creation_timestamp)
                .and_then(|pod| pod.disruption()),
            // The Job controller replaces a pod only once a kubelet has confirmed its end.
            None => seen.lost.iter().find_map(|lost| lost.disruption(now)),
        };
        if let Some(disruption) = disruption.filter(|_| result.is_none()) {
            return Submitter::Disrupted(disruption);
        }
        match job.end() {
            None => Submitter::Active,
            Some(end) if end.r#type == "Complete" => {
                Submitter::Finished { at: end.last_transition_time.unwrap_or_default(), result }
            }
            Some(end) => {
                let last_end = ends().max_by_key(|end| end.finished_at).cloned();
                Submitter::Failed {
                    what: format!("Job {}: {}", job.meta.name, end.message),
                    last_end,
                    result,
                }
            }
        }
    }

    fn ended(end: &Termination) -> Submitter {
        let (at, result) = (end.finished_at.unwrap_or_default(), result_in(end));
        match end.exit_code {
            0 if end.message == UNANSWERED => Submitter::LostTouch { at },
            0 => Submitter::Finished { at, result },
            _ => Submitter::Failed {
                what: format!("container {SUBMITTER_CONTAINER}"),
                last_end: Some(end.clone()),
                result,
            },
        }
    }

    pub fn has_ended(&self) -> bool {
        !matches!(self, Submitter::Absent | Submitter::Active)
    }

    pub fn result(&self) -> Option<JobStatus> {
        match self {
            Submitter::Finished { result, .. } | Submitter::Failed { result, .. } => result.clone(),
            Submitter::Absent
            | Submitter::Active
            | Submitter::LostTouch { .. }
            | Submitter::Disrupted(_)
            | Submitter::Deleted => None,
        }
    }
}

/// Whether the submitter's Job is unfinished although none of its containers runs.
pub fn job_is_about_to_end(seen: &Observed) -> bool {
    let mut containers = seen.submitter_pods.iter().flat_map(|pod| &pod.containers);
    seen.submitter.as_ref().is_some_and(|job| job.end().is_none())
        && containers.all(|it| it.state.running.is_none())
}

pub fn sidecar_in(head: &Pod) -> Option<&ContainerStatus> {
    head.container(SUBMITTER_CONTAINER)
}

pub fn sidecar_end(head: &Pod) -> Option<&Termination> {
    sidecar_in(head)?.state.terminated.as_deref()
}

/// The termination message is the exception's type, or with `FallbackToLogsOnError` the end of the
/// log.
pub fn how_it_ended(end: &Termination, quotes_logs: bool) -> String {
    let last_line = end.message.lines().rfind(|line| !line.trim().is_empty());
    let error =
        if quotes_logs || end.is_start_failure() { last_line } else { exception_in(&end.message) };
    let error = error.map(|error| format!(" ({})", text::line(error, text::QUOTE_LIMIT)));
    format!("exited with code {}{}", end.exit_code, error.unwrap_or_default())
}

/// The job status that the script's `record_result` wrote to the termination message.
fn result_in(end: &Termination) -> Option<JobStatus> {
    serde_json::from_value(end.message.as_str().into()).ok().filter(JobStatus::is_terminal)
}
