//! One pass over one workload: observe, diagnose and plan; then record, act and ask.

use std::sync::Arc;
use std::time::Duration;

use client::ApiError;
use workloads::{CacheError, Decision, Input, Objects, Situation, Workload, for_workload};
use jiff::Timestamp;
use model::kind::Key;
use model::refusal::Verb;
use model::workload::{Status, Stored};
use plan::{Action, Plan};
use tokio::time::Instant;
use tracing::warn;

use crate::Operator;
use crate::cache::Reader;
use crate::dispatch::Passes;
use crate::events::Event;
use crate::execute::Executor;
use crate::memory::{Memory, Write, backoff};
use crate::queue::Requeue;

/// Timers run on the monotonic clock and deadlines on the wall clock, which drift apart.
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);
/// A decoded spec can be fifty times the size of its text, so those above this take turns.
const LARGE_SPEC_BYTES: usize = 32 << 10;
/// A cluster's Service, its head and its workers each take one.
const PASSES_BEFORE_FIRST_STATUS: u8 = 3;

impl Passes for Operator {
    async fn run(self: &Arc<Self>, key: &Key) -> (&'static str, Requeue) {
        let cache = self.cache.reader(key);
        let stored = match <dyn Objects>::get::<Stored>(&cache, key) {
            Ok(Some(stored)) if !self.rivals.hold(key) => stored,
            Err(CacheError::NotSynced) => return ("success", Requeue::OnChange),
            _ => {
                self.memories.lock().remove(key);
                return ("success", Requeue::OnChange);
            }
        };
        let throttled_until = self.memories.lock().get(key).and_then(|memory| memory.throttled_until);
        if let Some(end) = throttled_until.filter(|end| Instant::now() < *end) {
            return ("requeue", Requeue::At(end));
        }
        if stored.spec_bytes() > LARGE_SPEC_BYTES && !self.queue.runs_as_large(key) {
            return ("requeue", Requeue::AsLarge);
        }

        let remembered = self.memories.lock().remove(key);
        let mut memory = Memory::recall(remembered, &stored.meta);
        let result = for_workload!(key.kind, W => reconcile::<W>(self, &cache, &stored, &mut memory).await);
        let outcome = match result.unwrap_or(Ok(Requeue::OnChange)) {
            Ok(next) => {
                memory.failed_passes = 0;
                memory.log_once.withdraw();
                ("success", next)
            }
            Err(error) => {
                memory.failed_passes = memory.failed_passes.saturating_add(1);
                memory.throttled_until = Some(Instant::now() + error.retry_after);
                // The object changed or went while we planned; the watch is about to say so.
                let is_routine = error.is_conflict() || error.is_not_found();
                if !is_routine && self.leadership.is_held() && memory.log_once.is_new(&error.message) {
                    warn!(kind = %key.kind, namespace = key.namespace, name = key.name, %error, "cannot update the workload; retrying");
                }
                (if is_routine { "requeue" } else { "error" }, Requeue::At(Instant::now() + backoff(memory.failed_passes)))
            }
        };
        self.memories.lock().insert(key.clone(), memory);
        outcome
    }

    fn report_panic(&self, key: &Key) {
        if let Ok(Some(workload)) = self.cache.reader(key).find(key) {
            let note = "Heliostat met a bug of its own on this workload, and will try again. Its log has the place.";
            let (reason, note) = ("InternalError".to_owned(), note.to_owned());
            self.events.emit(key.kind, workload.meta(), Event { is_warning: true, reason, action: "Reconcile", note });
        }
    }
}

