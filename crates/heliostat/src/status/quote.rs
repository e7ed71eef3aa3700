//! The end of the log behind a diagnosis. The operator keeps logs out of status, so it is read with the user's rights.

use client::{Api, RayClient};
use diagnose::query::Query;
use model::diagnosis::Diagnosis;
use model::kind::{Key, Kind};
use model::ray::dashboard::job_path;
use model::view::{ContainerStatus, Pod};
use serde::Serialize;

use crate::logs::sources::{self, Origin};
use crate::survey::{Summary, Survey};

const LINES: usize = 12;

#[derive(Clone, PartialEq, Serialize)]
pub struct Quote {
    /// Such as "pod a, container b".
    pub source: String,
    pub lines: Vec<String>,
}

/// Whose log to read, and how: that of the container that the diagnosis blames, or of a RayJob that has failed.
pub fn wanted(survey: &Survey, key: &Key) -> Option<(String, Query)> {
    let workload = survey.workload(key)?;
    let standing = Summary::of(key.kind, &workload);
    if key.kind == Kind::RAY_JOB && standing.state == "Failed" {
        return match sources::of(survey, key.kind, &workload).pop()?.origin {
            Origin::Container { pod, name, .. } => {
                let pods = survey.pods(key.kind, &workload.meta);
                let pod = pods.iter().find(|it| it.meta.name == pod.name)?;
                Some(last_run(pod, pod.container(&name)?))
            }
            Origin::Ray { head, job_id } => {
                let query = Query::Ray { dashboard: head, path: job_path(&job_id), keep: vec!["message".into()] };
                Some((format!("job {job_id}"), query))
            }
        };
    }
    let diagnosis = standing.diagnosis?;
    let mut pods = survey.pods(key.kind, &workload.meta);
    pods.extend(survey.cluster_of(&workload).iter().flat_map(|it| survey.pods(Kind::RAY_CLUSTER, &it.meta)));
    pods.iter().filter(|pod| names(&diagnosis, pod)).find_map(|pod| {
        let has_crashed = |it: &&ContainerStatus| {
            let end = it.state.terminated.as_ref().or(it.last_state.terminated.as_ref());
            it.has_started() && end.is_some_and(|end| end.exit_code != 0)
        };
        Some(last_run(pod, pod.init_containers.iter().chain(&pod.containers).find(has_crashed)?))
    })
}

fn names(diagnosis: &Diagnosis, pod: &Pod) -> bool {
    let words = diagnosis.summary.split(|c: char| c.is_whitespace() || matches!(c, ',' | ':' | ';'));
    words.map(|word| word.trim_end_matches('.')).any(|word| word == pod.meta.name)
}

fn last_run(pod: &Pod, container: &ContainerStatus) -> (String, Query) {
    let query = Query::Log {
        namespace: pod.meta.namespace.clone(),
        pod: pod.meta.name.clone(),
        container: container.name.clone(),
        previous: container.state.terminated.is_none() && container.last_state.terminated.is_some(),
        run: container.restart_count,
        has_ended: container.state.terminated.is_some(),
    };
    (format!("pod {}, container {}", pod.meta.name, container.name), query)
}

/// The error says what could not be read.
pub async fn read(api: &Api, source: &str, query: &Query) -> Result<Quote, String> {
    let reply = api.run_query(&RayClient::through(api.clone()), query).await;
    let reply = reply.map_err(|unseen| format!("the log of {source}: {}", unseen.message))?;
    let log = text::lines(reply.as_str().or(reply["message"].as_str()).unwrap_or_default(), 8 << 10);
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(LINES));
    Ok(Quote { source: source.to_owned(), lines: last.map(|&line| line.to_owned()).collect() })
}
