//! A launcher that starts before its workers fails at the first host that it cannot reach. It cannot
//! always be created later, since a gang scheduler may wait for it.

use std::sync::Arc;

use model::disruption::Outcome;
use model::kind::Kind;
use model::training::{Framework, LAUNCHER, TrainingJob};
use model::view::Pod;

use super::Planner;

/// How long after its readiness a worker's name may be missing from DNS.
const DNS_LAG_SECONDS: i64 = 30;

/// The launcher, if it reaches its workers by SSH, came before them, has failed, and may run again.
pub fn false_start<'a, F: Framework>(
    job: &TrainingJob<F>,
    pods: &'a [Arc<Pod>],
) -> Option<&'a Pod> {
    let spec = &job.spec.0;
    spec.launch()?.ssh.filter(|_| spec.parts().1.backoff_limit != Some(0))?;
    let of_role =
        |role| pods.iter().filter(move |pod| pod.rank().is_some_and(|it| it.role == role));
    let launcher = of_role("launcher").find(|pod| pod.outcome() == Outcome::Failed)?;
    let end = launcher.containers.first()?.state.terminated.as_ref()?;
    let is_later = |worker: &Arc<Pod>| {
        // When the worker became ready, or when it stopped being so.
        let Some(since) = worker.ready.as_ref().and_then(|it| it.last_transition_time) else {
            return !worker.has_run();
        };
        match worker.is_ready() {
            true => {
                launcher.meta.creation_timestamp < since
                    && end.finished_at < Some(since.plus_seconds(DNS_LAG_SECONDS).into())
            }
            false => {
                worker.outcome() == Outcome::Active
                    && (!worker.has_run() || Some(since) <= end.started_at)
            }
        }
    };
    of_role("worker").any(is_later).then_some(launcher)
}

impl<F: Framework> Planner<'_, F> {
    /// Replaces such a launcher once the workers are ready, and counts nothing.
    pub(in crate::training) fn excuse_false_start(&mut self) {
        let Some((pod, role)) = self.false_start.zip(self.layout.role(LAUNCHER)) else { return };
        if self.are_workers_ready() {
            self.history.placed.remove(role.rank(0));
            self.plan.delete(Kind::POD, "Pod", [&pod.meta], "it started before the workers");
        }
    }
}
