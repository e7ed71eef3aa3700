//! Creates the children that are missing, in the order that the JobSet asks for.

use std::collections::HashSet;

use model::jobset::spec::{Milestone, RestartStrategy, StartupOrder};
use model::jobset::status::{STARTUP_COMPLETED, STARTUP_IN_PROGRESS};
use model::jobset::{Replica, claim_name};
use model::restarts::Restarts;
use model::training::spec::RestartScope;

use super::attempt::Group;
use super::collective::scope;
use super::placement::Exclusive;
use super::{Planner, manifests};

/// The most Jobs that one reconcile creates. Their replies trigger the next reconcile.
const BATCH: usize = 256;

impl<'a> Planner<'a> {
    pub(super) fn create_children(&mut self) {
        if !self.seen.leftovers.is_empty() {
            return;
        }
        if self.set.spec.network.enable_dns_hostnames && !self.seen.has_service {
            self.plan.create(manifests::service(self.set));
        }
        if self.create_claims() && !self.waits_to_restart() {
            self.create_jobs();
        }
        self.report_start_up();
    }

    /// Returns whether all claims exist. A pod must not bind the claim of a deleted JobSet.
    fn create_claims(&mut self) -> bool {
        let mut all_exist = true;
        for policy in &self.set.spec.volume_claim_policies {
            for template in &policy.templates {
                if !self.seen.claims.contains(&claim_name(&template.metadata.name, &self.set.meta))
                {
                    let retention = policy.retention_policy.when_deleted;
                    self.plan.create(manifests::claim(self.set, template, retention));
                    all_exist = false;
                }
            }
        }
        all_exist
    }

    fn waits_to_restart(&mut self) -> bool {
        let strategy = self.set.spec.failure_policy.as_ref().map(|it| it.restart_strategy);
        let is_left = !self.attempt.outdated.is_empty() || !self.attempt.stragglers.is_empty();
        // The other Jobs would fail for want of the one that a lost pod holds up.
        let lacks_peer = scope(self.set) != Some(RestartScope::Pod)
            && self.attempt.stragglers.iter().any(|pod| self.seen.lost.contains(pod));
        let series = [Restarts::of(&self.set.meta), self.disruptions.refusals.clone()];
        let backoff = series.iter().flatten().map(Restarts::backoff_until).max();
        (strategy == Some(RestartStrategy::BlockingRecreate) && is_left)
            || lacks_peer
            || backoff.is_some_and(|until| !self.plan.is_due(until, self.cx.now))
    }

    fn create_jobs(&mut self) {
        // A pod that outlives its Job has the host name that its successor will have.
        let stragglers = self.attempt.stragglers.iter().flat_map(|pod| &pod.meta.controller);
        let taken: HashSet<&str> = (self.seen.jobs.iter().map(|job| &*job.meta.name))
            .chain(stragglers.map(|job| &*job.name))
            .collect();
        let is_missing = |replica: &Replica| !taken.contains(&*replica.job_name(&self.set.meta));
        let missing = self.startable_groups().into_iter().flat_map(|group| {
            // Starting with one Job makes a refused template cost one request.
            let limit = if group.members.is_empty() { 1 } else { BATCH };
            group.spec.each().filter(is_missing).take(limit).map(move |replica| (replica, group))
        });
        for (replica, group) in missing.take(BATCH) {
            let job = self.job(replica, &group.revision, Exclusive::of(self.set, group.spec));
            self.plan.create(job);
        }
    }

    /// The groups whose Jobs may be created and resumed.
    pub(super) fn startable_groups(&self) -> Vec<&'a Group<'a>> {
        let groups = &self.attempt.groups;
        let unready = groups.iter().position(|group| !group.has_reached(Milestone::Ready));
        let last = unready.filter(|_| self.starts_in_order()).unwrap_or(groups.len());
        let may_start = |group: &&Group| {
            group.spec.depends_on.iter().all(|dependency| {
                let earlier = groups.iter().find(|it| it.spec.name == dependency.name);
                earlier.is_some_and(|it| it.has_reached(dependency.status))
            })
        };
        groups.iter().take(last + 1).filter(may_start).collect()
    }

    /// Suspended Jobs are all created at once, and then resumed in order.
    fn starts_in_order(&self) -> bool {
        let spec = &self.set.spec;
        spec.startup_policy.startup_policy_order == StartupOrder::InOrder && !spec.suspend
    }

    fn report_start_up(&mut self) {
        if !self.starts_in_order() {
            return;
        }
        let has_started = self.attempt.is_ready();
        let (reason, message) = match has_started {
            true => ("InOrderStartupPolicyCompleted", "in order startup policy has completed"),
            false => ("InOrderStartupPolicyInProgress", "in order startup policy is in progress"),
        };
        self.set_condition(STARTUP_IN_PROGRESS, !has_started, reason, message);
        self.set_condition(STARTUP_COMPLETED, has_started, reason, message);
    }
}
