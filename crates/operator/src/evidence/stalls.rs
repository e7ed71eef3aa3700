//! Reads the logs that each job's stall detector asks for, in a task of the job's own. The job is
//! requeued only when the detector's conclusion changes.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use client::{Api, DumpImage};
use diagnose::stacks::Grouping;
use futures::StreamExt;
use model::kind::Key;
use model::stall::{Detector, LogRead, Output, Watch};
use model::time::Time;
use parking_lot::Mutex;
use tokio::task::AbortHandle;
use tokio::time::{sleep, timeout};

use super::gate::{Gate, LEAST_HOLD, Lane};
use crate::Clock;
use crate::queue::Queue;

/// Caps each wait, since a time from a pod's status may be far ahead.
const LONGEST_WAIT: Duration = Duration::from_secs(10);
/// Retry slowly, so that a deliberately withheld permission does not fill the audit log.
const FORBIDDEN_WAIT: Duration = Duration::from_secs(600);
const STACKS_AT_ONCE: usize = 32;
const STACKS_DEADLINE: Duration = Duration::from_secs(180);

pub struct Stalls {
    pub api: Api,
    pub gate: Arc<Gate>,
    pub queue: Arc<Queue>,
    pub clock: Clock,
    /// The image with which to take the stacks of a stalled job. `None` if that is switched off.
    pub stacks_image: Option<String>,
}

/// One job's detector. Dropping it ends its task.
pub struct StallWatch {
    shared: Arc<Mutex<Shared>>,
    task: AbortHandle,
}

struct Shared {
    detector: Detector,
    /// The latest conclusion.
    output: Option<Output>,
}

impl Stalls {
    /// Starts, updates or ends the watch in `slot`.
    pub fn keep(self: &Arc<Self>, job: &Key, wanted: Option<Watch>, slot: &mut Option<StallWatch>) {
        *slot = wanted.map(|wanted| match slot.take().filter(|it| it.is_about(&wanted)) {
            Some(watch) => {
                watch.shared.lock().detector.update(wanted);
                watch
            }
            None => {
                let shared = Shared { detector: Detector::new(wanted), output: None };
                let shared = Arc::new(Mutex::new(shared));
                let task = tokio::spawn(self.clone().run(job.clone(), shared.clone()));
                StallWatch { shared, task: task.abort_handle() }
            }
        });
    }

    async fn run(self: Arc<Self>, job: Key, shared: Arc<Mutex<Shared>>) {
        let mut stacks = None;
        loop {
            let Some(read) = shared.lock().detector.next_read() else { return };
            let wait = read.due_at.timestamp().duration_since((self.clock)());
            sleep(Duration::try_from(wait).unwrap_or_default().min(LONGEST_WAIT)).await;
            let times = self.read(&job, &read).await;
            let conclusion = {
                let detector = &mut shared.lock().detector;
                detector.record(&read, times.as_deref(), (self.clock)().into());
                detector.output()
            };
            let Some(mut output) = conclusion else { continue };
            let image = self.stacks_image.as_deref().filter(|_| output.stall().is_some());
            stacks = stacks.filter(|_| image.is_some());
            if let Some(image) = image.filter(|_| stacks.is_none()) {
                // A restart waits for the stacks, and the finding does not.
                let mut early = output.clone();
                early.silence.iter_mut().for_each(|silence| silence.has_timed_out = false);
                self.publish(&job, &shared, early);
                stacks = Some(Box::pin(self.take_stacks(&job, &shared, image)).await);
                shared.lock().detector.sweep_again((self.clock)().into());
                continue;
            }
            output.silence.iter_mut().for_each(|silence| silence.stacks.clone_from(&stacks));
            self.publish(&job, &shared, output);
        }
    }

    /// `None` if the read failed.
    async fn read(&self, job: &Key, read: &LogRead) -> Option<Vec<Time>> {
        let lane = if read.is_sweep { Lane::StallSweeps } else { Lane::StallPolls };
        let permit = self.gate.wait(lane, &job.namespace).await;
        let rest = sleep(if read.is_sweep { LEAST_HOLD / 4 } else { LEAST_HOLD });
        let times = Box::pin(self.api.log_times(read)).await;
        rest.await;
        drop(permit);
        if times.as_ref().is_err_and(|error| error.code == 403) {
            sleep(FORBIDDEN_WAIT).await;
        }
        times.ok()
    }

    /// A summary of the stacks that could be taken within the deadline.
    async fn take_stacks(&self, job: &Key, shared: &Mutex<Shared>, image: &str) -> String {
        let (pods, mut grouping) = (shared.lock().detector.pods().to_vec(), Grouping::default());
        let take = async {
            let _permit = self.gate.wait(Lane::Stacks, &job.namespace).await;
            let mut all =
                pin!(self.api.stacks(&pods, DumpImage::This(image), STACKS_AT_ONCE).await);
            while let Some(pod) = all.next().await {
                grouping.add(pod);
            }
        };
        let late = timeout(STACKS_DEADLINE, take).await.err();
        let stacks = grouping.finish();
        let missing = stacks.missing.first().map(|missing| format!("; missing {missing}"));
        let late = late.map(|_| "; some pods did not answer in time".to_owned());
        stacks.summary + &missing.or(late).unwrap_or_default()
    }

    fn publish(&self, job: &Key, shared: &Mutex<Shared>, output: Output) {
        let before = shared.lock().output.replace(output.clone());
        if before.is_none_or(|before| before != output) {
            self.queue.wake(job);
        }
    }
}

impl StallWatch {
    pub fn output(&self) -> Option<Output> {
        self.shared.lock().output.clone()
    }

    /// False once another container has started.
    fn is_about(&self, wanted: &Watch) -> bool {
        wanted.started_at <= self.shared.lock().detector.started_at()
    }
}

impl Drop for StallWatch {
    fn drop(&mut self) {
        self.task.abort();
    }
}
