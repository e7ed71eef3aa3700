//! Sorts a JobSet's Jobs and pods into the current attempt and what is left of earlier ones.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use model::jobset::revision::Revision;
use model::jobset::spec::{Milestone, ReplicatedJob};
use model::jobset::status::{JobCounts, JobSetStatus};
use model::jobset::{JobSet, Replica, keys};
use model::training::keys::REVISION;
use model::view::{BatchJob, Pod};

use super::Observed;

pub struct Attempt<'a> {
    /// In the order of `spec.replicatedJobs`.
    pub groups: Vec<Group<'a>>,
    /// Jobs of an earlier attempt, or that an edit replaces.
    pub outdated: Vec<&'a BatchJob>,
    /// The pods that may still run, and whose Job is outdated or deleted.
    pub stragglers: Vec<&'a Arc<Pod>>,
}

/// The current Jobs of one replicated job.
pub struct Group<'a> {
    pub spec: &'a ReplicatedJob,
    pub revision: Revision,
    pub members: Vec<Member<'a>>,
}

pub struct Member<'a> {
    pub replica: Replica<'a>,
    pub job: &'a BatchJob,
    pub pods: Vec<&'a Arc<Pod>>,
    pub departed: Vec<&'a Arc<Pod>>,
}

impl<'a> Attempt<'a> {
    pub fn new(set: &'a JobSet, status: &JobSetStatus, seen: &'a Observed) -> Attempt<'a> {
        let is_current = |job: &&Arc<BatchJob>| {
            let attempt = job.meta.label(keys::ATTEMPT).and_then(|it| it.parse::<i32>().ok());
            let is_new = attempt.is_some_and(|it| it >= status.restarts);
            !job.meta.is_terminating() && (is_new || outlives_restarts(set, job))
        };
        let jobs: HashMap<&str, &BatchJob> =
            seen.jobs.iter().filter(is_current).map(|job| (&*job.meta.name, &**job)).collect();
        let (mut pods, mut departed) = (by_job(&seen.pods), by_job(&seen.departed));
        let mut member = |replica: Replica<'a>| {
            let job = *jobs.get(&*replica.job_name(&set.meta))?;
            let pods = pods.remove(&*job.meta.uid).unwrap_or_default();
            let departed = departed.remove(&*job.meta.uid).unwrap_or_default();
            Some(Member { replica, job, pods, departed })
        };
        let group = |(position, spec): (usize, &'a ReplicatedJob)| Group {
            spec,
            revision: Revision::of(set, position),
            members: spec.each().filter_map(&mut member).collect(),
        };
        let groups: Vec<_> = set.spec.replicated_jobs.iter().enumerate().map(group).collect();
        let members = groups.iter().flat_map(|group| &group.members);
        let current: HashSet<&str> = members.map(|member| &*member.job.meta.uid).collect();
        let outdated = seen.jobs.iter().filter(|job| !current.contains(&*job.meta.uid));
        let is_straggler =
            |pod: &&Arc<Pod>| !pod.phase.is_terminal() && !current.contains(job_uid(pod));
        Attempt {
            outdated: outdated.map(Arc::as_ref).collect(),
            stragglers: seen.pods.iter().filter(is_straggler).collect(),
            groups,
        }
    }

    /// Marks the Jobs from before an edit as outdated, where no work is lost with them.
    pub(super) fn apply_edits(&mut self) {
        for group in self.groups.iter_mut().filter(|group| !group.has_work_to_lose()) {
            let edited = group.members.extract_if(.., |member| member.predates(&group.revision));
            self.outdated.extend(edited.map(|member| member.job));
        }
    }

    pub fn members(&self) -> impl Iterator<Item = &Member<'a>> + Clone {
        self.groups.iter().flat_map(|group| &group.members)
    }

    pub fn pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + Clone {
        self.members().flat_map(|member| member.pods.iter().copied())
    }

    pub fn counts(&self) -> Vec<JobCounts> {
        self.groups.iter().map(Group::counts).collect()
    }

    pub fn is_ready(&self) -> bool {
        self.groups.iter().all(|group| group.has_reached(Milestone::Ready))
    }

    /// The paths of the templates whose edit is not in effect.
    pub fn ignored_edits(&self) -> Vec<String> {
        let is_edited = |group: &Group| {
            group.has_work_to_lose() && group.members.iter().any(|it| it.predates(&group.revision))
        };
        let edited = self.groups.iter().enumerate().filter(|(_, group)| is_edited(group));
        edited.map(|(position, _)| format!("spec.replicatedJobs[{position}].template")).collect()
    }

    /// A running Job that lacks pods. The API server may be refusing them.
    pub fn job_without_pods(&self) -> Option<&'a BatchJob> {
        let lacks_pods = |Member { job, pods, .. }: &&Member| {
            let present = i32::try_from(pods.len()).unwrap_or(i32::MAX);
            job.is_running() && present.max(job.status.succeeded) < job.pods_at_once()
        };
        self.members().find(lacks_pods).map(|member| member.job)
    }
}

impl Group<'_> {
    fn counts(&self) -> JobCounts {
        let mut counts = JobCounts { name: self.spec.name.clone(), ..JobCounts::default() };
        for Member { job, .. } in &self.members {
            if job.is_complete() {
                counts.succeeded += 1;
            } else if job.end().is_some() {
                counts.failed += 1;
            } else {
                let started = job.status.ready.saturating_add(job.status.succeeded);
                counts.ready += i32::from(started >= job.pods_at_once());
                counts.active += i32::from(job.status.active > 0);
                counts.suspended += i32::from(job.spec.suspend);
            }
        }
        counts
    }

    fn has_work_to_lose(&self) -> bool {
        self.members.iter().any(|Member { job, pods, .. }| {
            job.status.succeeded > 0
                || job.status.ready > 0
                || job.has_result()
                || pods.iter().any(|pod| pod.has_run() && !pod.phase.is_terminal())
        })
    }

    pub fn has_reached(&self, milestone: Milestone) -> bool {
        let JobCounts { ready, succeeded, failed, .. } = self.counts();
        match milestone {
            Milestone::Ready => ready + succeeded + failed == self.spec.replicas,
            Milestone::Complete => {
                succeeded == self.spec.replicas && self.members.iter().all(Member::has_completed)
            }
        }
    }
}

impl<'a> Member<'a> {
    /// Includes the pods that were deleted in the last minute.
    pub fn recent_pods(&self) -> impl Iterator<Item = &'a Arc<Pod>> + Clone {
        self.pods.iter().chain(&self.departed).copied()
    }

    /// A Job that the upstream controller created has no revision, and counts as up to date.
    fn predates(&self, revision: &Revision) -> bool {
        self.job.meta.annotation(REVISION).is_some_and(|stored| stored != revision.fixed)
    }
}

/// Without a failure policy, only a disruption restarts the JobSet, and that undoes no stage.
pub fn outlives_restarts(set: &JobSet, job: &BatchJob) -> bool {
    let of = job.meta.label(keys::REPLICATED_JOB).and_then(|name| set.spec.replicated_job(name));
    set.spec.failure_policy.is_none()
        && job.is_complete()
        && of.is_some_and(|of| set.spec.must_complete_first(of))
}

fn job_uid(pod: &Pod) -> &str {
    pod.meta.controller.as_ref().map_or("", |job| &job.uid)
}

fn by_job(pods: &[Arc<Pod>]) -> HashMap<&str, Vec<&Arc<Pod>>> {
    let mut by_job = HashMap::<_, Vec<_>>::new();
    for pod in pods {
        by_job.entry(job_uid(pod)).or_default().push(pod);
    }
    by_job
}
