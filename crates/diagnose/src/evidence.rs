//! What is known about one workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use crate::query::{QueryResult, Query};
use model::diagnosis::Diagnosis;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::dashboard::Dashboard;
use model::ray::job::{RayJobSpec, SUBMITTER_CONTAINER};
use model::ray::job_status::{RayJobStatus, Stage};
use model::refusal::{Refusal, Unwatchable};
use model::restarts::Restarts;
use model::time::Time;
use model::view::{BatchJob, ContainerStatus, Phase, Pod};
use model::workload::{Stored, Violation};
use serde_json::Value;

use crate::{IgnoredEdit, Ranks, LifecycleEvidence};

/// The answers to earlier inquiries.
pub type QueryResults = BTreeMap<Query, Arc<QueryResult>>;

/// Start from [`Evidence::about`], and fill in what is known.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
    pub now: Timestamp,
    pub query_results: &'a QueryResults,
    /// The workload itself, for what rules read alike in every kind: pod templates and `suspend`.
    pub stored: Option<&'a Stored>,
    pub violations: &'a [Violation],
    /// The cluster that the workload describes, if it is valid.
    pub ray: Option<RaySpec<'a>>,
    /// A RayCluster's own status.
    pub status: Option<&'a RayClusterStatus>,
    pub lifecycle: Option<LifecycleEvidence<'a>>,
    pub job: Option<JobEvidence<'a>>,
    pub service: Option<crate::ServiceEvidence<'a>>,
    /// Present for a training job.
    pub ranks: Option<Ranks<'a>>,
    pub restarts: Option<&'a Restarts>,
    pub ignored_edit: Option<IgnoredEdit<'a>>,
    pub child: Option<Child<'a>>,
    pub outage: Option<Outage<'a>>,
    /// A RayCluster's or a training job's pods, or those of a RayJob's submitter.
    pub pods: &'a [Arc<Pod>],
    /// Manifests of pods that do not exist yet, one for each group.
    pub planned_pods: &'a [Value],
    pub refusals: &'a [Refusal],
    pub unwatchable: Option<&'a Unwatchable>,
    /// An object that the workload names and that does not exist.
    pub missing: Option<&'a Key>,
    /// Whether a rule may have a command run in a stuck pod.
    pub may_probe: bool,
    /// Whether only the user whose credentials fetch the evidence sees the findings.
    pub is_for_user: bool,
    /// Whether a summary may hold a line of a pod's log.
    pub quotes_logs: bool,
}

#[derive(Clone, Copy)]
pub struct RaySpec<'a> {
    /// Where the spec stands in its object.
    pub path: &'a str,
    pub spec: &'a RayClusterSpec,
}

#[derive(Clone, Copy)]
pub struct JobEvidence<'a> {
    pub spec: &'a RayJobSpec,
    pub status: &'a RayJobStatus,
    /// The cluster that it runs on.
    pub cluster: Option<&'a RayClusterStatus>,
    pub head: Option<&'a Pod>,
    pub dashboard: Option<&'a Dashboard>,
    pub submitter: Option<&'a BatchJob>,
    /// The latest, also once it has ended.
    pub submitter_pod: Option<&'a Pod>,
}

/// The workload below this one whose diagnosis becomes this one's.
#[derive(Clone, Copy)]
pub struct Child<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub diagnosis: Option<&'a Diagnosis>,
    /// The field of its status that repeats the diagnosis as `CODE: SUMMARY`.
    pub reason: &'a str,
}

/// A head that is ready, and that the operator's calls do not reach.
#[derive(Clone, Copy)]
pub struct Outage<'a> {
    pub dashboard: &'a Dashboard,
    pub since: Time,
    /// Why the latest call failed.
    pub error: Option<&'a str>,
}

impl<'a> Child<'a> {
    pub fn cluster(name: &'a str, status: &'a RayClusterStatus) -> Child<'a> {
        Child { kind: Kind::RAY_CLUSTER, name, diagnosis: status.diagnosis.as_ref(), reason: &status.reason }
    }
}

