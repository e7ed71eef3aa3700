//! The stacks that `doctor --probe` takes.

use client::Api;
use model::diagnosis::Code;
use model::kind::Key;
use workloads::{Snapshot, StackSource};

use super::bundle::Bundle;
use crate::OperatorSettings;
use crate::stacks::{Request, take};

/// Each pod keeps the ephemeral container, so a whole namespace is not probed.
const MOST_WORKLOADS: usize = 5;
const HANGS: [Code; 3] = [Code::TRAINING_STALLED, Code::RENDEZVOUS_FAILED, Code::RESOURCES_HELD];

/// Of the workload that the user named, or else of those that seem to hang.
pub async fn take_stacks(
    api: &Api,
    snapshot: &Snapshot,
    in_scope: &[Key],
    settings: &OperatorSettings,
    bundle: &mut Bundle,
) {
    let named = bundle.workload.as_ref().zip(bundle.namespace.as_ref()).map(|(it, ns)| it.key(ns));
    let hangs = |key: &Key| {
        let diagnosis = snapshot.workload(key).and_then(|stored| stored.diagnosis());
        diagnosis.is_some_and(|it| HANGS.contains(&it.code))
    };
    let is_wanted = |key: &&Key| named.as_ref().map_or_else(|| hangs(key), |named| named == *key);
    let keys = in_scope.iter().filter(is_wanted).filter(|key| has_started(key, snapshot));
    for workload in keys.take(MOST_WORKLOADS) {
        match take(api, Request { workload, snapshot, settings, image: None }, |_, _| {}).await {
            Ok(stacks) => bundle.recorded.push(stacks.as_note(workload)),
            Err(error) => bundle.gaps.push(format!("the stacks of {workload}: {error:#}")),
        }
    }
}

/// Until every pod has started, the other findings explain more than stacks could.
fn has_started(key: &Key, snapshot: &Snapshot) -> bool {
    let stored = snapshot.workload(key);
    let source = workloads::of(key.kind).zip(stored).map(|(kind, it)| kind.stacks(&it, snapshot));
    !matches!(source, Some(StackSource::Pods(pods)) if pods.is_empty())
        && snapshot.pods(key).iter().all(|pod| pod.is_ready() || pod.is_dead())
}
