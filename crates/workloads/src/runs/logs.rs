//! Chooses the logs that are saved.

use model::kind::Kind;
use model::run::LogRole;
use model::view::Pod;

use super::open::OpenAttempt;
use super::{Members, exits};
use crate::{LogOrigin, LogSource};

/// Roles that only serve the ranks that train.
const SERVERS: [&str; 4] = ["ps", "evaluator", "scheduler", "server"];
/// The pods of one attempt whose whole logs go to a bucket, besides those that matter most.
const MAX_OTHER_PODS: usize = 64;

#[derive(Clone, Debug, PartialEq)]
pub struct LogRequest {
    /// With [`LogRole::Other`], the log goes only to a bucket.
    pub role: LogRole,
    pub origin: LogOrigin,
    /// Whether to read the run before the container's current one.
    pub previous: bool,
}

/// A silent node would not answer, and the wait would delay the recovery.
fn is_reachable(pod: &Pod) -> bool {
    pod.marked_unready_at.is_none() && !pod.node.is_empty()
}

pub fn of_failure(members: &Members, open: &OpenAttempt) -> Option<LogRequest> {
    let name = &open.first_cause()?.pod;
    let pod = members.pods.iter().find(|it| it.meta.name == *name && open.has(it))?;
    let container = exits::crashed_container(pod).or(pod.containers.first())?;
    let origin = LogOrigin::Container {
        pod: pod.meta.key(Kind::POD),
        uid: pod.meta.uid.clone(),
        name: container.name.to_string(),
    };
    let has_restarted = container.state.terminated.is_none() && container.last_exit().is_some();
    let previous = has_restarted && !pod.meta.is_terminating();
    (is_reachable(pod) && container.has_started()).then_some(LogRequest {
        role: LogRole::Failure,
        origin,
        previous,
    })
}

/// The driver's log and Ray's copy of it, or else the log of the first rank that trains.
pub fn of_leader(members: &Members, open: &OpenAttempt) -> Vec<LogRequest> {
    let drivers =
        crate::of(members.kind).map(|it| it.driver_logs(&members.root, &members.snapshot()));
    let origins = drivers.flatten().unwrap_or_else(|| {
        let pods = readable(members, open);
        // An initializer is over before the ranks start.
        let last_created = pods.iter().map(|pod| pod.meta.creation_timestamp).max();
        let leader = pods.iter().min_by_key(|pod| {
            let is_server = pod.rank().is_some_and(|rank| SERVERS.contains(&&*rank.role));
            (is_server, exits::ended_at(pod).is_some_and(|end| Some(end) <= last_created))
        });
        Vec::from_iter(leader.and_then(|pod| main_log(pod)))
    });
    let is_lost =
        |name: &str| members.pods.iter().any(|it| it.meta.name == name && !is_reachable(it));
    let request = |origin: LogOrigin| {
        let (role, pod) = match &origin {
            LogOrigin::Container { pod, .. } => (LogRole::Leader, &pod.name),
            LogOrigin::Ray { head, .. } => (LogRole::RayJob, &head.pod),
        };
        (!is_lost(pod)).then(|| LogRequest { role, origin: origin.clone(), previous: false })
    };
    origins.into_iter().filter_map(request).collect()
}

/// Every log of an attempt that ends, with those that matter most first.
pub fn of_attempt(members: &Members, open: &OpenAttempt) -> Vec<LogRequest> {
    let others = readable(members, open).into_iter().filter_map(main_log).take(MAX_OTHER_PODS);
    let others = others.map(|origin| LogRequest { role: LogRole::Other, origin, previous: false });
    let leaders = of_leader(members, open);
    without_repeats(of_failure(members, open).into_iter().chain(leaders).chain(others))
}

pub fn without_repeats(requests: impl Iterator<Item = LogRequest>) -> Vec<LogRequest> {
    let mut kept: Vec<LogRequest> = Vec::new();
    for request in requests {
        if kept.iter().all(|it| it.origin != request.origin) {
            kept.push(request);
        }
    }
    kept
}

fn readable<'a>(members: &'a Members, open: &OpenAttempt) -> Vec<&'a Pod> {
    let has_log = |pod: &Pod| pod.containers.first().is_some_and(|main| main.has_started());
    let pods = members.pods.iter().map(|pod| &**pod);
    let mut pods: Vec<_> =
        pods.filter(|it| open.has(it) && is_reachable(it) && has_log(it)).collect();
    pods.sort_by_cached_key(|pod| pod.display_order());
    pods
}

fn main_log(pod: &Pod) -> Option<LogOrigin> {
    LogSource::of_container(pod, None).map(|source| source.origin)
}
