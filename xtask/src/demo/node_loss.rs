//! `--break node`: cuts the power of a rank's node, and follows the job through its recovery.

use std::fs;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};

use super::job::Job;
use super::progress::Outcome;
use crate::cluster::Cluster;
use crate::cluster::nodes::NodeAction;
use crate::{paths, step};

/// The two ranks need a node each, and one node is lost.
const NODES: [&str; 2] = ["node2", "node3"];
/// The example's folder for checkpoints.
const HOST_PATH: &str = "/mnt/shared/resumable";
const CRASH_AFTER_STEP: u32 = 20;

/// Removes the nodes of an earlier run. A job cannot be deleted while it has a pod on a lost node.
pub fn remove_nodes(cluster: &Cluster) -> Result<()> {
    NODES.iter().try_for_each(|node| cluster.node(NodeAction::Remove, node))
}

pub fn run(cluster: &Cluster, job: &Job, limit: Duration) -> Result<()> {
    step(format!("Adding {}", NODES.join(" and ")));
    NODES.iter().try_for_each(|node| cluster.node(NodeAction::Add, node))?;
    let folder = cluster.folder().join("shared/resumable");
    paths::remove_folder(&folder)?;
    job.start(|manifest| manifest.replace(HOST_PATH, &folder.to_string_lossy()))?;

    let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
    let mut crashed_at = None;
    let crash_once = || {
        if crashed_at.is_none() && log().contains(&format!(" step {CRASH_AFTER_STEP}\n")) {
            let node = node_of_a_rank(job)?;
            step(format!("Cutting the power of {node}. Kubernetes needs about 50 s to notice"));
            crashed_at = Some(SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs_f64());
            cluster.node(NodeAction::Crash, node)?;
        }
        Ok(())
    };
    let outcome = job.follow(limit, crash_once, |progress| progress.outcome)?;
    ensure!(outcome == Outcome::Succeeded, "the {} failed", job.example.kind);

    step("The ranks' log, in seconds since the power cut");
    let crashed_at = crashed_at.context("the job ended before the power cut")?;
    excerpt(&log(), crashed_at).iter().for_each(|line| println!("{line}"));
    Ok(())
}

fn node_of_a_rank(job: &Job) -> Result<&'static str> {
    let selector = format!("--selector=training.kubeflow.org/job-name={}", job.example.name);
    let pods = job.get(&["pods", &selector])?;
    let has_rank = |node: &&str| {
        pods["items"].as_array().into_iter().flatten().any(|pod| pod["spec"]["nodeName"] == *node)
    };
    NODES.into_iter().find(has_rank).context("no rank runs on node2 or node3; remove other nodes")
}

/// Of each series of steps, keeps the first and the last.
fn excerpt(log: &str, origin: f64) -> Vec<String> {
    let entries: Vec<_> = log.lines().filter_map(|line| line.split_once(' ')).collect();
    let is_step = |index: usize| entries.get(index).is_some_and(|it| it.1.starts_with("step "));
    let line = |(index, (time, text)): (usize, &(&str, &str))| {
        let is_inner = index > 0 && (index - 1..=index + 1).all(is_step);
        let seconds = time.parse::<f64>().ok()? - origin;
        (!is_inner).then(|| format!("{seconds:>5.0} s  {text}"))
    };
    entries.iter().enumerate().filter_map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_shows_where_the_steps_stop_and_resume() {
        let log = "7 step 1\n8 step 2\n9 step 3\n70 rank 0 starts\n71 step 4\n";
        assert_eq!(
            excerpt(log, 10.0),
            ["   -3 s  step 1", "   -1 s  step 3", "   60 s  rank 0 starts", "   61 s  step 4"]
        );
    }
}
