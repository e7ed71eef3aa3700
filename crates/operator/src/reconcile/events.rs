//! Emits the Events for successful and failed writes to children.

use model::kind::EventStyle;
use model::refusal::{Refusal, Verb};
use plan::Event;

use super::Reconcile;
use super::state::Write;
use crate::events;

impl Reconcile<'_> {
    pub(super) fn emit(&self, event: Event) {
        self.operator.metrics.training.note_event(
            self.key.kind,
            &self.key.namespace,
            &event.reason,
        );
        self.operator.events.emit(self.key.kind, self.meta, event);
    }

    /// One Event for all the objects in `names`. In a burst, creations are only logged.
    pub(super) fn emit_success(
        &self,
        Write { verb, kind, role, subject }: &Write,
        names: &[&String],
    ) {
        let action = verb.name();
        let reason = match self.event_style() {
            EventStyle::Kubernetes => format!("Successful{action}{role}"),
            EventStyle::PastTense => format!("{action}d{role}"),
        };
        let why = if *verb == Verb::Delete { format!(": {subject}") } else { String::new() };
        let note = format!("{action}d {kind} {}{why}", text::some_of(names));
        let (event, burst) =
            (Event { is_warning: false, reason, action, note }, &self.operator.burst);
        if *verb == Verb::Create {
            burst.note_step();
            if burst.is_on() {
                return events::log(self.key.kind, self.meta, &event);
            }
        }
        self.emit(event);
    }

    pub(super) fn emit_failure(&self, Refusal { verb, kind, role, name, message, .. }: &Refusal) {
        let action = verb.name();
        let reason = match self.event_style() {
            EventStyle::Kubernetes => format!("Failed{action}{role}"),
            EventStyle::PastTense => format!("FailedTo{action}{role}"),
        };
        let note = format!("Failed to {verb} {kind} {name}: {message}");
        self.emit(Event { is_warning: true, reason, action, note });
    }

    fn event_style(&self) -> EventStyle {
        self.key.kind.family().map_or(EventStyle::Kubernetes, |family| family.event_style)
    }
}
