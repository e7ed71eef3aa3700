//! JobSet: a group of `batch/v1` Jobs that start, fail and succeed together.

mod crd;
pub mod keys;
pub mod revision;
pub mod spec;
pub mod status;
mod validate;

use serde_json::Value;

use self::spec::{JobSetSpec, Milestone, ReplicatedJob};
use self::status::JobSetStatus;
use crate::kind::{Family, Kind, KindInfo};
use crate::meta::Meta;
use crate::workload::{Spec, Valid, Violations};

impl Family {
    pub const JOB_SET: Family = Family { description: "JobSets", ..Family::TRAINING };
}

impl Kind {
    pub const JOB_SET: Kind = Kind(
        &KindInfo::new("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets").workload(Family::JOB_SET),
    );
}

pub type JobSet = Valid<JobSetSpec>;

impl Spec for JobSetSpec {
    const KIND: Kind = Kind::JOB_SET;
    const MANAGER: &'static str = "jobset.sigs.k8s.io/jobset-controller";
    type Status = JobSetStatus;

    fn crd() -> Value {
        crd::crd()
    }

    fn check(&self, meta: &Meta, violations: &mut Violations) {
        validate::check(self, meta, violations);
    }
}

/// One of the Jobs that a JobSet asks for.
#[derive(Clone, Copy)]
pub struct Replica<'a> {
    pub of: &'a ReplicatedJob,
    pub index: i32,
}

impl Replica<'_> {
    pub fn job_name(self, set: &Meta) -> String {
        format!("{}-{}-{}", set.name, self.of.name, self.index)
    }
}

impl ReplicatedJob {
    pub fn each(&self) -> impl Iterator<Item = Replica<'_>> {
        (0..self.replicas).map(|index| Replica { of: self, index })
    }
}

impl JobSetSpec {
    pub fn replicas(&self) -> impl Iterator<Item = Replica<'_>> {
        self.replicated_jobs.iter().flat_map(ReplicatedJob::each)
    }

    pub fn replicated_job(&self, name: &str) -> Option<&ReplicatedJob> {
        self.replicated_jobs.iter().find(|it| it.name == name)
    }

    /// Whether another replicated job starts only once this one is complete.
    pub fn must_complete_first(&self, job: &ReplicatedJob) -> bool {
        let mut all = self.replicated_jobs.iter().flat_map(|it| &it.depends_on);
        all.any(|it| it.name == job.name && it.status == Milestone::Complete)
    }

    /// The name of the headless Service.
    pub fn subdomain<'a>(&'a self, set: &'a Meta) -> &'a str {
        if self.network.subdomain.is_empty() { &set.name } else { &self.network.subdomain }
    }

    /// The DNS name of the coordinator's pod.
    pub fn coordinator_host(&self, set: &Meta) -> Option<String> {
        let it = self.coordinator.as_ref()?;
        let (job, pod, subdomain) = (it.job_index, it.pod_index, self.subdomain(set));
        Some(format!("{}-{}-{job}-{pod}.{subdomain}", set.name, it.replicated_job))
    }
}

pub fn claim_name(template: &str, set: &Meta) -> String {
    format!("{template}-{}", set.name)
}
