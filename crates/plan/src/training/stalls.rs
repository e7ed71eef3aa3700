//! When a job's output is watched, and what `heliostat.dev/stall-timeout` does about a stall.

use model::diagnosis::Code;
use model::stall::Watch;
use model::training::history::History;
use model::training::status::{Stage, TrainingStatus};
use model::training::{Framework, TrainingJob};

use super::{Observed, Planner, Settings};

/// Present while the job trains, as far as its pods show.
pub fn stall_watch<F: Framework>(
    job: &TrainingJob<F>,
    status: &TrainingStatus,
    seen: &Observed,
    history: &History,
    settings: &Settings,
) -> Option<Watch> {
    if !status.is(Stage::Running) || history.goal_met_at.is_some() || !seen.lost.is_empty() {
        return None;
    }
    let watch = Watch::of(&job.meta, &seen.pods, settings.stall_timeout)?;
    Some(Watch { longest_pause: history.longest_pause, was_steady: history.was_steady, ..watch })
}

impl<F: Framework> Planner<'_, F> {
    /// Stores only a pause that is a quarter longer than the stored one, to bound the writes.
    pub(super) fn note_rhythm(&mut self) {
        // The pods of an earlier attempt may still be printing.
        let is_current = self.replica_index.outdated.is_empty();
        let Some(output) = self.seen.output.as_ref().filter(|_| is_current) else { return };
        self.history.was_steady |= output.is_steady;
        let pause = output.longest_pause;
        if pause - pause / 5 > self.history.longest_pause {
            self.history.longest_pause = pause;
        }
    }

    /// The status and the Event that quote the diagnosis are written before any pod is deleted.
    pub(super) fn restart_if_stalled(&mut self) -> bool {
        let stall = self.seen.output.as_ref().and_then(|output| output.stall());
        let Some(stall) = stall.filter(|it| it.has_timed_out && !self.seen.awaits_evidence) else {
            return false;
        };
        let diagnosis = self.diagnosis_with(&Code::TRAINING_STALLED).and_then(|it| it.headline());
        let evidence =
            diagnosis.unwrap_or_else(|| format!("no rank has printed since {}", stall.since));
        let cause = format!("It has passed its stall timeout: {evidence}.");
        if !self.recovery.may_rerun_all() {
            self.fail_unrepeatable(&cause);
        } else if self.spend_retries(1, &cause) {
            self.record().enter(Stage::Restarting, &format!("restarts all its pods. {cause}"));
            self.restart_all("the job has stalled");
        }
        true
    }
}