/// What a RayJob's current attempt consists of.
#[derive(Clone, Copy)]
pub struct Attempt<'a> {
    pub cluster_key: &'a Key,
    pub cluster: Option<&'a RayClusterStatus>,
    pub head: Option<&'a Pod>,
    pub dashboard: Option<&'a Dashboard>,
    pub submitter: Option<&'a BatchJob>,
    pub submitter_pods: &'a [Arc<Pod>],
    pub ray_error: Option<&'a str>,
}

impl<'a> Evidence<'a> {
    /// Adds a live RayJob. Once its attempt is over, what went wrong with it is a result and no longer a fault.
    pub fn with_attempt(self, spec: &'a RayJobSpec, status: &'a RayJobStatus, attempt: Attempt<'a>) -> Evidence<'a> {
        let Attempt { cluster_key, cluster, head, dashboard, submitter, submitter_pods, ray_error } = attempt;
        let is_under_way =
            matches!(status.job_deployment_status, Stage::Initializing | Stage::Waiting | Stage::Running);
        // The Job keeps the pods of its earlier tries.
        let latest = submitter_pods.iter().max_by_key(|pod| pod.meta.creation_timestamp);
        let pods =
            latest.filter(|pod| is_under_way || pod.phase == Phase::Running).map_or(&[][..], std::slice::from_ref);
        let submitter_pod = latest.map(Arc::as_ref);
        let job = JobEvidence { spec, status, cluster, head, dashboard, submitter, submitter_pod };
        if status.job_deployment_status == Stage::Failed {
            return Evidence { job: Some(JobEvidence { cluster: None, submitter: None, ..job }), pods, ..self };
        } else if !is_under_way {
            return Evidence { job: Some(JobEvidence::of(spec, status)), pods, ..self };
        }
        let failing =
            dashboard.zip(status.job_status_check_failure_start_time).filter(|_| head.is_some_and(Pod::is_ready));
        Evidence {
            child: cluster.map(|cluster| Child::cluster(&status.ray_cluster_name, cluster)),
            outage: failing.map(|(dashboard, since)| Outage { dashboard, since, error: ray_error }),
            ray: spec.own_cluster().map(|spec| RaySpec { path: "spec.rayClusterSpec", spec }),
            job: Some(job),
            missing: (cluster.is_none() && spec.own_cluster().is_none()).then_some(cluster_key),
            pods,
            ..self
        }
    }

    pub fn about(kind: Kind, meta: &'a Meta, now: Timestamp, query_results: &'a QueryResults) -> Evidence<'a> {
        Evidence {
            kind,
            meta,
            now,
            query_results,
            stored: None,
            violations: &[],
            ray: None,
            status: None,
            lifecycle: None,
            job: None,
            service: None,
            ranks: None,
            restarts: None,
            ignored_edit: None,
            child: None,
            outage: None,
            pods: &[],
            planned_pods: &[],
            refusals: &[],
            unwatchable: None,
            missing: None,
            may_probe: false,
            is_for_user: false,
            quotes_logs: false,
        }
    }
}

impl<'a> JobEvidence<'a> {
    pub fn of(spec: &'a RayJobSpec, status: &'a RayJobStatus) -> JobEvidence<'a> {
        JobEvidence { spec, status, cluster: None, head: None, dashboard: None, submitter: None, submitter_pod: None }
    }

    /// The container that submits the job and copies its log, once that has started.
    pub(crate) fn submitter_container(&self) -> Option<(&'a Pod, &'a ContainerStatus)> {
        let in_own_pod = self.submitter_pod.and_then(|pod| Some((pod, pod.containers.first()?)));
        let beside_head = || self.head.and_then(|head| Some((head, head.container(SUBMITTER_CONTAINER)?)));
        in_own_pod.or_else(beside_head).filter(|(_, container)| container.has_started())
    }
}
