//! The last state of recently deleted pods. A pod can end and be deleted between two reconciles,
//! and its owner still has to learn how it ended.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use model::view::Pod;
use tokio::time::Instant;

const KEPT_FOR: Duration = Duration::from_secs(60);
/// Enough for the largest job. Beyond this, the oldest are dropped early.
const MAX_PODS: usize = 10_000;

#[derive(Default)]
pub struct Departed {
    /// By the controller's UID, and then by name.
    pods: BTreeMap<(String, String), Arc<Pod>>,
    by_age: VecDeque<(Instant, Arc<Pod>)>,
}

impl Departed {
    pub fn add(&mut self, pod: Arc<Pod>) {
        if let Some(key) = key(&pod) {
            self.pods.insert(key, pod.clone());
            self.by_age.push_back((Instant::now(), pod));
        }
        self.expire();
    }

    /// For a pod that a relist finds gone. A rank that was last seen pending may have run
    /// meanwhile, and its job has no record of that. A JobSet has no record of any running pod.
    pub fn add_unseen(&mut self, pod: &Pod) {
        let is_unrecorded = (pod.rank().is_some() && pod.unplaced.is_some())
            || (pod.job_set_index().is_some() && !pod.phase.is_terminal());
        if is_unrecorded && !pod.meta.is_terminating() {
            self.add(Arc::new(pod.vanished()));
        }
    }

    /// Forgets an earlier pod with this pod's name, which must not be taken for this one later.
    pub fn replace(&mut self, pod: &Pod) {
        if !self.pods.is_empty() {
            key(pod).and_then(|key| self.pods.remove(&key));
        }
    }

    pub fn of(&mut self, controller_uid: &str) -> Vec<Arc<Pod>> {
        self.expire();
        let from = self.pods.range((controller_uid.to_owned(), String::new())..);
        from.take_while(|((uid, _), _)| uid == controller_uid).map(|(_, pod)| pod.clone()).collect()
    }

    pub fn last_state(&self, pod: &Pod) -> Option<Arc<Pod>> {
        self.pods.get(&key(pod)?).filter(|last| last.meta.uid == pod.meta.uid).cloned()
    }

    fn expire(&mut self) {
        while let Some((since, pod)) = self.by_age.front()
            && (since.elapsed() >= KEPT_FOR || self.by_age.len() > MAX_PODS)
        {
            let is_same = |key: &_| self.pods.get(key).is_some_and(|it| Arc::ptr_eq(it, pod));
            key(pod).filter(is_same).and_then(|key| self.pods.remove(&key));
            self.by_age.pop_front();
        }
    }
}

fn key(pod: &Pod) -> Option<(String, String)> {
    Some((pod.meta.controller.as_ref()?.uid.clone(), pod.meta.name.clone()))
}
