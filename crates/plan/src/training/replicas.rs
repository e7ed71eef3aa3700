//! Keeps one pod and one Service for each rank, and counts them.

use std::collections::{BTreeMap, HashSet};

use model::disruption::{Cause, Outcome};
use model::kind::Kind;
use model::meta::Meta;
use model::restarts::Restarts;
use model::template::TemplateMeta;
use model::training::status::{ReplicaStatus, Stage};
use model::training::{Framework, Rank, Role, keys};
use model::view::{Phase, Pod};
use serde_json::json;

use super::Planner;
use super::replica_index::{Member, Started};
use crate::{Action, Child};

pub const AUTOSCALER: &str = "HorizontalPodAutoscaler";
/// Per role and reconcile, to bound the memory of a plan.
const MOST_NEW_RANKS: usize = 128;
/// Also bounds a plan's size, since some frameworks put every rank's address in every pod.
const MOST_NEW_BYTES: usize = 4 << 20;

impl<'a, F: Framework> Planner<'a, F> {
    pub(super) fn create_missing(&mut self) {
        let backoff = self.history.recent_restarts.as_ref().map(Restarts::backoff_until);
        let backoff = backoff.max(self.disruptions.refusals.as_ref().map(Restarts::backoff_until));
        if backoff.is_some_and(|until| !self.plan.is_due(until, self.cx.now)) {
            return;
        }
        if self.awaits_launchers_result() {
            return;
        }
        if let Some(launch) = self.spec.launch() {
            self.equip_launcher(launch);
        }
        let services: HashSet<&str> =
            self.seen.services.iter().map(|service| &*service.meta.name).collect();
        for role in &self.layout.roles {
            let has_service =
                |rank| F::FACTS.endpoint.is_none() || services.contains(&*self.layout.host(rank));
            for rank in role
                .ranks()
                .filter(|rank| !has_service(*rank))
                .take(MOST_NEW_RANKS)
                .collect::<Vec<_>>()
            {
                self.plan.create(self.service(rank));
            }
            let missing: Vec<_> =
                role.ranks().filter(|rank| self.replica_index.is_missing(*rank)).collect();
            if let Some(&first) = missing.first().filter(|_| !self.is_early_launcher(role)) {
                let affordable =
                    (MOST_NEW_BYTES / self.size_of_spec(first)).clamp(1, MOST_NEW_RANKS);
                // The pods of a batch share a template, and a replaced rank has its own.
                let is_replaced = |rank| self.history.replaced.contains(rank);
                let alike = missing.iter().take_while(|it| is_replaced(**it) == is_replaced(first));
                let (now, later) = missing.split_at(alike.take(affordable).count());
                let mut batch = self.pods(role, now);
                batch.deferred = later.len();
                let action = match self.has_own_job(role) {
                    true => self.launcher_job(batch).map(Action::Create),
                    false => Some(Action::CreatePods(batch)),
                };
                self.plan.actions.extend(action);
            }
        }
    }

    pub(super) fn remove_surplus(&mut self) {
        if self.edit.changes_roles() {
            return;
        }
        let why = "the spec no longer has a place for it";
        self.plan.delete(
            Kind::POD,
            "Pod",
            self.replica_index.surplus.iter().map(|pod| &pod.meta),
            why,
        );
        let wanted: HashSet<_> =
            self.layout.roles.iter().flat_map(|role| self.layout.hosts(role.name)).collect();
        let services = self.services_of_ranks();
        self.plan.delete(
            Kind::SERVICE,
            "Service",
            services.filter(|it| !wanted.contains(&it.name)),
            why,
        );
    }

    /// Deletes the chosen pods, and all Services except those of the remaining pods.
    pub(super) fn delete_ranks(&mut self, is_chosen: impl Fn(&Pod) -> bool, why: &str) {
        let (going, staying): (Vec<_>, Vec<_>) =
            self.seen.pods.iter().partition(|pod| is_chosen(pod));
        let staying: HashSet<_> = staying.iter().map(|pod| &pod.meta.name).collect();
        self.plan.delete(Kind::POD, "Pod", going.iter().map(|pod| &pod.meta), why);
        let services = self.services_of_ranks();
        self.plan.delete(
            Kind::SERVICE,
            "Service",
            services.filter(|it| !staying.contains(&it.name)),
            why,
        );
    }

    /// Leaves out the one Service that all pods of an MPIJob `v2beta1` share.
    fn services_of_ranks(&self) -> impl Iterator<Item = &'a Meta> + use<'a, F> {
        self.seen.services.iter().map(|it| &it.meta).filter(|_| F::FACTS.endpoint.is_some())
    }

    pub(super) fn keep_autoscaler(&mut self) {
        let Some(mut spec) = self.spec.autoscaler(self.layout) else { return };
        let (kind, name) = (F::FACTS.kind, &self.job.meta.name);
        spec["scaleTargetRef"] =
            json!({"apiVersion": kind.api_version(), "kind": kind.name(), "name": name});
        let metadata = TemplateMeta { name: name.clone(), ..TemplateMeta::default() };
        let live = self.seen.other(Kind::HORIZONTAL_POD_AUTOSCALER, name).map(|live| &live.meta);
        self.plan.create_or_update(
            Child::new(self.job, Kind::HORIZONTAL_POD_AUTOSCALER, AUTOSCALER, metadata, spec),
            live,
        );
    }

