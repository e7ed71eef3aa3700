//! Reads failures, disruptions and times from a pod's status.

use model::disruption::{Disruption, Outcome};
use model::run::Exit;
use model::time::Time;
use model::view::{ContainerStatus, Pod};

pub const DELETED: &str = "was deleted";

/// The init containers and the main container. A sidecar's crash does not stop the work.
fn vital_containers(pod: &Pod) -> impl Iterator<Item = &ContainerStatus> {
    pod.init_containers.iter().filter(|it| !it.is_sidecar).chain(pod.containers.first())
}

fn has_crashed(container: &ContainerStatus) -> bool {
    container.last_exit().is_some_and(|end| end.exit_code != 0)
}

pub fn crashed_container(pod: &Pod) -> Option<&ContainerStatus> {
    let crashed = vital_containers(pod).filter(|it| has_crashed(it));
    crashed.max_by_key(|it| it.last_exit().map(|end| end.finished_at))
}

pub fn restarts(pod: &Pod) -> u32 {
    vital_containers(pod).fold(0, |sum, it| sum.saturating_add(it.restart_count))
}

/// Whether the pod has stopped, or is being stopped, before its work is done.
pub fn is_down(pod: &Pod) -> bool {
    !matches!(pod.outcome(), Outcome::Active | Outcome::Finished)
        || vital_containers(pod).any(|it| it.state.running.is_none() && has_crashed(it))
}

/// How often the pod has gone down. A rise means a new [`latest`] exit.
pub fn count(pod: &Pod) -> u32 {
    restarts(pod).saturating_add(is_down(pod).into())
}

pub fn latest(pod: &Pod, now: Time) -> Exit {
    let crashed = crashed_container(pod).and_then(|it| Some((&it.name, it.last_exit()?)));
    let exit_code = crashed.map(|(_, end)| end.exit_code);
    if let Some(disruption) = pod.disruption() {
        return of_disruption(&disruption);
    }
    let (at, message) = match crashed {
        _ if pod.outcome() == Outcome::Deleted => (pod.interrupted_at(), DELETED.to_owned()),
        _ if !pod.message.is_empty() => (ended_at(pod), format!("failed: {}", pod.message)),
        Some((name, end)) => (
            end.finished_at,
            format!("failed: container {name} exited with code {} ({})", end.exit_code, end.reason),
        ),
        None => (ended_at(pod), format!("stopped: {}", pod.termination_cause())),
    };
    let (pod, node) = (pod.meta.name.clone(), pod.node.to_string());
    Exit { pod, node, at: at.unwrap_or(now), exit_code, disruption: None, message }
}

pub fn of_disruption(disruption: &Disruption) -> Exit {
    Exit {
        pod: disruption.pod.clone(),
        node: disruption.node.clone(),
        at: disruption.at,
        exit_code: None,
        disruption: Some(disruption.cause),
        message: disruption.what_happened(),
    }
}

/// When the main container last started.
pub fn started_at(pod: &Pod) -> Option<Time> {
    pod.containers.first()?.start_times().max()
}

/// When a pod that has ended gave up its accelerators.
pub fn ended_at(pod: &Pod) -> Option<Time> {
    let containers = pod.init_containers.iter().chain(&pod.containers);
    let last = containers.filter_map(|it| it.state.terminated.as_ref()?.finished_at).max();
    pod.phase.is_terminal().then(|| last.or(pod.scheduled_at)).flatten()
}
