//! Pods that are still waiting for a peer that is ready, and the connection error in their logs.

use model::diagnosis::Severity;
use model::ray::job_status::JobStatus;
use model::view::{ContainerStatus, Pod};

use super::mentions;
use super::pods::{AffectedPods, group};
use crate::context::Context;
use crate::finding::Symptom;
use crate::{Finding, Page};

const INIT_CONTAINER: &str = "wait-gcs-ready";
/// Time for the wait script to run each of its checks once, even if they time out.
const ONE_ROUND_SECONDS: i64 = 8;
/// How long DNS may cache that a name does not exist.
const NEGATIVE_CACHE_SECONDS: i64 = 20;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum ConnectError {
    DnsTimeout,
    NoSuchName,
    PortTimeout,
    PortClosed,
}

pub struct Waiter<'a> {
    pub pods: AffectedPods<'a, &'a ContainerStatus>,
    pub peer: &'a Pod,
    pub connect_error: ConnectError,
    pub line: &'a str,
}

impl<'a> Context<'a> {
    /// The pod that the others wait for.
    pub fn peer(&self) -> Option<&'a Pod> {
        self.ranks.map_or_else(|| self.head(), |ranks| ranks.peer)
    }

    pub fn peer_name(&self) -> String {
        self.ranks
            .and_then(|ranks| ranks.peer)
            .map_or("the head".to_owned(), |peer| format!("pod {}", peer.meta.name))
    }

    /// Workers that are in their wait init container, or a submitter that has not submitted its job
    /// yet.
    pub fn waiting_pods(&self) -> Vec<AffectedPods<'a, &'a ContainerStatus>> {
        let Some(since) = self.peer_ready_since() else { return Vec::new() };
        let is_unsubmitted =
            self.ray.job.is_some_and(|job| job.status.job_status == JobStatus::Unseen);
        let wait_container = self.ranks.map_or(INIT_CONTAINER, |ranks| ranks.wait_container);
        let waiting = self.live_pods().filter_map(|pod| {
            let container = match self.ray.job {
                Some(_) => pod.containers.first().filter(|_| is_unsubmitted)?,
                None => {
                    pod.init_containers.iter().find(|container| container.name == wait_container)?
                }
            };
            let started = container.state.running.as_ref()?.started_at?;
            self.has_elapsed(started.max(since), ONE_ROUND_SECONDS).then_some((
                &pod.ray().group,
                pod,
                container,
            ))
        });
        group(waiting)
    }

    pub fn waiters(&self) -> Vec<Waiter<'a>> {
        let Some((peer, since)) = self.peer().zip(self.peer_ready_since()) else {
            return Vec::new();
        };
        let explained = self.waiting_pods().into_iter().filter_map(|pods| {
            let log = self.log(pods.pod, pods.detail, false)?.ok()?;
            let (line, connect_error) =
                log.lines().rev().find_map(|line| Some((line, connect_error(line)?)))?;
            // The Service's endpoints and DNS record lag behind the peer's readiness.
            let may_lag = |connect_error: &ConnectError| {
                matches!(connect_error, ConnectError::NoSuchName | ConnectError::PortClosed)
            };
            let connect_error = connect_error
                .filter(|it| !may_lag(it) || self.has_elapsed(since, NEGATIVE_CACHE_SECONDS))?;
            // A rank is ready as soon as it runs, and may load its data before it opens its port.
            let is_normal = self.ranks.is_some() && connect_error == ConnectError::PortClosed;
            (!is_normal).then_some(Waiter { pods, peer, connect_error, line })
        });
        explained.collect()
    }

    pub fn peer_ready_since(&self) -> Option<model::time::Time> {
        let peer = self.peer().filter(|peer| peer.is_ready())?;
        Some(peer.ready.as_ref()?.last_transition_time.unwrap_or(peer.meta.creation_timestamp))
    }
}

/// The message in a line that one of Heliostat's wait scripts printed.
fn wait_script_message(line: &str) -> Option<&str> {
    line.strip_prefix("wait-for-head: ").or(line.strip_prefix("wait-for-peer: "))
}

/// `None` if the line is not about the wait, and `Some(None)` if it reports no error.
fn connect_error(line: &str) -> Option<Option<ConnectError>> {
    if let Some(state) = wait_script_message(line) {
        return Some(match state.split(':').next() {
            Some("dns-timeout") => Some(ConnectError::DnsTimeout),
            Some("no-such-name") => Some(ConnectError::NoSuchName),
            Some("port-timeout") => Some(ConnectError::PortTimeout),
            Some("port-closed") => Some(ConnectError::PortClosed),
            _ => None,
        });
    }
    // KubeRay's pods wait with Ray's client, which prints gRPC errors. Kubeflow's pods use
    // nslookup.
    let signatures: [(&[&str], ConnectError); 4] = [
        (
            &[
                "Timeout while contacting DNS",
                "Could not contact DNS",
                "Temporary failure in name resolution",
                "no servers could be reached",
            ],
            ConnectError::DnsTimeout,
        ),
        (
            &[
                "Domain name not found",
                "DNS resolution failed",
                "Name or service not known",
                "can't resolve",
                "NXDOMAIN",
            ],
            ConnectError::NoSuchName,
        ),
        (&["Timeout occurred: FD Shutdown", "connect() timed out"], ConnectError::PortTimeout),
        (&["Connection refused"], ConnectError::PortClosed),
    ];
    signatures
        .into_iter()
        .find(|(phrases, _)| mentions(line, phrases))
        .map(|(_, connect_error)| Some(connect_error))
}

impl Waiter<'_> {
    /// The suffix of a summary: the last clause of the log line, if Heliostat's script printed it
    /// or logs may be quoted.
    pub fn log_suffix(&self, ctx: &Context) -> String {
        let clause = self.line.rsplit(": ").next().unwrap_or_default();
        if wait_script_message(self.line).is_some() {
            format!(": {clause}")
        } else {
            ctx.quoted_suffix(clause)
        }
    }

    /// All groups of waiting pods have the same symptom, so only the first finding is kept.
    pub fn finding(&self, ctx: &Context, page: Page, summary: String, fix: String) -> Finding {
        let peer = format!("pod {} is ready at {}", self.peer.meta.name, self.peer.ip);
        ctx.finding(page, Severity::Error, summary, fix)
            .with_evidence([
                peer,
                self.pods.evidence_line(),
                format!("log of {}: {}", self.pods.detail.name, self.line),
            ])
            .with_symptom(Symptom::WaitForPeer)
    }
}
