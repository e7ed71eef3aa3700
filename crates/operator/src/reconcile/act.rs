//! Stage 4: carries out the plan. A write that failed waits for its backoff, however often the
//! workload is woken.

use std::collections::{BTreeMap, BTreeSet};

use client::ApiError;
use futures::stream::{FuturesOrdered, FuturesUnordered, StreamExt};
use model::kind::Kind;
use model::refusal::Verb;
use plan::{Action, Patch, Plan, PodBatch, Target};
use tokio::time::Instant;
use workloads::StatusUpdate;

use super::state::{Failure, Write};
use super::{Reconcile, WorkloadState};
use crate::pool::OF_ONE_WORKLOAD;

/// The result of one action: the names of the objects written, and the first error.
#[derive(Default)]
struct Outcome {
    done: BTreeSet<String>,
    first_error: Option<(String, ApiError)>,
}

impl Outcome {
    /// Records the results, and returns whether any succeeded.
    fn add<'a>(
        &mut self,
        results: impl IntoIterator<Item = (&'a String, Result<(), ApiError>)>,
    ) -> bool {
        let before = self.done.len();
        for (name, result) in results {
            match result {
                Ok(()) => {
                    self.done.insert(name.clone());
                }
                Err(error) => {
                    self.first_error.get_or_insert((name.clone(), error));
                }
            }
        }
        self.done.len() > before
    }
}

/// The result of one action in this reconcile, with its backoff if it failed.
struct Attempt {
    write: Write,
    done: BTreeSet<String>,
    failure: Option<Failure>,
}

