//! Runs reconciles from the work queue while this process is the leader. A panic ends only the
//! reconcile that raised it.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use model::kind::Key;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use tracing::error;

use crate::leader::Leadership;
use crate::metrics::Metrics;
use crate::queue::{Queue, Requeue};

/// Reconciles mostly wait for the API server, so this limit bounds memory and not CPU.
const RECONCILES_AT_ONCE: usize = 48;
const PAUSE_AFTER_PANIC: Duration = Duration::from_secs(30);

/// The `result` label of the reconcile metrics.
#[derive(Clone, Copy)]
pub enum Outcome {
    Success,
    Requeue,
    Error,
    Panic,
}

impl Outcome {
    pub fn label(self) -> &'static str {
        match self {
            Outcome::Success => "success",
            Outcome::Requeue => "requeue",
            Outcome::Error => "error",
            Outcome::Panic => "panic",
        }
    }
}

pub trait Reconciler: Send + Sync + 'static {
    fn reconcile(&self, workload: &Key) -> impl Future<Output = (Outcome, Requeue)> + Send;

    fn report_panic(&self, workload: &Key);
}

pub async fn dispatch(
    reconciler: &Arc<impl Reconciler>,
    queue: &Arc<Queue>,
    leadership: &Leadership,
    metrics: &Arc<Metrics>,
) {
    let slots = Arc::new(Semaphore::new(RECONCILES_AT_ONCE));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let key = queue.next().await;
        leadership.wait_until_held().await;
        let (reconciler, queue, metrics, began) =
            (reconciler.clone(), queue.clone(), metrics.clone(), Instant::now());
        tokio::spawn(async move {
            // Unwind safety: a panic drops the workload's state, and the shared locks do not
            // poison.
            let (result, next) = AssertUnwindSafe(reconciler.reconcile(&key))
                .catch_unwind()
                .await
                .unwrap_or_else(|_| {
                    error!(workload = %key, "a reconcile panicked; this is a bug in Heliostat");
                    reconciler.report_panic(&key);
                    (Outcome::Panic, Requeue::At(Instant::now() + PAUSE_AFTER_PANIC))
                });
            metrics.reconciled(key.kind, result.label(), began.elapsed());
            queue.done(key, next);
            drop(slot);
        });
    }
}

#[cfg(test)]
mod tests {
    use model::kind::Kind;
    use tokio::sync::mpsc;

    use super::*;

    struct Fragile(mpsc::UnboundedSender<String>);

    impl Reconciler for Fragile {
        async fn reconcile(&self, workload: &Key) -> (Outcome, Requeue) {
            assert_eq!(workload.name, "good");
            self.0.send("served".to_owned()).unwrap();
            (Outcome::Success, Requeue::OnChange)
        }

        fn report_panic(&self, workload: &Key) {
            self.0.send(workload.name.clone()).unwrap();
        }
    }

    #[tokio::test(start_paused = true)]
    async fn panics_are_reported_and_retried_and_hold_up_no_other_workload() {
        let (said, mut heard) = mpsc::unbounded_channel();
        let (queue, leadership) = (Arc::new(Queue::new(Arc::default())), Leadership::default());
        leadership.hold_for_ever();
        let bad: Vec<_> = (0..=RECONCILES_AT_ONCE).map(|number| format!("bad-{number}")).collect();
        bad.iter()
            .map(|it| &**it)
            .chain(["good"])
            .for_each(|name| queue.wake(&Key::new(Kind::RAY_JOB, "ns", name)));
        tokio::spawn(async move {
            dispatch(&Arc::new(Fragile(said)), &queue, &leadership, &Arc::default()).await
        });

        let began = Instant::now();
        for expected in bad.iter().map(|it| &**it).chain(["served"]) {
            assert_eq!(
                (heard.recv().await.unwrap(), began.elapsed()),
                (expected.to_owned(), Duration::ZERO)
            );
        }
        assert_eq!(
            (heard.recv().await.unwrap(), began.elapsed()),
            (bad[0].clone(), PAUSE_AFTER_PANIC)
        );
    }
}
