//! Carries out plans. This is the only code that writes to workloads, their children, or Ray.

mod actions;
mod record;

use std::sync::Arc;

use connect::ApiError;
use jiff::Timestamp;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::ray::dashboard::{Answer, Question};
use plan::Warning;

use crate::Operator;
use crate::events::Event;
use crate::memory::Memory;

pub struct Executor<'a> {
    operator: &'a Arc<Operator>,
    kind: Kind,
    workload: &'a Meta,
}

impl<'a> Executor<'a> {
    pub fn new(operator: &'a Arc<Operator>, kind: Kind, workload: &'a Meta) -> Executor<'a> {
        Executor { operator, kind, workload }
    }

    pub fn warn(&self, warnings: Vec<Warning>) {
        for Warning { reason, note } in warnings {
            self.emit(Event { is_warning: true, reason: reason.to_owned(), action: "Reconcile", note });
        }
    }

    /// Returns at once; the answer wakes the workload. One question is open at a time.
    pub fn ask(&self, question: Question, memory: &Memory) {
        if std::mem::replace(&mut memory.ray.lock().is_asking, true) {
            return;
        }
        let (operator, exchange, key) = (self.operator.clone(), memory.ray.clone(), self.workload.key(self.kind));
        tokio::spawn(async move {
            let reply = if operator.leadership.is_held() { Some(operator.ray.ask(&question).await) } else { None };
            let mut exchange = exchange.lock();
            exchange.answer = reply.map(|reply| Answer { question, at: Timestamp::now(), reply });
            exchange.is_asking = false;
            operator.queue.wake(&key);
        });
    }

    /// Waits for a turn in the pool, and starts `request` only if this process still leads by then.
    async fn write<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let _turn = self.operator.writes.acquire().await;
        if !self.operator.leadership.is_held() {
            return Err(ApiError::unanswered("the operator no longer holds its lease"));
        }
        request.await
    }

    fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.workload.namespace, name)
    }

    fn emit(&self, event: Event) {
        self.operator.events.emit(self.kind, self.workload, event);
    }
}
