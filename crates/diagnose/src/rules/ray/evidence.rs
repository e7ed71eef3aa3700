//! The evidence that is specific to Ray workloads.

use std::sync::Arc;

use model::kind::{Key, Kind};
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::dashboard::Dashboard;
use model::ray::job::{RayJobSpec, SUBMITTER_CONTAINER};
use model::ray::job_status::{RayJobStatus, Stage};
use model::ray::service::{RayServiceSpec, RayServiceStatus};
use model::time::Time;
use model::view::{BatchJob, ContainerStatus, Phase, Pod};

pub use super::pods_outdated::LifecycleEvidence;
use crate::{Child, Evidence};

#[derive(Clone, Copy, Default)]
pub struct RayEvidence<'a> {
    /// The cluster that the workload describes, if the workload is valid.
    pub cluster: Option<RaySpec<'a>>,
    /// A RayCluster's own status.
    pub status: Option<&'a RayClusterStatus>,
    pub lifecycle: Option<LifecycleEvidence<'a>>,
    pub job: Option<JobEvidence<'a>>,
    pub service: Option<ServiceEvidence<'a>>,
    pub outage: Option<Outage<'a>>,
}

impl<'a> RayEvidence<'a> {
    /// `path` is the field path of the cluster's spec within the workload.
    pub fn of_cluster(path: &'a str, spec: Option<&'a RayClusterSpec>) -> RayEvidence<'a> {
        RayEvidence { cluster: spec.map(|spec| RaySpec { path, spec }), ..RayEvidence::default() }
    }

    fn of_job(job: JobEvidence<'a>) -> RayEvidence<'a> {
        RayEvidence { job: Some(job), ..RayEvidence::default() }
    }
}

#[derive(Clone, Copy)]
pub struct RaySpec<'a> {
    /// The field path of the spec within the workload.
    pub path: &'a str,
    pub spec: &'a RayClusterSpec,
}

#[derive(Clone, Copy)]
pub struct JobEvidence<'a> {
    pub spec: &'a RayJobSpec,
    pub status: &'a RayJobStatus,
    /// The status of the cluster that the job runs on.
    pub cluster: Option<&'a RayClusterStatus>,
    pub head: Option<&'a Pod>,
    pub dashboard: Option<&'a Dashboard>,
    pub submitter: Option<&'a BatchJob>,
    /// The newest submitter pod, even if it has terminated.
    pub submitter_pod: Option<&'a Pod>,
}

#[derive(Clone, Copy)]
pub struct ServiceEvidence<'a> {
    pub spec: &'a RayServiceSpec,
    pub status: &'a RayServiceStatus,
    /// Ray's error, if it rejected `serveConfigV2`.
    pub rejection: Option<&'a str>,
    /// Why the Gateway has not accepted the route, and since when.
    pub gateway: Option<(&'a str, Time)>,
    /// The spec needs a new cluster, but the upgrade strategy does not allow one.
    pub is_held_back: bool,
    /// The dashboard of each cluster that has a head, by the cluster's name.
    pub dashboards: &'a [(String, Dashboard)],
}

impl<'a> ServiceEvidence<'a> {
    pub fn of(spec: &'a RayServiceSpec, status: &'a RayServiceStatus) -> ServiceEvidence<'a> {
        ServiceEvidence {
            spec,
            status,
            rejection: None,
            gateway: None,
            is_held_back: false,
            dashboards: &[],
        }
    }
}

/// A head that is ready, but whose dashboard the operator cannot reach.
#[derive(Clone, Copy)]
pub struct Outage<'a> {
    pub dashboard: &'a Dashboard,
    pub since: Time,
    /// Why the latest call failed.
    pub error: Option<&'a str>,
}

impl<'a> Child<'a> {
    pub fn cluster(name: &'a str, status: &'a RayClusterStatus) -> Child<'a> {
        Child {
            kind: Kind::RAY_CLUSTER,
            name,
            diagnosis: status.diagnosis.as_ref(),
            reason: &status.reason,
        }
    }
}

/// The objects of a RayJob's current attempt.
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
    /// Adds the evidence for a live RayJob. After the attempt ends, problems with its cluster and
    /// submitter are no longer reported.
    pub fn with_attempt(
        self,
        spec: &'a RayJobSpec,
        status: &'a RayJobStatus,
        attempt: Attempt<'a>,
    ) -> Evidence<'a> {
        let Attempt { cluster_key, cluster, head, dashboard, submitter, submitter_pods, .. } =
            attempt;
        let is_under_way = matches!(
            status.job_deployment_status,
            Stage::Initializing | Stage::Waiting | Stage::Running
        );
        // The Job keeps the pods of its earlier retries.
        let latest = submitter_pods.iter().max_by_key(|pod| pod.meta.creation_timestamp);
        let pods = latest
            .filter(|pod| is_under_way || pod.phase == Phase::Running)
            .map_or(&[][..], std::slice::from_ref);
        let submitter_pod = latest.map(Arc::as_ref);
        let job = JobEvidence { spec, status, cluster, head, dashboard, submitter, submitter_pod };
        if status.job_deployment_status == Stage::Failed {
            return Evidence {
                ray: RayEvidence::of_job(JobEvidence { cluster: None, submitter: None, ..job }),
                pods,
                ..self
            };
        } else if !is_under_way {
            return Evidence {
                ray: RayEvidence::of_job(JobEvidence::of(spec, status)),
                pods,
                ..self
            };
        }
        let failing = dashboard
            .zip(status.job_status_check_failure_start_time)
            .filter(|_| head.is_some_and(Pod::is_ready));
        Evidence {
            child: cluster.map(|cluster| Child::cluster(&status.ray_cluster_name, cluster)),
            ray: RayEvidence {
                outage: failing.map(|(dashboard, since)| Outage {
                    dashboard,
                    since,
                    error: attempt.ray_error,
                }),
                cluster: spec
                    .own_cluster()
                    .map(|spec| RaySpec { path: "spec.rayClusterSpec", spec }),
                ..RayEvidence::of_job(job)
            },
            missing: (cluster.is_none() && spec.own_cluster().is_none()).then_some(cluster_key),
            pods,
            ..self
        }
    }
}

impl<'a> JobEvidence<'a> {
    pub fn of(spec: &'a RayJobSpec, status: &'a RayJobStatus) -> JobEvidence<'a> {
        JobEvidence {
            spec,
            status,
            cluster: None,
            head: None,
            dashboard: None,
            submitter: None,
            submitter_pod: None,
        }
    }

    /// The container that submits the job and copies its log, once that has started.
    pub(crate) fn submitter_container(&self) -> Option<(&'a Pod, &'a ContainerStatus)> {
        let in_own_pod = self.submitter_pod.and_then(|pod| Some((pod, pod.containers.first()?)));
        let beside_head =
            || self.head.and_then(|head| Some((head, head.container(SUBMITTER_CONTAINER)?)));
        in_own_pod.or_else(beside_head).filter(|(_, container)| container.has_started())
    }
}
