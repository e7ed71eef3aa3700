//! Keeps exactly one head pod, and replaces it when it fails.

use model::StringMap;
use model::kind::Kind;
use model::names::suffix;
use model::ray::cluster::RayCluster;
use model::ray::cluster_status::{RayClusterStatus, condition};
use model::ray::job::SubmissionMode;
use model::ray::keys::{self, NodeType};
use model::ray::names;

use super::{ClusterPlan, Observed, Pods};
use crate::{Action, NewPod, PodBatch, Settings};

pub const ROLE: &str = "HeadPod";

/// Returns the name of the previous head. If the head has just gone, saves its name in an
/// annotation, since the status is about to lose it.
pub fn record_loss<'a>(
    cluster: &'a RayCluster,
    stored: &'a RayClusterStatus,
    seen: &'a Observed,
    plan: &mut ClusterPlan,
) -> Option<&'a str> {
    let previous = cluster.meta.annotation(keys::PREVIOUS_HEAD);
    // The first head can come and go while every write of the status fails.
    let departed = seen.departed.iter().find(|pod| pod.ray().node_type == Some(NodeType::Head));
    let unnamed = departed.filter(|_| previous.is_none()).map(|pod| &pod.meta.name);
    let named = Some(&stored.head.pod_name).filter(|name| !name.is_empty()).or(unnamed);
    let Some(named) = named.filter(|_| seen.head().is_none()) else { return previous };
    plan.annotate(&cluster.meta, keys::PREVIOUS_HEAD, named);
    Some(named)
}

impl Pods<'_> {
    pub(super) fn reconcile_head(&self, name: String, is_the_first: bool, plan: &mut ClusterPlan) {
        let cluster = self.builder.cluster;
        let Some(head) = self.seen.head() else {
            if self.may_create && (is_the_first || is_replaceable(cluster, &plan.status)) {
                let (template, pod) = (
                    self.builder.build(&cluster.spec.head()),
                    NewPod { slot: String::new(), name, labels: StringMap::new() },
                );
                plan.actions.push(Action::CreatePods(PodBatch::new(
                    cluster,
                    ROLE,
                    keys::HEAD_GROUP,
                    template,
                    vec![pod],
                )));
            }
            return;
        };
        let twins = self
            .seen
            .nodes(NodeType::Head)
            .map(|pod| &pod.meta)
            .filter(|pod| pod.uid != head.meta.uid);
        plan.delete(Kind::POD, ROLE, twins, format!("{} is the head", head.meta.name));
        if !is_replaceable(cluster, &plan.status) {
            return;
        }
        if self.is_due_for_replacement(head, plan) {
            plan.delete(Kind::POD, ROLE, [&head.meta], head.termination_cause());
        } else {
            self.roll_head(head, plan);
        }
    }
}

/// A head that may not be replaced is not deleted either, so that its log stays readable.
fn is_replaceable(cluster: &RayCluster, status: &RayClusterStatus) -> bool {
    // A sidecar submitter does not wait for the workers, so a second head could run the job twice
    // even if the cluster was never provisioned.
    let may_have_run = status.conditions.holds(condition::PROVISIONED)
        || cluster.meta.label(keys::SUBMISSION_MODE) == Some(SubmissionMode::Sidecar.as_str());
    !(cluster.meta.annotation_is_true(keys::NO_HEAD_RESTART) && may_have_run)
}

/// The name of the next head. It is derived from stored state, so that two operator replicas cannot
/// create two heads.
pub fn name(cluster: &RayCluster, last_head: Option<&str>, settings: &Settings) -> String {
    let written = &cluster.spec.head().template.metadata.name;
    if settings.ray.deterministic_head_name {
        names::head_pod(&cluster.meta.name, None)
    } else if written.is_empty() {
        names::head_pod(
            &cluster.meta.name,
            Some(&suffix(&[&cluster.meta.uid, last_head.unwrap_or_default()])),
        )
    } else {
        written.clone()
    }
}
