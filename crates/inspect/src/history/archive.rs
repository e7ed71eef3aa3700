//! Reads the runs and the whole logs in a bucket.

use anyhow::Context;
use client::Bucket;
use futures::future::try_join_all;
use model::kind::Key;
use model::run::{Attempt, LogRole, Run, SavedLog, archive};

use crate::WorkloadRef;

/// Each run is one request.
pub const MOST_RUNS: usize = 2000;
const AT_ONCE: usize = 16;

pub async fn list(
    bucket: &Bucket,
    namespace: Option<&str>,
    workload: Option<&WorkloadRef>,
    run: Option<&str>,
) -> anyhow::Result<Vec<Run>> {
    let folder = Vec::from_iter([archive::RECORDS].into_iter().chain(namespace));
    let files = bucket.list(&folder).await.context("cannot list the bucket")?;
    // The record of a workload with a very long name keeps only the start of that name.
    let stem = workload.map_or("", |it| &it.name[..it.name.floor_char_boundary(40)]);
    let stem = run.or(stem.split('.').next()).unwrap_or_default();
    let is_wanted = |file: &&Vec<String>| {
        file.last().is_some_and(|it| it.contains(stem) && it.ends_with(".json"))
    };
    let read = async |file: &Vec<String>| {
        let path = Vec::from_iter(folder.iter().copied().chain(file.iter().map(String::as_str)));
        let failure = || format!("cannot read {} in the bucket", path.join("/"));
        serde_json::from_slice(&bucket.get(&path).await.with_context(failure)?)
            .with_context(failure)
    };
    let mut runs = Vec::new();
    for files in Vec::from_iter(files.iter().filter(is_wanted).take(MOST_RUNS)).chunks(AT_ONCE) {
        runs.extend(try_join_all(files.iter().map(|file| read(file))).await?);
    }
    Ok(runs)
}

pub async fn logs(
    bucket: &Bucket,
    key: &Key,
    run: &Run,
    number: Option<i32>,
) -> anyhow::Result<Vec<SavedLog>> {
    let is_wanted = |it: &&Attempt| number.is_none_or(|number| it.number == number);
    for attempt in run.status.attempts.iter().rev().filter(is_wanted) {
        let folder = &archive::log(key, &attempt.id, "")[..4];
        let mut files = bucket.list(folder).await.context("cannot list the bucket")?.concat();
        files.sort();
        let mut logs = Vec::new();
        for file in files {
            let content = bucket.get(&archive::log(key, &attempt.id, &file)).await;
            let text =
                String::from_utf8_lossy(&content.context("cannot read the bucket")?).into_owned();
            let stem = file.trim_end_matches(".log").replace("_previous", " (before its restart)");
            let (pod, container) = stem.split_once('_').unwrap_or_default();
            let role = match attempt.exits.first() {
                _ if file == archive::RAY_JOB_LOG => LogRole::RayJob,
                Some(first) if first.pod == pod => LogRole::Failure,
                _ => LogRole::Other,
            };
            let (pod, container) = (pod.to_owned(), container.to_owned());
            logs.push(SavedLog { attempt: attempt.number, role, pod, container, text });
        }
        logs.sort_by_key(|log| log.role);
        if !logs.is_empty() {
            return Ok(logs);
        }
    }
    Ok(Vec::new())
}
