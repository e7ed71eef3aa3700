//! Conditions, in the order that kubectl and the SDK expect and with the times that Flyte needs.

use model::condition::Truth;
use model::diagnosis::Code;
use model::kind::Kind;
use model::time::Time;
use model::training::status::{JobCondition, Stage, TrainingStatus};

use crate::{Context, Plan};

/// Separates a condition's own message from the diagnosis, which can change or disappear.
const BEFORE_DIAGNOSIS: &str = " Diagnosis: ";

pub struct Record<'a> {
    pub kind: Kind,
    pub plan: &'a mut Plan<TrainingStatus>,
    pub cx: &'a Context<'a>,
}

impl Record<'_> {
    /// Sets the condition, unless it is already true. The message is "The <kind> " plus
    /// `predicate`.
    pub fn enter(&mut self, stage: Stage, predicate: &str) {
        if self.plan.status.is(stage) {
            return;
        }
        match stage {
            Stage::Running | Stage::Suspended => self.forget(Stage::Restarting),
            Stage::Restarting => self.forget(Stage::Running),
            Stage::Succeeded | Stage::Failed => self.end(),
            Stage::Created => {}
        }
        // Flyte picks the true condition with the newest timestamp, and the earlier one in a tie.
        // Keep the new condition at least a second ahead of the others.
        let holding = self.plan.status.conditions.iter().filter(|it| it.status == Truth::True);
        let after_others =
            holding.filter_map(|it| Some(it.last_transition_time?.plus_seconds(1).into()));
        let since = after_others.fold(self.cx.time(), Time::max);
        self.put(stage, Truth::True, stage.name(), predicate, since);
    }

    pub fn leave(&mut self, stage: Stage, reason: &str, predicate: &str) {
        self.put(stage, Truth::False, reason, predicate, self.cx.time());
    }

    pub fn forget(&mut self, stage: Stage) {
        self.plan.status.conditions.retain(|condition| condition.r#type != stage.name());
    }

    /// Stores the diagnosis, and appends it to the current condition's message. A failed job keeps
    /// the diagnosis of its failure until the user edits the spec.
    pub fn diagnose(&mut self) {
        let status = &mut self.plan.status;
        let is_edited = self
            .cx
            .diagnosis
            .as_ref()
            .is_some_and(|diagnosis| diagnosis.code == Code::EDIT_NOT_APPLIED);
        if status.cause_of_failure().is_none() || is_edited {
            status.diagnosis.clone_from(&self.cx.diagnosis);
        }
        if status.end().is_some() {
            return;
        }
        let mut headline = status.diagnosis.as_ref().and_then(|diagnosis| diagnosis.headline());
        for condition in status.conditions.iter_mut().rev() {
            let addition = headline.take_if(|_| condition.status == Truth::True);
            let own = own_words(&condition.message);
            let message = addition
                .map_or(own.to_owned(), |headline| format!("{own}{BEFORE_DIAGNOSIS}{headline}"));
            if condition.message != message {
                condition.message = message;
                condition.last_update_time = condition.last_update_time.max(Some(self.cx.time()));
            }
        }
    }

    fn end(&mut self) {
        self.forget(Stage::Restarting);
        let status = &mut self.plan.status;
        status.completion_time = Some(self.cx.time());
        status.diagnosis.clone_from(&self.cx.diagnosis);
        for condition in &mut status.conditions {
            condition.message = own_words(&condition.message).to_owned();
            if condition.r#type == Stage::Running.name() {
                condition.status = Truth::False;
            }
        }
    }

    fn put(&mut self, stage: Stage, status: Truth, reason: &str, predicate: &str, since: Time) {
        let reason = format!("{}{reason}", self.kind);
        let message = text::line(&format!("The {} {predicate}", self.kind), 2 * text::QUOTE_LIMIT);
        match (stage, status) {
            (Stage::Restarting | Stage::Failed, _) => self.plan.warn(&reason, &message),
            (Stage::Running, Truth::False) => {}
            _ => self.plan.emit(&reason, &message),
        }
        self.forget(stage);
        self.plan.status.conditions.push(JobCondition {
            r#type: stage.name().to_owned(),
            status,
            reason,
            message,
            last_update_time: Some(since),
            last_transition_time: Some(since),
        });
    }
}

fn own_words(message: &str) -> &str {
    message.split_once(BEFORE_DIAGNOSIS).map_or(message, |(own, _)| own)
}
