//! Finds the rank of a training job that failed first. The other ranks fail only because they lose
//! their connection to it.

use model::diagnosis::Severity;
use model::disruption::NODE_NOTICE_SECONDS;
use model::view::{ContainerStatus, Pod, Termination};

use super::crashes::Crash;
use super::pods::AffectedPods;
use crate::context::Context;

/// The maximum number of ranks whose logs are read.
const MAX_LOGS: usize = 8;
/// How long to wait for the failed rank to terminate. Its sockets close before its process exits,
/// so its peers can terminate first.
const STRAGGLER_SECONDS: i64 = 5;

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
        let seems_to_run = |pod: &Pod| pod.is_ready() || pod.marked_unready_at.is_some();
        let may_be_down = self.pods.iter().any(|pod| seems_to_run(pod) && is_unheard(pod));
        let wait_seconds = if may_be_down { NODE_NOTICE_SECONDS } else { STRAGGLER_SECONDS };
        let first_end = ended.first()?.2.finished_at;
        // The rank that has been named stays first, although its container may be running again.
        let stored = self.stored_finding();
        let is_named = |pod: &Pod| {
            stored.as_ref().is_some_and(|it| text::has_name(&it.summary, &pod.meta.name))
        };
        let named = self.live_pods().find(|pod| is_named(pod) && !names.contains(&&*pod.meta.name));
        ended.extend(named.and_then(|pod| {
            let main = pod.containers.first()?;
            let end = main.last_state.terminated.as_deref().filter(|end| end.exit_code != 0)?;
            Some((pod, main, end))
                .filter(|_| stored.as_ref().is_some_and(|it| it.severity == Severity::Error))
        }));
        // If there are too many logs to read, prefer the ranks with an unusual exit code.
        let usual_code = ended[ended.len() / 2].2.exit_code;
        if ended.len() > MAX_LOGS {
            ended.sort_by_key(|(pod, _, end)| (!is_named(pod), end.exit_code == usual_code));
            ended.truncate(MAX_LOGS);
            ended.sort_by_key(|(_, _, end)| end.finished_at);
        }
        let read = |(pod, container, end): End<'a>| {
            self.crash(AffectedPods { pod, detail: (container, end), names: names.clone() })
        };
        let candidates: Vec<Option<Crash>> = ended.into_iter().map(read).collect();
        let mut candidates = candidates.into_iter().collect::<Option<Vec<_>>>()?;
        let order = |crash: &Crash| (crash.error.distance(), !is_named(crash.pods.pod));
        let (index, first) = candidates.iter().enumerate().min_by_key(|(_, crash)| order(crash))?;
        // A log that the API server is too busy to give may be a victim's too.
        let is_unread = first.log_error.is_some_and(|it| matches!(it.code, 0 | 429 | 500..));
        let may_fail_soon = (is_unread || first.error.fault.is_secondhand())
            && (may_be_down || self.live_pods().any(Pod::is_ready))
            && first_end.is_some_and(|at| !self.has_elapsed_or_defer(at, wait_seconds));
        if may_fail_soon {
            return None;
        }
        Some(Crash { is_first_rank: true, ..candidates.swap_remove(index) })
    }
}
