//! Finds the rank of a training job that failed first. The other ranks fail only because they lose
//! their connection to it.

use model::disruption::NODE_NOTICE_SECONDS;
use model::view::{ContainerStatus, Pod, Termination};

use super::crashes::Crash;
use super::mentions;
use super::pods::AffectedPods;
use crate::context::Context;

/// The maximum number of ranks whose logs are read.
const MAX_LOGS: usize = 8;
/// How long to wait for the failed rank to terminate. Its sockets close before its process exits,
/// so its peers can terminate first.
const STRAGGLER_SECONDS: i64 = 5;

/// What gloo, NCCL, c10d, gRPC, Open MPI, XGBoost and JAX log when they lose another rank.
const LOST_PEER_PHRASES: &[&str] = &[
    "onnection closed by peer",
    "onnection reset by peer",
    "Broken pipe",
    "remote process exited",
    "Watchdog caught collective operation timeout",
    "Timed out waiting",
    "DistNetworkError",
    "DistStoreError",
    "RendezvousConnectionError",
    "RendezvousTimeoutError",
    "Socket closed",
    "UnavailableError",
    "lost communication with",
    "another task died",
    "detected fatal errors",
];

pub type End<'a> = (&'a Pod, &'a ContainerStatus, &'a Termination);

impl<'a> Context<'a> {
    /// Picks the first rank whose log does not just report a lost peer. Timestamps cannot decide
    /// this: they are in whole seconds, and one failure causes the next within milliseconds.
    pub fn first_to_fail(&self, mut ended: Vec<End<'a>>) -> Option<Crash<'a>> {
        // Ignore the sidecars of a terminated pod, which the kubelet killed. Other sidecars are
        // restarted, so they count only if no rank has crashed.
        ended.retain(|(pod, container, _)| !(container.is_sidecar && pod.is_dead()));
        if ended.iter().any(|(_, container, _)| !container.is_sidecar) {
            ended.retain(|(_, container, _)| !container.is_sidecar);
        }
        let names: Vec<&str> = ended.iter().map(|(pod, ..)| &*pod.meta.name).collect();
        // A node from which no exit has been reported may be down without Kubernetes knowing yet.
        let is_unheard = |pod: &Pod| ended.iter().all(|(other, ..)| other.node != pod.node);
        let wait_seconds = match self.live_pods().any(|pod| pod.is_ready() && is_unheard(pod)) {
            true => NODE_NOTICE_SECONDS,
            false => STRAGGLER_SECONDS,
        };
        let first_end = ended.first()?.2.finished_at;
        // If there are too many logs to read, prefer the ranks with an unusual exit code.
        let usual_code = ended[ended.len() / 2].2.exit_code;
        if ended.len() > MAX_LOGS {
            ended.sort_by_key(|(_, _, end)| end.exit_code == usual_code);
            ended.truncate(MAX_LOGS);
            ended.sort_by_key(|(_, _, end)| end.finished_at);
        }
        let read = |(pod, container, end): End<'a>| {
            self.crash(AffectedPods { pod, detail: (container, end), names: names.clone() })
        };
        let candidates: Vec<Option<Crash>> = ended.into_iter().map(read).collect();
        let mut candidates = candidates.into_iter().collect::<Option<Vec<_>>>()?;
        let only_lost_peer = |crash: &Crash| {
            crash.end.reason != "OOMKilled" && mentions(crash.output, LOST_PEER_PHRASES)
        };
        let index = match candidates.iter().position(|crash| !only_lost_peer(crash)) {
            Some(index) => index,
            None => {
                let is_any_running = self.live_pods().any(Pod::is_ready);
                let may_fail_soon = is_any_running
                    && first_end.is_some_and(|at| !self.has_elapsed_or_defer(at, wait_seconds));
                (!may_fail_soon).then_some(0)?
            }
        };
        Some(Crash { is_first_rank: true, ..candidates.swap_remove(index) })
    }
}