async fn reconcile<W: Workload>(
    operator: &Arc<Operator>,
    cache: &Reader<'_>,
    stored: &Stored,
    memory: &mut Memory,
) -> Result<Requeue, ApiError> {
    if stored.is_managed_elsewhere::<W>() {
        return Ok(Requeue::OnChange);
    }
    let executor = Executor::new(operator, W::KIND, &stored.meta);
    // The write that failed may have landed. A plan with no status to write would act without knowing it.
    if memory.failed_passes > 0 {
        executor.confirm_version().await?;
    }
    let unpruned = memory.pruned.as_ref().filter(|pruned| pruned.kept == stored.status_json());
    let status =
        unpruned.and_then(|it| serde_json::from_value(it.written.clone()).ok()).unwrap_or_else(|| stored.status());
    let (refusals, answers, pod_names) =
        (memory.refusals(), memory.ray.lock().answers.clone(), memory.pod_names.clone());
    let query_results = operator.gatherer.answers(&memory.queries);
    let fresh = Situation::fresh((operator.clock)(), &operator.settings, &query_results);
    let situation = Situation { pod_names: &pod_names, refusals: &refusals, answers: &answers, ..fresh };
    let input = Input { stored, status: &status, situation };
    let Some(Decision { plan, report }) = W::decide(&input, cache) else { return Ok(Requeue::OnChange) };
    let refresh_at = operator.gatherer.pursue(&stored.meta.key(W::KIND), &report.queries, &query_results);
    memory.queries = report.queries;
    let puts_status_off = is_only_starting(&status, &plan) && memory.may_put_status_off(PASSES_BEFORE_FIRST_STATUS);
    let Plan { metadata, status: new_status, events, actions, ray_calls, wake } = plan;

    // Another operator's children lack the label that our watches select, so the plan takes them for missing.
    if memory.is_first_plan() && status != W::Status::default() && executor.claim_any(&actions).await {
        return Ok(Requeue::First);
    }
    let version = match executor.record_metadata(metadata).await {
        Ok(version) => version,
        Err(error) if error.is_transient() && error.code != 500 => return Err(error),
        // A policy that refuses our edit would otherwise stop the workload without a word.
        Err(error) => {
            let write = Write { verb: Verb::Update, kind: W::KIND, role: W::KIND.name(), subject: String::new() };
            let refusals = [write.refused(stored.meta.name.clone(), error.clone())];
            let input = Input { situation: Situation { refusals: &refusals, ..situation }, ..input };
            let held = input.hold(input.evidence()).plan.status;
            executor.record_status::<W>(&stored.meta.resource_version, &status, &held, memory).await?;
            return Err(error);
        }
    };
    if puts_status_off {
        executor.act(&actions, memory).await;
        return Ok(Requeue::First);
    }
    let counts_due_at = memory.counts_due_at(actions.is_empty() && new_status.differs_only_in_counts(&status));
    let new_status = if counts_due_at.is_some() { &status } else { &new_status };
    match executor.record_status::<W>(&version, &status, new_status, memory).await {
        // It went with its last finalizer, and what the plan has to say of that is still worth saying.
        Err(error) if error.is_not_found() && stored.meta.is_terminating() => {}
        recorded => recorded?,
    }
    executor.tell(events);
    for call in ray_calls {
        executor.ask(call, memory);
    }
    let retry_at = executor.act(&actions, memory).await;
    if memory.refusals() != refusals {
        return Ok(Requeue::At(Instant::now()));
    }
    let monotonic = |time| monotonic(time, (operator.clock)());
    let times = [wake.map(monotonic), report.recheck_at.map(monotonic), retry_at, refresh_at, counts_due_at];
    Ok(times.into_iter().flatten().min().map_or(Requeue::OnChange, Requeue::At))
}

/// A status costs the API server more than a pod does, and the next pass would replace this one at once.
fn is_only_starting<S: Status>(stored: &S, plan: &Plan<S>) -> bool {
    let creates = |action: &Action| matches!(action, Action::Create(_) | Action::CreatePods(_));
    let only_creates = !plan.actions.is_empty() && plan.actions.iter().all(creates);
    let has_news = plan.status.diagnosis().is_some() || !plan.events.is_empty() || !plan.ray_calls.is_empty();
    S::MAY_FOLLOW_FIRST_CHILDREN && only_creates && !has_news && *stored == S::default()
}

fn monotonic(time: Timestamp, now: Timestamp) -> Instant {
    Instant::now() + Duration::try_from(time.duration_since(now)).unwrap_or_default().min(LONGEST_SLEEP)
}