    /// Records what would be lost with the ranks' pods.
    pub(super) fn track_ranks(&mut self) {
        let index = self.replica_index;
        let ranks = || self.layout.roles.iter().flat_map(Role::ranks);
        let is_placed = |rank: &Rank<'a>| match index.last_seen(*rank) {
            _ if index.has_succeeded(*rank) => false,
            Some(Member { pod, outcome: Outcome::Active, .. }) => {
                // An unscheduled pod may start, and be removed, while no operator runs.
                let runs_once = self.recovery.must_run_once(rank.role);
                runs_once || !pod.node.is_empty() || pod.phase != Phase::Pending
            }
            Some(member @ Member { outcome: Outcome::Failed, .. }) => {
                !self.history.counted.contains(&member.digest())
            }
            Some(member @ Member { outcome: Outcome::Disrupted(cause), .. })
                if index.started(member, cause) != Started::No =>
            {
                self.history.placed.contains(*rank)
            }
            // Nothing is lost with a pod that was removed before it ran.
            Some(member) if !member.pod.has_run() => {
                member.outcome == Outcome::Deleted
                    && index.started(member, Cause::Vanished) != Started::No
                    && self.history.placed.contains(*rank)
            }
            Some(it) if it.outcome == Outcome::Deleted && index.at(*rank).is_none() => false,
            _ => self.history.placed.contains(*rank),
        };
        self.history.placed = ranks().filter(is_placed).collect();
        self.history.finished = ranks().filter(|rank| index.has_succeeded(*rank)).collect();
        self.track_node_restarts();
        let pods = self.seen.pods.iter().chain(&self.seen.departed);
        let is_current =
            |pod: &Pod| pod.rank().is_some_and(|it| it.attempt == self.history.attempt);
        crate::nodes::observe(
            &mut self.disruptions,
            pods.filter(|it| is_current(it)),
            &[],
            self.cx,
        );
    }

    fn track_node_restarts(&mut self) {
        let mut earlier = std::mem::take(&mut self.history.node_restarts);
        let members = self.replica_index.members.values();
        let restarted =
            members.filter(|it| it.pod.containers.iter().any(|it| it.restart_count > 0));
        for member in restarted {
            let mut times = earlier.remove(&member.digest()).unwrap_or_default();
            times.extend(member.pod.node_restarted_at());
            self.history
                .node_restarts
                .extend((!times.is_empty()).then(|| (member.digest(), times)));
        }
    }

    pub(super) fn note_progress(&mut self) {
        let is_complete = self.replica_index.is_complete(self.layout);
        let is_led = self
            .layout
            .leader()
            .is_some_and(|leader| self.replica_index.of(leader).any(|it| it.is_active()));
        // Kueue takes `Running` to mean that the pods are ready.
        let running =
            self.replica_index.members.values().filter(|it| it.is_active() || it.has_succeeded());
        let lacks_host = self.needs_all_workers() && (running.count() as i64) < self.layout.size();
        if is_led && !lacks_host && (is_complete || !self.plan.status.is(Stage::Restarting)) {
            self.record().enter(Stage::Running, "is running.");
        }
    }

    pub(super) fn count(&mut self) {
        let mut earlier = std::mem::take(&mut self.plan.status.replica_statuses);
        if earlier.is_empty() {
            self.warn_of_overrides();
        }
        for role in &self.layout.roles {
            let count = |counts: fn(&Member<'a>) -> bool| {
                self.replica_index.of(role).filter(counts).count() as i32
            };
            let counts = ReplicaStatus {
                active: count(Member::is_active),
                succeeded: self.replica_index.succeeded(role) as i32,
                failed: count(Member::has_failed),
                ..self.no_replicas(role)
            };
            let before = earlier.remove(role.name).unwrap_or_default();
            if counts.succeeded > before.succeeded || counts.failed > before.failed {
                self.emit_last_exit(role);
            }
            self.plan.status.replica_statuses.insert(role.name.to_owned(), counts);
        }
    }

    /// Kueue releases a suspended job's quota when `active` reaches zero, so terminating pods count
    /// until they have stopped.
    pub(super) fn count_what_still_runs(&mut self) {
        let counts = self
            .layout
            .roles
            .iter()
            .filter(|it| self.plan.status.replica_statuses.contains_key(it.name));
        let counts = counts.map(|role| {
            let own = self
                .seen
                .pods
                .iter()
                .filter(|pod| pod.rank().is_some_and(|it| it.role == role.label));
            let active = own.filter(|pod| pod.phase == Phase::Running).count() as i32;
            (role.name.to_owned(), ReplicaStatus { active, ..self.no_replicas(role) })
        });
        self.plan.status.replica_statuses = counts.collect::<BTreeMap<_, _>>();
    }

    fn no_replicas(&self, role: &Role) -> ReplicaStatus {
        let labels = self.role_labels(role);
        let terms = [keys::JOB_NAME, keys::OPERATOR_NAME, keys::REPLICA_TYPE].into_iter();
        let terms = terms
            .filter(|_| F::FACTS.is_scalable)
            .filter_map(|key| Some(format!("{key}={}", labels.get(key)?)));
        ReplicaStatus { selector: terms.collect::<Vec<_>>().join(","), ..ReplicaStatus::default() }
    }

    fn emit_last_exit(&mut self, role: &'a Role) {
        let ends =
            self.replica_index.of(role).filter_map(|member| Some((member.pod, member.end()?)));
        if let Some((pod, end)) = ends.max_by_key(|(_, end)| end.finished_at) {
            self.plan.emit(
                "ExitedWithCode",
                format!("Pod {} exited with code {}", pod.meta.name, end.exit_code),
            );
        }
    }
}
