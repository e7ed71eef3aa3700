//! Edits of a job's spec. An edit is applied only when no work can be lost.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use model::kind::Kind;
use model::training::history::History;
use model::training::revision::Revision;
use model::training::status::Stage;
use model::training::{Framework, Layout, Role, TrainingJob};
use model::view::Pod;
use serde_json::json;

use super::Planner;
use super::replica_index::ReplicaIndex;

/// How the spec differs from the pods of the current attempt.
pub struct Edit {
    /// The revision of the current spec.
    pub wanted: Revision,
    /// The revision of the oldest pod, if there is a pod.
    pub started: Option<Revision>,
    /// The paths of the fields in which some pod differs from the spec.
    pub fields: BTreeSet<String>,
    /// The pods whose own template or settings have changed.
    stale: BTreeSet<String>,
    /// Whether some pod has no revision annotation.
    has_adopted_pods: bool,
}

impl Edit {
    pub fn find<F: Framework>(job: &TrainingJob<F>, pods: &[Arc<Pod>], history: &History) -> Edit {
        let wanted = Revision::of(job);
        let revision_in = |json: Option<&str>| {
            let own = json.and_then(|json| serde_json::from_str::<Revision>(json).ok());
            own.or_else(|| history.revision.clone()).unwrap_or_else(|| wanted.clone())
        };
        let placed = pods.iter().filter_map(|pod| Some((pod, pod.rank()?)));
        let current = placed.filter(|(_, place)| place.attempt >= history.attempt);
        let oldest = current.clone().min_by_key(|(pod, _)| pod.meta.creation_timestamp);
        let started = oldest.map(|(_, place)| revision_in(place.revision.as_deref()));

        let mut changes = BTreeMap::new();
        let mut stale = BTreeSet::new();
        for (pod, place) in current {
            let json = place.revision.as_deref();
            let find = || revision_in(json).changes_to_pod(&wanted, &place.role, &F::FACTS);
            if !changes.entry((json, &place.role)).or_insert_with(find).is_empty() {
                stale.insert(pod.meta.name.clone());
            }
        }
        let has_adopted_pods = changes.keys().any(|(json, _)| json.is_none());
        let resized = started
            .iter()
            .flat_map(|started| wanted.sized_like(started).changes(&wanted, &F::FACTS));
        let fields = changes.into_values().flatten().chain(resized).collect();
        Edit { wanted, started, fields, stale, has_adopted_pods }
    }

    /// The job's layout. Roles that are not elastic keep the size that they started with.
    pub fn layout<'a, F: Framework>(&self, job: &'a TrainingJob<F>) -> Layout<'a> {
        let mut layout = Layout::of(&job.meta, &job.spec.0);
        if let Some(started) = &self.started {
            started.resize(&mut layout);
        }
        layout
    }

    /// The revision annotation for new pods.
    pub fn revision_of_new_pods(&self) -> String {
        json!(self.wanted.sized_like(self.started.as_ref().unwrap_or(&self.wanted))).to_string()
    }

    pub fn is_stale(&self, pod: &Pod) -> bool {
        self.stale.contains(&pod.meta.name)
    }

    /// Whether roles were added or removed. A removed role's pods are in no layout, but may still
    /// be training.
    pub fn changes_roles(&self) -> bool {
        self.started.as_ref().is_some_and(|started| !started.has_same_roles(&self.wanted))
    }
}

/// Whether enough ranks run for the job to have work that a restart would lose.
pub fn is_at_work<F: Framework>(
    spec: &F,
    edit: &Edit,
    layout: &Layout,
    replica_index: &ReplicaIndex,
) -> bool {
    let has_quorum = |role: &Role| {
        // Use the original quorum if it is lower, since the edit itself may have raised the quorum.
        let at_start = edit.started.as_ref().and_then(|started| started.quorum(role.name));
        let quorum = spec.quorum(layout, role).min(at_start.unwrap_or(i32::MAX));
        let working = replica_index.of(role).filter(|it| it.is_at_work() && !it.has_succeeded());
        (working.count() + replica_index.succeeded(role)) as i64 >= quorum.into()
    };
    layout.leader().is_some() && layout.roles.iter().all(has_quorum)
}

impl<F: Framework> Planner<'_, F> {
    /// Maintains `history.revision`, which stands in for pods without a revision annotation.
    pub(super) fn track_revision(&mut self) {
        if self.edit.has_adopted_pods && self.history.revision.is_none() {
            self.history.revision = Some(self.edit.wanted.clone());
        }
        // The spec was edited, so the old back-off and restart cause no longer apply.
        let is_corrected =
            self.history.revision.as_ref().is_some_and(|failing| *failing != self.edit.wanted);
        if is_corrected && self.edit.started.is_none() {
            (self.history.revision, self.history.recent_restarts) = (None, None);
        }
    }

    /// For a failed job, records the current spec. Reporting an unapplied edit would hide the cause
    /// of the failure.
    pub(super) fn record_final_revision(&mut self) {
        let ran = self
            .edit
            .started
            .as_ref()
            .filter(|_| !self.edit.fields.is_empty() && !self.plan.status.is(Stage::Failed));
        self.history.revision =
            Some(ran.unwrap_or(&self.edit.wanted).clone().with_limits(self.policy));
    }

    /// Returns whether pods are being replaced to apply an edit.
    pub(super) fn apply_edit(&mut self) -> bool {
        if self.edit.fields.is_empty() {
            return false;
        }
        if !is_at_work(self.spec, self.edit, self.layout, self.replica_index) {
            let fields: Vec<_> = self.edit.fields.iter().collect();
            let note = format!(
                "The edit of {} takes effect, since no work can be lost",
                text::some_of(&fields)
            );
            self.plan.emit("AppliedEdit", note);
            (self.history.revision, self.history.recent_restarts) = (None, None);
            self.restart_all("the job was edited");
            return true;
        }
        let idle: Vec<_> = (self.replica_index.members.values())
            .filter(|it| {
                !it.is_at_work() && self.edit.is_stale(it.pod) && !it.pod.meta.is_terminating()
            })
            .collect();
        // These deletions must not count as failures.
        idle.iter().for_each(|member| self.history.placed.remove(member.rank));
        let pods = idle.iter().map(|member| &member.pod.meta);
        self.plan.delete(Kind::POD, "Pod", pods, "it was edited, and is not at work");
        !idle.is_empty()
    }
}
