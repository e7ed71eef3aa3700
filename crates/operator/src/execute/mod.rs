//! Carries out plans. This is the only code that writes to workloads, their children, or Ray.

mod actions;
mod create;
mod record;

use std::sync::Arc;

use client::ApiError;
use workloads::Selector;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::ray::dashboard::{Answer, Call};
use plan::Event;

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

    pub fn tell(&self, events: Vec<Event>) {
        for Event { is_warning, reason, note } in events {
            self.emit(Event { is_warning, reason, action: "Reconcile", note });
        }
    }

    /// Returns at once; the answer wakes the workload. One question to each pod and port is open at a time.
    pub fn ask(&self, call: Call, memory: &Memory) {
        let dashboard = call.dashboard.clone();
        if !memory.ray.lock().asking.insert(dashboard.clone()) {
            return;
        }
        let (operator, exchange, key) = (self.operator.clone(), memory.ray.clone(), self.workload.key(self.kind));
        tokio::spawn(async move {
            let reply = operator.leadership.until_resigned(operator.ray.ask(&call)).await;
            exchange.lock().settle(&dashboard, reply.map(|reply| Answer { call, at: (operator.clock)(), reply }));
            operator.queue.wake(&key);
        });
    }

    fn feed(&self, kind: Kind) -> Selector {
        Selector::below(self.kind, kind)
    }

    /// Waits for a turn in the pool, and runs `request` only while this process leads.
    async fn write<T>(&self, request: impl Future<Output = Result<T, ApiError>>) -> Result<T, ApiError> {
        let Operator { writes, leadership, .. } = &**self.operator;
        let reply = writes.in_turn(&self.workload.namespace, leadership.within_term(request)).await;
        reply.unwrap_or_else(|| Err(ApiError::unanswered("the operator no longer holds its lease")))
    }

    fn key(&self, kind: Kind, name: &str) -> Key {
        Key::new(kind, &self.workload.namespace, name)
    }

    fn emit(&self, event: Event) {
        self.operator.metrics.training.note_event(self.kind, &self.workload.namespace, &event.reason);
        self.operator.events.emit(self.kind, self.workload, event);
    }
}
