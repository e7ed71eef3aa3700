//! The input to the rules for one workload.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use model::diagnosis::Diagnosis;
use model::disruption::LostPods;
use model::kind::{Key, Kind};
use model::meta::Meta;
use model::nodes::{NodeAccess, Nodes};
use model::refusal::{Refusal, Unwatchable};
use model::restarts::Restarts;
use model::view::{BatchJob, Pod};
use model::workload::{Stored, Violation};
use serde_json::Value;

use crate::query::{Query, QueryResult};
use crate::{IgnoredEdit, Ranks, RayEvidence};

/// The results of the queries that earlier reports requested.
pub type QueryResults = BTreeMap<Query, Arc<QueryResult>>;

/// Start from [`Evidence::about`], and fill in what is known.
#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub kind: Kind,
    pub meta: &'a Meta,
    pub now: Timestamp,
    pub query_results: &'a QueryResults,
    /// The stored workload, for the fields that rules read from any kind, such as pod templates and
    /// `suspend`.
    pub stored: Option<&'a Stored>,
    pub violations: &'a [Violation],
    /// Empty unless the workload is of a Ray kind.
    pub ray: RayEvidence<'a>,
    /// Present for a training job or a JobSet.
    pub ranks: Option<Ranks<'a>>,
    pub restarts: Option<&'a Restarts>,
    pub ignored_edit: Option<IgnoredEdit<'a>>,
    pub child: Option<Child<'a>>,
    /// The pods that the rules examine.
    pub pods: &'a [Arc<Pod>],
    /// The workload's pods on lost nodes.
    pub lost: &'a LostPods,
    pub nodes: &'a Nodes,
    /// A child Job that lacks pods, which the API server may be refusing.
    pub job_without_pods: Option<&'a BatchJob>,
    /// Manifests of pods that do not exist yet, one for each group.
    pub planned_pods: &'a [Value],
    pub refusals: &'a [Refusal],
    pub unwatchable: Option<&'a Unwatchable>,
    /// An object that the workload refers to, but that does not exist.
    pub missing: Option<&'a Key>,
    /// Whether a rule may exec a command in a stuck pod.
    pub may_probe: bool,
    /// Whether queries use the credentials of the only user who sees the findings, as in the CLI.
    pub is_for_user: bool,
    /// Whether a summary may quote a pod's log.
    pub quotes_logs: bool,
}

/// A child workload, whose diagnosis is propagated to its parent.
#[derive(Clone, Copy)]
pub struct Child<'a> {
    pub kind: Kind,
    pub name: &'a str,
    pub diagnosis: Option<&'a Diagnosis>,
    /// The child's `status.reason`, which repeats the diagnosis as `CODE: SUMMARY`.
    pub reason: &'a str,
}

impl<'a> Evidence<'a> {
    pub fn about(
        kind: Kind,
        meta: &'a Meta,
        now: Timestamp,
        query_results: &'a QueryResults,
    ) -> Evidence<'a> {
        static NO_NODES: Nodes = Nodes::unknown(NodeAccess::Denied);
        Evidence {
            kind,
            meta,
            now,
            query_results,
            stored: None,
            violations: &[],
            ray: RayEvidence::default(),
            ranks: None,
            restarts: None,
            ignored_edit: None,
            child: None,
            pods: &[],
            lost: LostPods::NONE,
            nodes: &NO_NODES,
            job_without_pods: None,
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
