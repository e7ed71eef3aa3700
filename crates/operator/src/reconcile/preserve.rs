//! Between stages 3 and 4: shows the stored decision to the run history, and puts off the deletions
//! that would destroy what the history has yet to save.

use model::code::upload_deadline;
use model::kind::Key;
use plan::{Action, Plan};
use tokio::time::Instant;
use workloads::StatusUpdate;

use super::Reconcile;
use super::observe::Observed;

impl Reconcile<'_> {
    /// Returns when to reconcile again. The next plan has the same deletions.
    pub(super) fn preserve(
        &self,
        observed: &Observed,
        plan: &mut Plan<StatusUpdate>,
    ) -> Option<Instant> {
        // A job whose upload is cut off leaves nothing behind.
        if plan.status.is_first && upload_deadline(self.meta).is_some() {
            return None;
        }
        let (history, root) = self.operator.history.as_ref().zip(self.root_of_run())?;
        let silent_since = observed.output.as_ref().and_then(|it| Some(it.stall()?.since));
        let held = history.observe(&root, self.key, silent_since);
        let mut deadlines = Vec::from_iter(held.retry_at);
        plan.actions.retain(|action| {
            let Action::Delete { targets, .. } = action else { return true };
            let is_root = targets.iter().any(|target| target.kind == root.kind);
            let deadline = if is_root { held.workload } else { held.children };
            deadlines.extend(deadline);
            deadline.is_none()
        });
        deadlines.into_iter().min()
    }

    /// The workload whose run this one is part of: its parent, or itself.
    fn root_of_run(&self) -> Option<Key> {
        let is_root = |parent: &Key| {
            workloads::of(parent.kind).is_some_and(|it| {
                it.leaves_run() && it.children().iter().any(|it| it.selector.kind == self.key.kind)
            }) && self.operator.serves(parent)
        };
        let parent = workloads::controller_of(self.meta).filter(is_root);
        parent.or_else(|| self.workload.leaves_run().then(|| self.key.clone()))
    }
}
