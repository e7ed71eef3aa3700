//! What the rest of Heliostat knows about a kind of workload.

use model::kind::{Key, Kind};
use model::workload::Stored;
use plan::Settings;

use crate::runs::{AttemptState, Members};
use crate::{
    ChildKind, Decide, LogOrigin, LogSource, Permission, Selector, Snapshot, StackSource, Summary,
};

/// The CRDs, the chart's RBAC, the watches and the command line all follow from this.
///
/// To add a kind, implement this trait and [`crate::Controller`] for a unit struct, and list it in
/// `kinds::ALL`.
pub trait Workload: Decide {
    /// The kinds that its plans create, patch or delete. The operator is granted each entry's
    /// verbs.
    fn children(&self) -> Vec<ChildKind>;

    /// The workload's state, for `heliostat status`.
    fn summary(&self, stored: &Stored) -> Summary;

    /// Extra RBAC rules, beyond the verbs on children, reading the kind and writing its status.
    fn permissions(&self) -> Vec<Permission> {
        vec![Permission::on(self.kind(), &["patch"])]
    }

    /// The logs that `heliostat logs` prints. Containers that have not started are left out.
    fn logs(&self, stored: &Stored, snapshot: &Snapshot) -> Vec<LogSource> {
        LogSource::of_pods(self.kind(), stored, snapshot, None)
    }

    /// For `heliostat wait`: whether a workload that is not a job is ready.
    fn is_ready(&self, _stored: &Stored) -> bool {
        false
    }

    /// Whether it runs to an end, with a result.
    fn is_job(&self) -> bool {
        self.leaves_run()
    }

    /// Whether the workload leaves a `Run`. A child of such a workload is part of its parent's.
    fn leaves_run(&self) -> bool {
        false
    }

    /// For the `Run`: where the current attempt stands.
    fn attempt(&self, _members: &Members) -> AttemptState {
        AttemptState::default()
    }

    /// For the `Run`: the logs to save, if the kind has a driver in place of a leading pod.
    fn driver_logs(&self, _stored: &Stored, _snapshot: &Snapshot) -> Option<Vec<LogOrigin>> {
        None
    }

    /// Where `heliostat stacks` looks.
    fn stacks(&self, stored: &Stored, snapshot: &Snapshot) -> StackSource {
        StackSource::of(&stored.meta.key(self.kind()), snapshot)
    }

    /// Another workload that this one runs on and does not own, or its template.
    fn selected(&self, _stored: &Stored) -> Option<Key> {
        None
    }

    /// A kind that must be served for this one to work.
    fn requires(&self) -> Option<Kind> {
        None
    }

    /// False if a feature gate switches the kind off.
    fn is_enabled(&self, _settings: &Settings) -> bool {
        true
    }

    /// Whether it creates nothing until its schedule says so. `render` then skips ahead to the
    /// first run.
    fn has_schedule(&self) -> bool {
        false
    }
}

impl dyn Workload {
    /// The watch in which its children of this kind appear.
    pub fn selector(&self, child: Kind) -> Selector {
        let declared = self
            .children()
            .into_iter()
            .map(|it| it.selector)
            .find(|selector| selector.kind == child);
        declared.unwrap_or(Selector::of(child))
    }

    /// Everything that the operator must be granted to serve this kind.
    pub fn all_permissions(&self) -> Vec<Permission> {
        let read = Permission::on(self.kind(), &["get", "list", "watch"]);
        if self.kind().is_template() {
            return vec![read];
        }
        let own = [
            read,
            Permission::on_subresource(self.kind(), "status", &["patch"]),
            // Needed to set `blockOwnerDeletion` on children.
            Permission::on_subresource(self.kind(), "finalizers", &["update"]),
        ];
        let granted = self.children().into_iter().filter(|child| !child.verbs.is_empty());
        let on_children = granted.map(|child| Permission::on(child.selector.kind, child.verbs));
        own.into_iter().chain(self.permissions()).chain(on_children).collect()
    }
}
