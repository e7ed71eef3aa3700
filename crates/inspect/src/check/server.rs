//! `check --server`: the checks that need a cluster.

use std::sync::Arc;

use crate::nodes;
use client::Api;
use diagnose::preflight::quota::{self, Demand};
use diagnose::preflight::references::{self, Reference};
use diagnose::preflight::refused_workload;
use diagnose::query::{Query, QueryResult};
use diagnose::{Evidence, Finding, QueryResults};
use jiff::Timestamp;
use manifest::Document;
use model::kind::Kind;
use model::nodes::Nodes;
use model::refusal::Refusal;
use plan::Settings;
use serde_json::Value;
use workloads::render::Planned;

use super::manifests::Manifest;
use crate::dry_run::{self, Outcome, is_among};
use crate::queries;
use crate::report::Report;

pub struct Server<'a> {
    api: &'a Api,
    /// All input documents. They will be applied together, so references to them count as resolved.
    documents: &'a [Document],
    manifests: &'a [Manifest<'a>],
    default_namespace: &'a str,
    query_results: QueryResults,
    /// Listed when the first manifest needs them.
    nodes: Option<Nodes>,
}

/// What the dry runs showed.
#[derive(Default)]
struct DryRuns {
    refusals: Vec<Refusal>,
    demands: Vec<Demand>,
}

impl<'a> Server<'a> {
    pub fn new(
        api: &'a Api,
        documents: &'a [Document],
        manifests: &'a [Manifest],
        default_namespace: &'a str,
    ) -> Self {
        Server {
            api,
            documents,
            manifests,
            default_namespace,
            query_results: QueryResults::new(),
            nodes: None,
        }
    }

    pub async fn check(
        &mut self,
        manifest: &Manifest<'_>,
        settings: &Settings,
        report: &mut Report,
    ) -> Vec<Finding> {
        let Manifest { draft, stored, .. } = manifest;
        let namespace = &stored.meta.namespace;
        let exists = match self.api.dry_run_apply(draft.kind, &draft.object).await {
            Ok(exists) => exists,
            Err(error)
                if error.is_not_found() && self.in_input("Namespace", "", namespace).is_some() =>
            {
                report.not_checked(format!(
                    "{} on the server, since its namespace is yet to be created",
                    manifest.key()
                ));
                return manifest.own_findings();
            }
            Err(error) if error.code == 0 || error.denial().is_some() => {
                report.fail(format!("{} on the server: {error}", manifest.key()));
                return manifest.own_findings();
            }
            Err(error) => return vec![refused_workload(draft, error.code, &error.message)],
        };
        let children = manifest.children(self.manifests, settings);
        let (mut findings, absent) = self.references(manifest, &children, report).await;
        let DryRuns { mut refusals, demands } = self.try_all(&children, &absent, report).await;

        let over_quota = match &*self.ask(quota::query(namespace)).await {
            Ok(quotas) => quota::check(draft, &demands, quotas, exists),
            Err(error) => {
                report.not_checked(format!("quotas: {}", error.message));
                Vec::new()
            }
        };
        // Drop a pod's quota refusal if the total is reported instead, or if the workload exists
        // and its own pods already use the quota.
        refusals.retain(|refusal| {
            !refusal.message.contains("exceeded quota") || (over_quota.is_empty() && !exists)
        });
        findings.extend(over_quota);

        let pods = demands
            .into_iter()
            .filter(|demand| demand.kind == Kind::POD)
            .map(|demand| demand.manifest);
        let planned_pods: Vec<Value> = pods.collect();
        let mut missing =
            manifest.selected().filter(|key| !self.manifests.iter().any(|it| it.key() == *key));
        if let Some(key) = &missing {
            missing = self
                .api
                .get(key)
                .await
                .is_err_and(|error| error.is_not_found())
                .then(|| key.clone());
        }
        if self.nodes.is_none() && !planned_pods.is_empty() {
            let listed = nodes::list(self.api).await;
            let listed = listed.inspect_err(|error| report.not_checked(&error.message));
            self.nodes = Some(listed.map(|listed| nodes::decode(&listed)).unwrap_or_default());
        }
        let rules = |query_results: &QueryResults| {
            let evidence =
                Evidence::about(draft.kind, &stored.meta, Timestamp::now(), query_results);
            manifest.diagnose(Evidence {
                refusals: &refusals,
                planned_pods: &planned_pods,
                nodes: self.nodes.as_ref().unwrap_or(evidence.nodes),
                missing: missing.as_ref(),
                ..evidence
            })
        };
        queries::settle(self.api, &mut self.query_results, |query_results| {
            rules(query_results).queries
        })
        .await;
        let found = rules(&self.query_results);
        report.note_unanswered(&found.queries, &self.query_results);
        [findings, found.findings].concat()
    }

