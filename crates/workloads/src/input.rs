//! The inputs of a decision.

use std::sync::Arc;

use diagnose::{Evidence, QueryResults, diagnose, volume_hold};
use jiff::Timestamp;
use model::annotations;
use model::diagnosis::{Severity, quotes_logs};
use model::disruption::{LostPods, lost_pods};
use model::nodes::{NodeAccess, Nodes};
use model::ray::dashboard::Answer;
use model::refusal::Refusal;
use model::stall::Output;
use model::view::Pod;
use model::workload::{Spec, Status, Stored, Valid, Violation};
use plan::{Context, Plan, PodNames, Settings};

use crate::controller::StatusOf;
use crate::{Controller, Decision};

/// The inputs that every kind gets besides the cached objects.
#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub now: Timestamp,
    pub settings: &'a Settings,
    pub pod_names: &'a PodNames,
    pub nodes: &'a Nodes,
    pub refusals: &'a [Refusal],
    /// Ray's latest reply from each pod and port, the newest last.
    pub answers: &'a [Answer],
    pub query_results: &'a QueryResults,
    /// What the operator has concluded from an earlier decision's `stall_watch`.
    pub output: Option<&'a Output>,
    /// Whether rules may ask for a command to be run in a stuck pod.
    pub may_probe: bool,
    /// Whether the findings go only to the user whose credentials fetched the evidence. If so, they
    /// may quote logs.
    pub is_for_user: bool,
}

impl<'a> Situation<'a> {
    /// A situation with no state from earlier reconciles.
    pub fn fresh(
        now: Timestamp,
        settings: &'a Settings,
        query_results: &'a QueryResults,
    ) -> Situation<'a> {
        static NAMES: std::sync::LazyLock<PodNames> = std::sync::LazyLock::new(PodNames::default);
        static NODES: Nodes = Nodes::unknown(NodeAccess::Denied);
        Situation {
            now,
            nodes: &NODES,
            settings,
            pod_names: &NAMES,
            refusals: &[],
            answers: &[],
            query_results,
            output: None,
            may_probe: false,
            is_for_user: false,
        }
    }
}

/// One workload, as its [`Controller`] gets it.
pub struct Input<'a, C: Controller> {
    pub stored: &'a Stored,
    pub status: &'a StatusOf<C>,
    pub situation: Situation<'a>,
}

impl<'a, C: Controller> Input<'a, C> {
    /// Like [`Stored::validate`], with further rules that depend on the operator's settings.
    pub fn validate(
        &self,
        also: impl FnOnce(&C::Spec) -> Vec<Violation>,
    ) -> Result<Valid<C::Spec>, Vec<Violation>> {
        let valid = self.stored.validate()?;
        Some(also(&valid.spec)).filter(|violations| !violations.is_empty()).map_or(Ok(valid), Err)
    }

    /// The pods among these that are on lost nodes. Pass them to the rules as `Evidence::lost`,
    /// which makes the rules request the pods' claims.
    pub fn lost_pods<'p>(&self, pods: impl IntoIterator<Item = &'p Arc<Pod>>) -> LostPods {
        let Situation { now, nodes, settings, query_results, .. } = self.situation;
        let timeout =
            annotations::node_loss_timeout(&self.stored.meta).or(settings.node_loss_timeout);
        lost_pods(pods, nodes, timeout, &|pod, claim| volume_hold(query_results, pod, claim), now)
    }

    /// What the operator has concluded from these pods' logs. A conclusion does not outlive a
    /// container's restart, or the operator's sight of a pod.
    pub fn current_output(&self, pods: &[Arc<Pod>], lost: &LostPods) -> Option<Output> {
        let started_at = pods.iter().filter_map(|pod| pod.running_since()).max()?;
        self.situation.output.filter(|it| started_at <= it.started_at && lost.is_empty()).cloned()
    }

    /// The evidence that every kind has.
    pub fn evidence(&self) -> Evidence<'a> {
        let Situation { now, settings, refusals, query_results, may_probe, is_for_user, .. } =
            self.situation;
        Evidence {
            stored: Some(self.stored),
            refusals,
            nodes: self.situation.nodes,
            may_probe,
            is_for_user,
            quotes_logs: is_for_user || quotes_logs(&self.stored.meta, settings.logs_in_status),
            ..Evidence::about(C::Spec::KIND, &self.stored.meta, now, query_results)
        }
    }

    /// Runs the rules, and then calls `plan` with the resulting diagnosis.
    pub fn decide(
        &self,
        evidence: Evidence,
        plan: impl FnOnce(&Context) -> Plan<StatusOf<C>>,
    ) -> Decision<StatusOf<C>> {
        let Situation { now, settings, pod_names, refusals, nodes, .. } = self.situation;
        let report = diagnose(&evidence);
        let current = self.status.diagnosis();
        // Keep the current diagnosis while queries are pending, so that it does not flap.
        let diagnosis = match report.findings.first().cloned() {
            Some(finding) if finding.severity == Severity::Error || !report.is_partial => {
                Some(finding.into_diagnosis(current, now.into()))
            }
            _ => current.filter(|_| report.is_partial).cloned(),
        };
        Decision {
            plan: plan(&Context { now, settings, pod_names, refusals, nodes, diagnosis }),
            report,
            stall_watch: None,
        }
    }

    /// Updates the diagnosis, and plans nothing else.
    pub fn hold(&self, evidence: Evidence) -> Decision<StatusOf<C>> {
        self.decide(evidence, |cx| C::hold(self.status, cx))
    }
}
