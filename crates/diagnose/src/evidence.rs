//! What is known about one workload, and a rule's view of it.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Deref;
use std::sync::Arc;

use jiff::Timestamp;
use model::clue::{Clue, Inquiry};
use model::diagnosis::Severity;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::ray::cluster::RayClusterSpec;
use model::ray::cluster_status::RayClusterStatus;
use model::ray::dashboard::Dashboard;
use model::ray::job::RayJobSpec;
use model::ray::job_status::{RayJobStatus, Stage};
use model::ray::keys::NodeType;
use model::refusal::{Refusal, Unwatchable};
use model::time::Time;
use model::view::{BatchJob, Phase, Pod};
use model::workload::Violation;
use serde_json::Value;

use crate::{Finding, Page, Report, Subject};

/// The most inquiries for one workload, however much is wrong with it.
const MOST_INQUIRIES: usize = 16;

/// The answers to earlier inquiries.
pub type Clues = BTreeMap<Inquiry, Arc<Clue>>;

/// Start from [`Evidence::about`], and fill in what is known.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
    pub now: Timestamp,
    pub clues: &'a Clues,
    pub violations: &'a [Violation],
    /// The cluster that the workload describes, if it is valid.
    pub ray: Option<RaySpec<'a>>,
    /// A RayCluster's own status.
    pub status: Option<&'a RayClusterStatus>,
    pub job: Option<JobEvidence<'a>>,
    /// A RayCluster's pods, or those of a RayJob's submitter.
    pub pods: &'a [Arc<Pod>],
    /// Manifests of pods that do not exist yet, one for each group.
    pub planned_pods: &'a [Value],
    pub refusals: &'a [Refusal],
    pub unwatchable: Option<&'a Unwatchable>,
    /// An object that the workload names and that does not exist.
    pub missing: Option<&'a Key>,
    /// Whether a rule may have a command run in a stuck pod.
    pub may_probe: bool,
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
    /// The cluster that it runs on. Its diagnosis becomes the job's.
    pub cluster: Option<&'a RayClusterStatus>,
    pub head: Option<&'a Pod>,
    pub dashboard: Option<&'a Dashboard>,
    pub submitter: Option<&'a BatchJob>,
    /// Why the operator's latest call to that dashboard failed.
    pub ray_error: Option<&'a str>,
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
        if !is_under_way {
            return Evidence { job: Some(JobEvidence::of(spec, status)), pods, ..self };
        }
        Evidence {
            ray: spec.own_cluster().map(|spec| RaySpec { path: "spec.rayClusterSpec", spec }),
            job: Some(JobEvidence { spec, status, cluster, head, dashboard, submitter, ray_error }),
            missing: (cluster.is_none() && spec.own_cluster().is_none()).then_some(cluster_key),
            pods,
            ..self
        }
    }

    pub fn about(kind: Kind, meta: &'a Meta, now: Timestamp, clues: &'a Clues) -> Evidence<'a> {
        Evidence {
            kind,
            meta,
            now,
            clues,
            violations: &[],
            ray: None,
            status: None,
            job: None,
            pods: &[],
            planned_pods: &[],
            refusals: &[],
            unwatchable: None,
            missing: None,
            may_probe: false,
        }
    }
}

impl<'a> JobEvidence<'a> {
    pub fn of(spec: &'a RayJobSpec, status: &'a RayJobStatus) -> JobEvidence<'a> {
        JobEvidence { spec, status, cluster: None, head: None, dashboard: None, submitter: None, ray_error: None }
    }
}

/// The evidence, and a note of what the rules asked for and wait for.
pub(crate) struct Case<'a> {
    evidence: &'a Evidence<'a>,
    inquiries: RefCell<BTreeSet<Inquiry>>,
    recheck_at: Cell<Option<Timestamp>>,
}

impl<'a> Deref for Case<'a> {
    type Target = Evidence<'a>;

    fn deref(&self) -> &Evidence<'a> {
        self.evidence
    }
}

impl<'a> Case<'a> {
    pub fn new(evidence: &'a Evidence<'a>) -> Case<'a> {
        Case { evidence, inquiries: RefCell::default(), recheck_at: Cell::new(None) }
    }

    /// Nothing, until the inquiry has been answered.
    pub fn ask(&self, inquiry: Inquiry) -> Option<&'a Clue> {
        let clue = self.evidence.clues.get(&inquiry).map(Arc::as_ref);
        let mut inquiries = self.inquiries.borrow_mut();
        if inquiries.len() < MOST_INQUIRIES {
            inquiries.insert(inquiry);
        }
        clue
    }

    /// Whether that many seconds have passed. If not, the report says when they will have.
    pub fn has_lasted(&self, since: Time, seconds: i64) -> bool {
        let due = since.plus_seconds(seconds);
        if self.now < due {
            self.recheck_at.set(Some(self.recheck_at.get().map_or(due, |earlier| earlier.min(due))));
        }
        self.now >= due
    }

    pub fn live_pods(&self) -> impl Iterator<Item = &'a Pod> + use<'a> {
        self.evidence.pods.iter().map(Arc::as_ref).filter(|pod| !pod.meta.is_terminating())
    }

    pub fn head(&self) -> Option<&'a Pod> {
        let own = self.live_pods().find(|pod| pod.ray.node_type == Some(NodeType::Head));
        own.or(self.evidence.job.and_then(|job| job.head))
    }

    pub fn finding(&self, page: Page, severity: Severity, summary: impl AsRef<str>, fix: impl AsRef<str>) -> Finding {
        let object = Subject::new(self.kind.name(), &self.meta.namespace, &self.meta.name);
        Finding::new(page.code, severity, object, summary, fix)
    }

    /// A command line in the workload's namespace, on a line of its own.
    pub fn kubectl(&self, arguments: impl AsRef<str>) -> String {
        match &*self.meta.namespace {
            "" => format!("\nkubectl {}", arguments.as_ref()),
            namespace => format!("\nkubectl -n {namespace} {}", arguments.as_ref()),
        }
    }

    pub fn report(self, findings: Vec<Finding>) -> Report {
        let inquiries = self.inquiries.into_inner();
        let is_partial = inquiries.iter().any(|inquiry| !self.evidence.clues.contains_key(inquiry));
        Report { findings, inquiries, is_partial, recheck_at: self.recheck_at.get() }
    }
}
