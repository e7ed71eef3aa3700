//! Tells a job that has stalled from one that only pauses, by the timestamps of its logs.

mod detector;
mod rhythm;
#[cfg(test)]
mod tests;

use std::sync::Arc;

pub use detector::{Detector, LogRead};
use jiff::SignedDuration;

use crate::annotations::Timeout;
use crate::meta::Meta;
use crate::time::Time;
use crate::training::keys::STALL_TIMEOUT;
use crate::view::Pod;

/// No shorter silence is reported.
pub const LEAST_SILENCE_SECONDS: i64 = 40;
/// A silence is a stall once it is this many times the job's longest pause.
pub const PAUSE_FACTOR: i64 = 3;

/// A request to watch a job's output.
#[derive(Clone, Debug, Default)]
pub struct Watch {
    /// The pods whose main container is running.
    pub pods: Vec<Arc<Pod>>,
    /// When the latest of those containers started. Output from before that time does not count.
    pub started_at: Time,
    /// The longest pause of earlier attempts, or that an earlier operator process saw, in seconds.
    pub longest_pause: i64,
    /// Whether this attempt printed steadily before a container or the operator restarted.
    pub was_steady: bool,
    /// `heliostat.dev/stall-timeout`, in seconds.
    pub timeout: Option<i64>,
}

impl Watch {
    /// `None` unless one of the job's pods is running.
    pub fn of(job: &Meta, pods: &[Arc<Pod>], timeout: Option<SignedDuration>) -> Option<Watch> {
        let running =
            pods.iter().filter(|it| it.running_since().is_some() && !it.meta.is_terminating());
        let written = job.annotation(STALL_TIMEOUT).and_then(|text| text.parse().ok());
        let Timeout(timeout) = written.unwrap_or(Timeout(timeout));
        Some(Watch {
            started_at: running.clone().filter_map(|pod| pod.running_since()).max()?,
            pods: running.cloned().collect(),
            timeout: timeout.map(|timeout| timeout.as_secs()),
            ..Watch::default()
        })
    }
}

/// What a [`Detector`] has found. It changes only when the job should be reconciled.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    /// The [`Watch::started_at`] that this is about.
    pub started_at: Time,
    /// Whether the job has printed steadily since then.
    pub is_steady: bool,
    /// In seconds. Zero while the pauses are too short to matter.
    pub longest_pause: i64,
    pub silence: Option<Silence>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Silence {
    pub since: Time,
    /// The pod that printed last.
    pub pod: String,
    /// Whether the attempt printed steadily before.
    pub is_stall: bool,
    /// Whether every rank has been silent for the job's timeout.
    pub has_timed_out: bool,
    /// Where the ranks are, if the operator has taken their stacks.
    pub stacks: Option<String>,
}

impl Output {
    pub fn stall(&self) -> Option<&Silence> {
        self.silence.as_ref().filter(|silence| silence.is_stall)
    }
}