impl Reconcile<'_> {
    pub(super) async fn act(&self, plan: &mut Plan<StatusUpdate>, state: &mut WorkloadState) {
        plan.events.drain(..).for_each(|event| self.emit(event));
        plan.ray_calls
            .drain(..)
            .for_each(|call| self.operator.ray_calls.start(self.key, call, &state.ray_replies));
        self.write_children(&plan.actions, state).await;
        state.renew_pod_names(|name| {
            self.operator
                .cache
                .has(self.workload.selector(Kind::POD), &self.child_key(Kind::POD, name))
        });
    }

    /// Failures of writes that are no longer planned are forgotten.
    async fn write_children(&self, actions: &[Action], state: &mut WorkloadState) {
        let mut earlier_failures = std::mem::take(&mut state.failures);
        for run in actions.chunk_by(are_siblings) {
            let attempts: Vec<_> = (run.iter())
                .filter_map(|action| identify(action).map(|write| (action, write)))
                .map(|(action, write)| self.attempt(action, earlier_failures.remove(&write), write))
                .collect();
            let attempts: Vec<_> =
                futures::stream::iter(attempts).buffer_unordered(OF_ONE_WORKLOAD).collect().await;
            let mut done: Vec<&String> =
                attempts.iter().flat_map(|attempt| &attempt.done).collect();
            done.sort();
            if let Some(first) = attempts.first().filter(|_| !done.is_empty()) {
                self.emit_success(&first.write, &done);
            }
            if let ([Action::CreatePods(batch)], [Attempt { done, failure, .. }]) =
                (run, &attempts[..])
            {
                state.note_pods(batch, done, failure.as_ref());
            }
            state
                .failures
                .extend(attempts.into_iter().filter_map(|it| Some((it.write, it.failure?))));
        }
    }

    async fn attempt(&self, action: &Action, earlier: Option<Failure>, write: Write) -> Attempt {
        if earlier.as_ref().is_some_and(|waiting| Instant::now() < waiting.retry_at) {
            return Attempt { write, done: BTreeSet::new(), failure: earlier };
        }
        // Boxed, to keep the futures of queued attempts small.
        let Outcome { done, first_error } = Box::pin(self.perform(action)).await;
        let failure =
            first_error.map(|(name, error)| Failure::after(earlier.as_ref(), &write, name, error));
        if let Some(news) =
            failure.as_ref().filter(|it| it.is_reported && earlier.is_none_or(|it| !it.is_reported))
        {
            self.emit_failure(&news.refusal);
        }
        Attempt { write, done, failure }
    }

    async fn perform(&self, action: &Action) -> Outcome {
        let mut outcome = Outcome::default();
        match action {
            Action::Create(child) => {
                outcome.add([(&child.name, self.create(child).await)]);
            }
            Action::Patch { target, patch } => {
                outcome.add([(&target.name, self.patch(target, patch).await)]);
            }
            Action::CreatePods(batch) => self.create_pods(batch, &mut outcome).await,
            Action::Delete { targets, .. } => self.delete_all(targets, &mut outcome).await,
        }
        outcome
    }

    /// Continues after a failed delete, and stops only if many fail in a row.
    async fn delete_all(&self, targets: &[Target], outcome: &mut Outcome) {
        let (mut waiting, mut in_flight) = (targets.iter(), FuturesOrdered::new());
        let mut failures_in_a_row = 0;
        loop {
            while in_flight.len() + failures_in_a_row < OF_ONE_WORKLOAD
                && let Some(target) = waiting.next()
            {
                in_flight.push_back(async move { (&target.name, self.delete(target).await) });
            }
            let Some(result) = in_flight.next().await else { break };
            failures_in_a_row = if outcome.add([result]) { 0 } else { failures_in_a_row + 1 };
        }
    }

    /// Slow start: begins with one create, and each success allows one more in flight. A rejected
    /// template therefore costs one request.
    async fn create_pods(&self, batch: &PodBatch, outcome: &mut Outcome) {
        let (mut waiting, mut in_flight) = (batch.pods.iter().enumerate(), FuturesUnordered::new());
        let (mut results, mut has_failed) = (BTreeMap::new(), false);
        loop {
            while !has_failed
                && in_flight.len() < OF_ONE_WORKLOAD.min(results.len() + 1)
                && let Some((place, pod)) = waiting.next()
            {
                let created = self.create(&batch.child(pod));
                in_flight.push(async move { (place, &pod.name, created.await) });
            }
            let Some((place, name, result)) = in_flight.next().await else { break };
            has_failed |= result.is_err();
            results.insert(place, (name, result));
        }
        // Add the results in batch order, so that the reported error names the pod that the next
        // attempt starts with.
        outcome.add(results.into_values());
    }

    async fn patch(&self, target: &Target, patch: &Patch) -> Result<(), ApiError> {
        let key = self.child_key(target.kind, &target.name);
        self.cache_reply(
            key.kind,
            self.write(self.operator.api.set_fields(&key, &target.uid, patch, target.is_status))
                .await?,
        );
        Ok(())
    }

    async fn delete(&self, target: &Target) -> Result<(), ApiError> {
        let key = self.child_key(target.kind, &target.name);
        let Target { uid, grace_seconds, is_foreground, .. } = target;
        self.write(self.operator.api.delete(&key, uid, *grace_seconds, *is_foreground)).await?;
        self.operator.cache.mark_deleted(
            self.workload.selector(key.kind),
            &key,
            target,
            (self.operator.clock)().into(),
        );
        Ok(())
    }
}

/// Whether two actions may run concurrently, such as creating the Services of a job's ranks. Other
/// actions run in order, because a RoleBinding is rejected until its Role exists.
fn are_siblings(a: &Action, b: &Action) -> bool {
    match (a, b) {
        (Action::Create(a), Action::Create(b)) => (a.kind, a.role) == (b.kind, b.role),
        (Action::Patch { target: a, .. }, Action::Patch { target: b, .. }) => {
            (a.kind, a.role) == (b.kind, b.role) && a.name != b.name
        }
        _ => false,
    }
}

fn identify(action: &Action) -> Option<Write> {
    let (verb, kind, role, subject) = match action {
        Action::Create(child) => (Verb::Create, child.kind, child.role, &child.name),
        Action::CreatePods(batch) => (Verb::Create, Kind::POD, batch.role, &batch.group),
        Action::Patch { target, .. } => (Verb::Update, target.kind, target.role, &target.name),
        Action::Delete { targets, why } => {
            (Verb::Delete, targets.first()?.kind, targets.first()?.role, why)
        }
    };
    Some(Write { verb, kind, role, subject: subject.clone() })
}
