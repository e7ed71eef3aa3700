//! The PodGroup that a runtime's `podGroupPolicy` asks for.

use model::kind::Kind;
use serde_json::{Value, json};

use super::blueprint::ReplicatedJob;
use super::{Blueprint, Observed};
use crate::Plan;
use crate::gang::{Gang, Scheduler, Task};

fn scheduler(blueprint: &Blueprint) -> Option<Scheduler> {
    let policy = &blueprint.runtime.pod_group_policy;
    // The runtime's pods name the scheduler that has the plugin.
    let plugin =
        policy.coscheduling.as_ref().map(|_| Scheduler::Plugins("default-scheduler".into()));
    policy.volcano.as_ref().map(|_| Scheduler::Volcano).or(plugin)
}

impl Blueprint<'_> {
    /// The kinds of its children, apart from the JobSet and ConfigMaps.
    pub fn other_kinds(&self) -> impl Iterator<Item = Kind> + use<> {
        let has_key =
            self.runtime.ml_policy.as_ref().is_some_and(|it| it.mpi.is_some() || it.flux.is_some());
        let group = scheduler(self).and_then(|scheduler| scheduler.group_kind());
        group.into_iter().chain(has_key.then_some(Kind::SECRET))
    }
}

fn dependencies(job: &ReplicatedJob) -> impl Iterator<Item = &Value> {
    job.written["dependsOn"].as_array().into_iter().flatten()
}

/// Leaves out the jobs that must complete before the others start, such as initializers. A gang
/// with those could never run all at once.
fn gang<'a>(blueprint: &Blueprint<'a>) -> Gang<'a> {
    let runs_before = |name: &str| {
        let mut all = blueprint.jobs.iter().flat_map(dependencies);
        all.any(|it| it["name"] == name && it["status"] == "Complete")
    };
    let task = |job: &ReplicatedJob| Task {
        comes_later: dependencies(job)
            .any(|it| !runs_before(it["name"].as_str().unwrap_or_default())),
        ..Task::new(&job.name, &job.pod.spec, i64::from(job.replicas) * i64::from(job.count))
    };
    let tasks = blueprint.jobs.iter().filter(|job| !runs_before(&job.name)).map(task).collect();
    Gang::new(blueprint.job.meta.name.clone(), &blueprint.job.meta, tasks)
}

pub fn mark_pods(blueprint: &mut Blueprint) {
    let Some(scheduler) = scheduler(blueprint) else { return };
    let gang = gang(blueprint);
    for job in &mut blueprint.jobs {
        if gang.tasks.iter().any(|task| task.name == job.name) {
            scheduler.add_to_gang(&gang, &job.name, &mut job.pod);
        }
    }
}

/// Returns whether the JobSet may be created.
pub fn reconcile<T>(blueprint: &Blueprint, seen: &Observed, plan: &mut Plan<T>) -> bool {
    let Some(scheduler) = scheduler(blueprint) else { return true };
    let policy = &blueprint.runtime.pod_group_policy;
    let mut classes =
        blueprint.jobs.iter().rev().map(|job| job.pod.spec.rest.get("priorityClassName"));
    let topology = policy.volcano.as_ref().and_then(|it| it.network_topology.as_ref());
    let gang = Gang {
        queue: blueprint
            .metadata
            .annotations
            .get("scheduling.volcano.sh/queue-name")
            .map(|it| &**it),
        priority_class: classes.find_map(|class| class?.as_str()),
        timeout_seconds: policy.coscheduling.as_ref().and_then(|it| it.schedule_timeout_seconds),
        network_topology: topology.map(|topology| json!(topology)),
        ..gang(blueprint)
    };
    let live = scheduler.group_kind().and_then(|kind| seen.find(kind, &gang.name));
    scheduler.reconcile(blueprint.job, &gang, live, plan)
}
