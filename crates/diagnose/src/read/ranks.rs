//! The rank of a training job that failed first, as opposed to those that only lost it.

use model::view::{ContainerStatus, Pod, Termination};

use super::crashes::Crash;
use super::mentions;
use super::pods::Alike;
use crate::case::Case;

/// How many ranks' logs are read.
const MOST_SUSPECTS: usize = 8;
/// A rank's sockets close before its process ends, so its peers can be gone before it is.
const STRAGGLER_SECONDS: i64 = 5;

/// What gloo, NCCL, c10d, gRPC, Open MPI, XGBoost and JAX print when another rank has gone.
const ECHOES: &[&str] = &[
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

impl<'a> Case<'a> {
    /// Kubernetes gives times in whole seconds, and one death causes the next within milliseconds.
    /// So logs decide.
    pub fn first_to_fail(&self, mut ended: Vec<End<'a>>) -> Option<Crash<'a>> {
        // The kubelet kills a pod's sidecars when its rank has ended, and starts them again until
        // then.
        ended.retain(|(pod, container, _)| !(container.is_sidecar && pod.is_dead()));
        if ended.iter().any(|(_, container, _)| !container.is_sidecar) {
            ended.retain(|(_, container, _)| !container.is_sidecar);
        }
        let names: Vec<&str> = ended.iter().map(|(pod, ..)| &*pod.meta.name).collect();
        let first_end = ended.first()?.2.finished_at;
        // In a crowd, a rank that ended in its own way is the likelier cause.
        let usual_code = ended[ended.len() / 2].2.exit_code;
        if ended.len() > MOST_SUSPECTS {
            ended.sort_by_key(|(_, _, end)| end.exit_code == usual_code);
            ended.truncate(MOST_SUSPECTS);
            ended.sort_by_key(|(_, _, end)| end.finished_at);
        }
        let read = |(pod, container, end): End<'a>| {
            self.crash(Alike { pod, detail: (container, end), names: names.clone() })
        };
        let suspects: Vec<Option<Crash>> = ended.into_iter().map(read).collect();
        let mut suspects = suspects.into_iter().collect::<Option<Vec<_>>>()?;
        let is_echo =
            |crash: &Crash| crash.end.reason != "OOMKilled" && mentions(crash.output, ECHOES);
        let index = match suspects.iter().position(|crash| !is_echo(crash)) {
            Some(index) => index,
            None => {
                let is_any_running = self.live_pods().any(Pod::is_ready);
                let may_come = is_any_running
                    && first_end.is_some_and(|at| !self.has_settled(at, STRAGGLER_SECONDS));
                (!may_come).then_some(0)?
            }
        };
        Some(Crash { is_first_rank: true, ..suspects.swap_remove(index) })
    }
}