    /// The findings, and the references whose object is not in the cluster now.
    async fn references(
        &mut self,
        manifest: &Manifest<'_>,
        children: &[Planned],
        report: &mut Report,
    ) -> (Vec<Finding>, Vec<Reference>) {
        let namespace = &manifest.stored.meta.namespace;
        let (mut findings, mut absent) = (Vec::<Finding>::new(), Vec::new());
        let is_child = |it: &Reference| is_among(children, it.kind(), &it.name);
        for reference in references::of(&manifest.draft).into_iter().filter(|it| !is_child(it)) {
            let result = match reference.query(namespace) {
                Some(query) => Some(self.ask(query).await),
                None => None,
            };
            let live = match result.as_deref() {
                Some(Ok(object)) => Some(object),
                Some(Err(error)) if error.code != 404 => {
                    report.not_checked(format!(
                        "{} {}: {}",
                        reference.kind(),
                        reference.name,
                        error.message
                    ));
                    continue;
                }
                _ => None,
            };
            let scope = if reference.is_namespaced() { namespace } else { "" };
            let coming =
                self.in_input(reference.kind(), scope, &reference.name).map(Document::to_json);
            let finding = reference.check(&manifest.draft, coming.as_ref().or(live));
            findings.extend(
                finding.filter(|new| findings.iter().all(|known| known.summary != new.summary)),
            );
            absent.extend(live.is_none().then_some(reference));
        }
        (findings, absent)
    }

    async fn try_all(
        &self,
        children: &[Planned],
        absent: &[Reference],
        report: &mut Report,
    ) -> DryRuns {
        let mut dry_runs = DryRuns::default();
        for planned in children {
            for (kind, mut manifest) in dry_run::manifests(planned) {
                if kind == Kind::POD {
                    absent.iter().for_each(|reference| reference.remove_from(&mut manifest));
                    dry_run::without_future_account(&mut manifest, children);
                }
                match dry_run::attempt(self.api, planned, kind, &manifest, None).await {
                    Outcome::Accepted(stored) => manifest = stored,
                    Outcome::Refused(refusal) => dry_runs.refusals.push(refusal),
                    Outcome::Untried(why) => {
                        report.not_checked(format!("whether a {kind} is accepted: {why}"))
                    }
                }
                let label = planned
                    .group()
                    .map_or(planned.child.name.clone(), |group| format!("group {group}"));
                dry_runs.demands.push(Demand {
                    kind,
                    manifest,
                    count: planned.count() as i64,
                    label,
                });
            }
        }
        dry_runs
    }

    /// `namespace` is empty for a cluster-scoped kind.
    fn in_input(&self, kind: &str, namespace: &str, name: &str) -> Option<&'a Document> {
        self.documents.iter().find(|document| {
            let own = Some(document.namespace())
                .filter(|own| !own.is_empty())
                .unwrap_or(self.default_namespace);
            document.kind == kind
                && document.name() == name
                && (namespace.is_empty() || own == namespace)
        })
    }

    async fn ask(&mut self, query: Query) -> Arc<QueryResult> {
        let ray = client::RayClient::via_api_proxy(self.api.clone());
        let result = match self.query_results.get(&query) {
            Some(known) => known.clone(),
            None => Arc::new(self.api.run_query(&ray, &query).await),
        };
        self.query_results.insert(query, result.clone());
        result
    }
}
