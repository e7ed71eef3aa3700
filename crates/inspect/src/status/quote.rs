//! The end of the log behind a diagnosis. By default the operator keeps logs out of the status, so
//! the log is read with the user's credentials.

use client::{Api, RayClient};
use diagnose::query::Query;
use model::kind::Key;
use model::ray::dashboard::job_path;
use model::view::{ContainerStatus, Pod};
use serde::Serialize;

use workloads::{LogOrigin, Phase, Snapshot, Summary};

const LINES: usize = 12;

#[derive(Clone, PartialEq, Serialize)]
pub struct LogTail {
    /// Such as "pod a, container b".
    pub source: String,
    pub lines: Vec<String>,
}

/// A description of the log to quote, and the query that reads it. That is the driver's log for a
/// failed job, or else the log of the container that the diagnosis names.
pub fn wanted(snapshot: &Snapshot, key: &Key) -> Option<(String, Query)> {
    let workload = snapshot.workload(key)?;
    let mut pods = snapshot.pods(key);
    pods.extend(snapshot.selected_by(key).iter().flat_map(|selected| snapshot.pods(selected)));
    let driver = workloads::of(key.kind)?
        .logs(&workload, snapshot)
        .into_iter()
        .find(|source| source.label.is_none());
    if let Some(driver) = driver.filter(|_| Summary::of(key.kind, &workload).phase == Phase::Failed)
    {
        return match driver.origin {
            LogOrigin::Container { pod, name, .. } => {
                let pod = pods.iter().find(|it| it.meta.name == pod.name)?;
                Some(last_run(pod, pod.container(&name)?))
            }
            LogOrigin::Ray { head, job_id } => {
                let query = Query::Ray {
                    dashboard: head,
                    path: job_path(&job_id),
                    keep: vec!["message".into()],
                };
                Some((format!("job {job_id}"), query))
            }
        };
    }
    let diagnosis = workload.diagnosis()?;
    pods.iter().filter(|pod| diagnosis.names_pod(&pod.meta.name)).find_map(|pod| {
        let has_crashed = |it: &&ContainerStatus| {
            let end = it.state.terminated.as_ref().or(it.last_state.terminated.as_ref());
            it.has_started() && end.is_some_and(|end| end.exit_code != 0)
        };
        Some(last_run(pod, pod.init_containers.iter().chain(&pod.containers).find(has_crashed)?))
    })
}

fn last_run(pod: &Pod, container: &ContainerStatus) -> (String, Query) {
    let query = Query::Log {
        namespace: pod.meta.namespace.to_string(),
        pod: pod.meta.name.clone(),
        container: container.name.to_string(),
        previous: container.state.terminated.is_none() && container.last_state.terminated.is_some(),
        uid: pod.meta.uid.clone(),
        run: container.restart_count,
        has_ended: container.state.terminated.is_some(),
    };
    (format!("pod {}, container {}", pod.meta.name, container.name), query)
}

/// The error says what could not be read.
pub async fn read(api: &Api, source: &str, query: &Query) -> Result<LogTail, String> {
    let reply = api.run_query(&RayClient::via_api_proxy(api.clone()), query).await;
    let reply = reply.map_err(|error| format!("the log of {source}: {}", error.message))?;
    let log =
        text::lines(reply.as_str().or(reply["message"].as_str()).unwrap_or_default(), 8 << 10);
    let lines: Vec<&str> = log.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines.iter().skip(lines.len().saturating_sub(LINES));
    Ok(LogTail { source: source.to_owned(), lines: last.map(|&line| line.to_owned()).collect() })
}
