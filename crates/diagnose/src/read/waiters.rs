//! Pods that still wait for a head that is up, and what their logs say is in the way.

use model::diagnosis::Severity;
use model::ray::job_status::JobStatus;
use model::view::{ContainerStatus, Pod};

use super::mentions;
use super::pods::{Alike, group};
use crate::evidence::Case;
use crate::{Finding, Page};

const INIT_CONTAINER: &str = "wait-gcs-ready";
/// Time for one round of the wait's checks, each of which may time out.
const ONE_ROUND_SECONDS: i64 = 8;
/// DNS may remember for a while that a name did not exist.
const NEGATIVE_CACHE_SECONDS: i64 = 20;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Obstacle {
    DnsTimeout,
    NoSuchName,
    PortTimeout,
    PortClosed,
}

pub struct Waiter<'a> {
    pub pods: Alike<'a, &'a ContainerStatus>,
    pub head: &'a Pod,
    pub obstacle: Obstacle,
    pub line: &'a str,
}

impl<'a> Case<'a> {
    /// Workers in their init container, or a submitter that has yet to submit.
    pub fn waiting_pods(&self) -> Vec<Alike<'a, &'a ContainerStatus>> {
        let Some(since) = self.head_ready_since() else { return Vec::new() };
        let is_unsubmitted = self.job.is_some_and(|job| job.status.job_status == JobStatus::Unseen);
        let waiting = self.live_pods().filter_map(|pod| {
            let container = match pod.ray.node_type {
                Some(_) => pod.init_containers.iter().find(|container| container.name == INIT_CONTAINER)?,
                None => pod.containers.first().filter(|_| is_unsubmitted)?,
            };
            let started = container.state.running.as_ref()?.started_at?;
            self.has_lasted(started.max(since), ONE_ROUND_SECONDS).then_some((&pod.ray.group, pod, container))
        });
        group(waiting)
    }

    pub fn waiters(&self) -> Vec<Waiter<'a>> {
        let Some((head, since)) = self.head().zip(self.head_ready_since()) else { return Vec::new() };
        let explained = self.waiting_pods().into_iter().filter_map(|pods| {
            let log = self.log(pods.pod, pods.detail, false)?.ok()?;
            let (line, obstacle) = log.lines().rev().find_map(|line| Some((line, obstacle(line)?)))?;
            // A Service's endpoints and its name follow the head with a delay.
            let may_lag = |obstacle: &Obstacle| matches!(obstacle, Obstacle::NoSuchName | Obstacle::PortClosed);
            let obstacle = obstacle.filter(|it| !may_lag(it) || self.has_lasted(since, NEGATIVE_CACHE_SECONDS))?;
            Some(Waiter { pods, head, obstacle, line })
        });
        explained.collect()
    }

    fn head_ready_since(&self) -> Option<model::time::Time> {
        let head = self.head().filter(|head| head.is_ready())?;
        Some(head.ready.as_ref()?.last_transition_time.unwrap_or(head.meta.creation_timestamp))
    }
}

/// Nothing for a line that is not about the wait; no obstacle for one that says the way is clear.
fn obstacle(line: &str) -> Option<Option<Obstacle>> {
    if let Some(state) = line.strip_prefix("wait-for-head: ") {
        return Some(match state.split(':').next() {
            Some("dns-timeout") => Some(Obstacle::DnsTimeout),
            Some("no-such-name") => Some(Obstacle::NoSuchName),
            Some("port-timeout") => Some(Obstacle::PortTimeout),
            Some("port-closed") => Some(Obstacle::PortClosed),
            _ => None,
        });
    }
    // KubeRay's pods wait with Ray's own client, which prints gRPC's errors.
    let signatures: [(&[&str], Obstacle); 4] = [
        (
            &["Timeout while contacting DNS", "Could not contact DNS", "Temporary failure in name resolution"],
            Obstacle::DnsTimeout,
        ),
        (&["Domain name not found", "DNS resolution failed", "Name or service not known"], Obstacle::NoSuchName),
        (&["Timeout occurred: FD Shutdown", "connect() timed out"], Obstacle::PortTimeout),
        (&["Connection refused"], Obstacle::PortClosed),
    ];
    signatures.into_iter().find(|(phrases, _)| mentions(line, phrases)).map(|(_, obstacle)| Some(obstacle))
}

impl Waiter<'_> {
    /// All waiting groups share one finding.
    pub fn finding(&self, case: &Case, page: Page, summary: String, fix: String) -> Finding {
        let head = format!("head pod {} is ready at {}", self.head.meta.name, self.head.ip);
        case.finding(page, Severity::Error, summary, fix)
            .with_evidence([head, self.pods.affected(), format!("log of {}: {}", self.pods.detail.name, self.line)])
            .explaining("wait")
    }
}
