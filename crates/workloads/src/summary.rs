//! A workload's state, in the same terms for every kind.

use model::annotations::cancellation;
use model::kind::Kind;
use model::workload::Stored;

#[derive(Default)]
pub struct Summary {
    /// The kind's own word, such as `Initializing`. Empty means `New`.
    pub state: String,
    pub phase: Phase,
    /// Why the workload is in this state, from upstream's status fields. Empty when all is well.
    pub message: String,
}

/// The coarse state that kind-independent code uses.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Phase {
    /// Starting or running.
    #[default]
    Active,
    /// Between two attempts.
    Restarting,
    /// Includes the time while the pods are still being deleted.
    Suspended,
    Succeeded,
    Failed,
    /// A user stopped it, with `heliostat cancel` or in Ray.
    Cancelled,
    /// It ended without running, because its spec is invalid.
    Rejected,
}

impl Phase {
    pub fn has_ended(self) -> bool {
        matches!(self, Phase::Succeeded | Phase::Failed | Phase::Cancelled | Phase::Rejected)
    }
}

impl Summary {
    /// The kind's own summary, made safe to print.
    pub fn of(kind: Kind, stored: &Stored) -> Summary {
        let Summary { state, phase, message } =
            crate::of(kind).map(|it| it.summary(stored)).unwrap_or_default();
        let is_cancelled = cancellation(&stored.meta).is_some_and(|how| message.contains(&how));
        let phase = if phase == Phase::Failed && is_cancelled { Phase::Cancelled } else { phase };
        let state = match &*state {
            _ if stored.meta.is_terminating() => "Terminating".to_owned(),
            _ if is_cancelled => "Cancelled".to_owned(),
            "" => "New".to_owned(),
            _ => text::line(&state, 40),
        };
        Summary { state, phase, message: text::line(&message, text::QUOTE_LIMIT) }
    }

    /// The diagnosis, or else the message, as one line.
    pub fn why(&self, stored: &Stored) -> String {
        match stored.diagnosis() {
            Some(it) => text::line(&format!("{}: {}", it.code, it.summary), text::QUOTE_LIMIT),
            None => self.message.clone(),
        }
    }
}
