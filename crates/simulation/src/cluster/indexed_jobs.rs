//! The Job controller, for the Indexed Jobs of a JobSet. It replaces a pod without a back-off.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::api::{Object, PODS, items};
use crate::clock;
use crate::world::World;

const INDEX: &str = "batch.kubernetes.io/job-completion-index";
/// On the pods that a suspension deletes. The real controller removes their finalizer instead.
const UNCOUNTED: &str = "simulation/uncounted";

#[derive(Default)]
struct Tally {
    completed: BTreeSet<String>,
    failed: u64,
}

impl World {
    /// Creates and deletes the Job's pods, and returns its new status.
    pub(super) fn run_indexed_job(&mut self, job: &Object) -> Option<Value> {
        if job.holds("Complete") || job.holds("Failed") {
            return None;
        }
        let Tally { completed, failed } = self.tally(job);
        let size = job.spec()["completions"].as_u64().unwrap_or(1);
        let restarts =
            |pod: &Arc<Object>| pod.status()["containerStatuses"][0]["restartCount"].as_u64();
        let live = self.live_pods(job);
        let restarts: u64 = live.iter().filter(|it| !it.is_terminating).filter_map(restarts).sum();
        let limit = job.spec()["backoffLimit"].as_u64().unwrap_or(6);
        let is_failing = job.holds("FailureTarget") || failed > limit || restarts >= limit.max(1);
        let is_complete = !is_failing && completed.len() as u64 == size;
        let is_suspended = job.spec()["suspend"] == true;
        if is_failing || is_complete || is_suspended {
            live.iter().filter(|it| !it.is_terminating).for_each(|pod| self.withdraw(pod));
        } else {
            let is_held = |index: &String| {
                let mut own = live.iter().filter(|pod| pod.annotation(INDEX) == index);
                own.any(|pod| !pod.is_terminating || awaits_the_end(job))
            };
            let indexes = (0..size).map(|index| index.to_string());
            for index in indexes.filter(|it| !completed.contains(it) && !is_held(it)) {
                let mut pod = job.spec()["template"].clone();
                pod["metadata"]["annotations"][INDEX] = json!(index);
                pod["spec"]["hostname"] = json!(format!("{}-{index}", job.name));
                self.create_pod_of(job, pod);
            }
        }

        let live = self.live_pods(job);
        let active = live.iter().filter(|pod| !pod.is_terminating);
        let mut status = json!({
            "active": active.clone().count(),
            "ready": active.filter(|pod| pod.holds("Ready")).count(),
            "succeeded": completed.len(),
            "failed": failed,
            "completedIndexes": Vec::from_iter(completed).join(","),
            "startTime": job.status()["startTime"],
        });
        if !is_suspended && status["startTime"].is_null() {
            status["startTime"] = json!(clock::text(self.now()));
        }
        let ends = match () {
            () if is_failing => &["FailureTarget", "Failed"][..],
            () if is_complete => &["SuccessCriteriaMet", "Complete"],
            () => &[],
        };
        // The final condition waits until the pods have stopped.
        let reached = ends.iter().take(if live.is_empty() { 2 } else { 1 });
        status["conditions"] = reached.map(|name| self.job_condition(job, name)).collect();
        Some(status)
    }

    fn job_condition(&self, job: &Object, name: &str) -> Value {
        if job.holds(name) {
            return job.condition(name).clone();
        }
        let reason =
            if name.starts_with("Fail") { "BackoffLimitExceeded" } else { "CompletionsReached" };
        json!({"type": name, "status": "True", "reason": reason, "lastTransitionTime": clock::text(self.now())})
    }

    fn live_pods(&self, job: &Object) -> Vec<Arc<Object>> {
        let own = self.server.list(PODS).filter(|pod| pod.is_controlled_by(&job.uid));
        own.filter(|pod| !pod.has_ended()).cloned().collect()
    }

    fn withdraw(&mut self, pod: &Object) {
        self.server.edit(pod, |json| json["metadata"]["annotations"][UNCOUNTED] = json!("true"));
        self.server.remove(pod, None);
    }

    /// Each pod counts once, by the first state in which the controller takes it to be over.
    fn tally(&self, job: &Object) -> Tally {
        let is_over = |pod: &Object| {
            pod.has_ended() || pod.is_gone || (pod.is_terminating && !awaits_the_end(job))
        };
        let mut ends = BTreeMap::new();
        for pod in
            self.server.states_since(0).filter(|it| it.is_controlled_by(&job.uid) && is_over(it))
        {
            ends.entry(&pod.uid).or_insert(pod);
        }
        let ignores_disruptions = !items(&job.spec()["podFailurePolicy"]["rules"]).is_empty();
        let mut tally = Tally::default();
        for pod in ends.into_values().filter(|pod| pod.annotation(UNCOUNTED).is_empty()) {
            if pod.status()["phase"] == "Succeeded" {
                tally.completed.insert(pod.annotation(INDEX).to_owned());
            } else if !(ignores_disruptions && pod.holds("DisruptionTarget")) {
                tally.failed += 1;
            }
        }
        tally
    }
}

/// Whether a terminating pod is counted and replaced only once it has stopped.
fn awaits_the_end(job: &Object) -> bool {
    job.spec()["podFailurePolicy"].is_object() || job.spec()["podReplacementPolicy"] == "Failed"
}
