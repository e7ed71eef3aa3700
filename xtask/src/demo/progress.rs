//! Describes the state of a job and its pods as text.

use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Outcome {
    Succeeded,
    Failed,
}

pub struct Progress {
    /// One line for each fact, so that only the changed lines need to be printed.
    pub lines: Vec<String>,
    pub outcome: Option<Outcome>,
    pub is_stuck: bool,
}

impl Progress {
    pub fn of(job: &Value, pods: &Value) -> Self {
        let status = &job["status"];
        let (line, outcome, message) = match text(&job["kind"]) {
            Some("PyTorchJob" | "TrainJob") => of_training(job),
            _ => of_ray(status),
        };
        let mut lines: Vec<_> =
            pods["items"].as_array().into_iter().flatten().filter_map(pod_line).collect();
        lines.push(line);
        lines
            .extend(text(&status["diagnosis"]["summary"]).map(|summary| format!("why: {summary}")));
        lines.extend(text(&status["diagnosis"]["fix"]).map(|fix| format!("fix: {fix}")));
        if outcome == Some(Outcome::Failed) {
            lines.extend(text(message).map(|message| format!("message: {message}")));
        }
        let diagnosis = &status["diagnosis"];
        let is_stuck = diagnosis["severity"] == "error" || diagnosis["code"] == "training-stalled";
        Self { lines, outcome, is_stuck }
    }
}

const UNSEEN: &str = "waiting for the operator";

/// A line about the job, its outcome, and the message that explains a failure.
type JobState<'a> = (String, Option<Outcome>, &'a Value);

fn of_ray(status: &Value) -> JobState<'_> {
    let (deployment, ray) = (text(&status["jobDeploymentStatus"]), text(&status["jobStatus"]));
    let outcome = match (deployment, ray) {
        // A job that was stopped is Complete too.
        (Some("Complete"), Some("SUCCEEDED")) => Some(Outcome::Succeeded),
        (Some("Complete" | "Failed" | "ValidationFailed"), _) => Some(Outcome::Failed),
        _ => None,
    };
    let in_ray = ray.map(|state| format!(" ({state} in Ray)")).unwrap_or_default();
    (format!("RayJob: {}{in_ray}", deployment.unwrap_or(UNSEEN)), outcome, &status["message"])
}

fn of_training(job: &Value) -> JobState<'_> {
    let latest =
        job["status"]["conditions"].as_array().and_then(|all| all.last()).unwrap_or(&Value::Null);
    // A TrainJob has no condition while it runs.
    let unstated = if job["status"].is_null() { UNSEEN } else { "Created" };
    let stage = text(&latest["type"]).unwrap_or(unstated);
    let outcome = match stage {
        "Succeeded" | "Complete" => Some(Outcome::Succeeded),
        "Failed" => Some(Outcome::Failed),
        _ => None,
    };
    (format!("{}: {stage}", text(&job["kind"]).unwrap_or_default()), outcome, &latest["message"])
}

fn pod_line(pod: &Value) -> Option<String> {
    let status = &pod["status"];
    let list = |field: &str| status[field].as_array().into_iter().flatten();
    let is_ready = list("conditions")
        .any(|condition| condition["type"] == "Ready" && condition["status"] == "True");
    let unscheduled = list("conditions").find(|condition| condition["reason"] == "Unschedulable");
    let mut containers = list("initContainerStatuses").chain(list("containerStatuses"));
    let state = is_ready
        .then_some("Ready")
        .or_else(|| text(&unscheduled?["message"]))
        .or_else(|| containers.find_map(|container| text(&container["state"]["waiting"]["reason"])))
        .or_else(|| text(&status["phase"]))?;
    Some(format!("pod {}: {state}", text(&pod["metadata"]["name"])?))
}

fn text(value: &Value) -> Option<&str> {
    value.as_str().filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_complete_job_that_succeeded_in_ray_is_a_success() {
        let outcome = |deployment: &str, ray: &str| {
            Progress::of(
                &json!({"status": {"jobDeploymentStatus": deployment, "jobStatus": ray}}),
                &Value::Null,
            )
            .outcome
        };
        assert_eq!(outcome("Complete", "SUCCEEDED"), Some(Outcome::Succeeded));
        assert_eq!(outcome("Complete", "STOPPED"), Some(Outcome::Failed));
        assert_eq!(outcome("ValidationFailed", ""), Some(Outcome::Failed));
        assert_eq!(outcome("Running", "SUCCEEDED"), None);
        assert_eq!(outcome("Retrying", "FAILED"), None);
    }

    #[test]
    fn a_stuck_job_shows_its_pods_trouble_and_its_diagnosis() {
        let job = json!({"status": {"jobDeploymentStatus": "Initializing", "diagnosis": {"summary": "no such image"}}});
        let waiting = json!([{"state": {"waiting": {"reason": "ErrImagePull"}}}]);
        let pod = json!({"metadata": {"name": "head"}, "status": {"phase": "Pending", "containerStatuses": waiting}});
        assert_eq!(
            Progress::of(&job, &json!({"items": [pod]})).lines,
            ["pod head: ErrImagePull", "RayJob: Initializing", "why: no such image"]
        );
    }
}
