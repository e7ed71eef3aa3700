//! From a bundle to findings. No I/O: a saved bundle and a fresh one take the same path.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use workloads::{Situation, Snapshot};
use diagnose::installation::{self, Coverage, Installation};
use diagnose::{QueryResults, Finding, Subject};
use diagnose::query::Query;
use model::diagnosis::{Diagnosis, Severity};
use model::kind::{Key, Kind};
use model::object::Object;
use text::some_of;
use serde::Deserialize;
use serde_json::json;

use super::bundle::{Bundle, Trial};
use crate::installed::OperatorSettings;
use crate::report::{Report, counted};
use crate::survey::Summary;

/// How long an operator may take to create a workload's first children.
const PATIENCE_SECONDS: i64 = 30;

#[derive(Default)]
pub struct Examination {
    findings: Vec<Finding>,
    /// About workloads, and about the installation.
    queries: BTreeSet<Query>,
    installation_queries: BTreeSet<Query>,
    coverage: Coverage,
    unchecked: Vec<String>,
    workloads: usize,
}

/// Whether a finding may come out differently once secrets and managed fields are removed from its workload.
pub fn needs_secrets(finding: &Finding) -> bool {
    matches!(&*finding.code, "invalid-spec" | "pods-outdated" | "competing-writers" | "edit-not-applied")
}

pub fn snapshot(bundle: &Bundle) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for (&kind, objects) in &bundle.objects {
        for object in objects.iter().filter_map(|json| Object::decode(kind, json.to_string().as_bytes()).ok()) {
            snapshot.insert(object.meta().key(kind), object);
        }
    }
    snapshot
}

/// The workloads in question, each after those whose diagnosis it builds on.
pub fn patients(bundle: &Bundle, world: &Snapshot) -> Vec<Key> {
    let mut keys: Vec<Key> = match bundle.workload.as_ref().zip(bundle.namespace.as_ref()) {
        Some((named, namespace)) => {
            let family = world.family(&Key::new(named.kind, namespace, &named.name));
            let selected = family.workloads().filter_map(|key| cluster_of(world, key));
            family.workloads().cloned().chain(selected.filter(|key| world.workload(key).is_some())).collect()
        }
        None => world.workloads().cloned().collect(),
    };
    keys.sort();
    keys.dedup();
    keys
}

fn cluster_of(world: &Snapshot, job: &Key) -> Option<Key> {
    let status = world.workload(job)?.status_json();
    Some(Key::new(Kind::RAY_CLUSTER, &job.namespace, status.get("rayClusterName")?.as_str()?))
}

pub fn report(bundle: &Bundle) -> Report {
    let mut query_results = QueryResults::new();
    let examination = loop {
        let examination = all(bundle, &query_results);
        let known = query_results.len();
        let answer =
            |query: &Query| Some((query.clone(), Arc::new(bundle.answers.get(&query.subject())?.clone())));
        query_results.extend(examination.queries().iter().filter_map(answer));
        if query_results.len() == known {
            break examination;
        }
    };
    let mut report = Report::default();
    examination.findings.into_iter().for_each(|finding| report.add(finding, None));
    bundle.gaps.iter().chain(&examination.unchecked).for_each(|gap| report.not_checked(gap));
    report.note_unanswered(&examination.queries, &query_results);
    report.merge_forbidden();
    examination.coverage.gaps().iter().for_each(|gap| report.not_checked(gap));
    let place = bundle.namespace.as_ref().map_or("all namespaces".to_owned(), |name| format!("namespace {name}"));
    let is_unseen = |kind: &Kind| bundle.unlisted.contains(kind);
    match &bundle.workload {
        Some(named) if is_unseen(&named.kind) => report.has_failed = true,
        Some(named) if examination.workloads == 0 => {
            report.fail(format!("{place} has no {} {}", named.kind, named.name))
        }
        _ => {
            report.has_failed = !bundle.objects.keys().any(|kind| kind.is_workload())
                && bundle.unlisted.iter().any(|kind| kind.is_workload())
        }
    }
    let installation = if examination.coverage.is_complete() { "the installation and " } else { "" };
    let scope = format!("checked {installation}{} in {place}", counted(examination.workloads, "workload"));
    report.scope = text::line(&scope, 200);
    report
}

pub fn all(bundle: &Bundle, query_results: &QueryResults) -> Examination {
    let mut world = snapshot(bundle);
    let patients = patients(bundle, &world);
    let in_use: Vec<_> = patients.iter().map(|key| (key.kind, &*key.namespace)).collect();
    let installation = Installation {
        now: bundle.taken_at,
        query_results,
        namespace: bundle.namespace.as_deref(),
        unserved: &bundle.unserved,
        in_use: &in_use,
        operators: &bundle.operators,
        saw_all_operators: bundle.saw_all_operators,
    };
    let installed = installation::diagnose(&installation);
    let is_operator_well =
        !installed.findings.iter().any(|it| it.severity == Severity::Error && it.code.starts_with("operator-"));
    let mut examination = Examination {
        findings: installed.findings,
        installation_queries: installed.queries,
        coverage: installation::coverage(&installation),
        ..Examination::default()
    };

    let settings = bundle.settings();
    let mut by_workload: BTreeMap<&Key, Vec<Finding>> = BTreeMap::new();
    for key in &patients {
        let Some(Examined { mut findings, is_partial, is_starting }) =
            examination.of_workload(key, &world, bundle, &settings, query_results)
        else {
            continue;
        };
        if let Some(operators) = standing(key, &world).filter(|_| is_operator_well) {
            add_operators_finding(&mut findings, operators, is_partial);
        }
        if !findings.iter().any(|finding| finding.severity == Severity::Error) {
            findings.splice(..0, failure(key, &world));
        }
        if findings.is_empty() && is_starting {
            examination.unchecked.push(format!("how {key} runs: it is still starting"));
        }
        record(key, findings.first(), bundle, &mut world);
        // A cause that has climbed is told once, of the object that the user created.
        for (child, _) in world.children_of(key) {
            let Some(below) = by_workload.get_mut(child).filter(|below| !below.is_empty()) else { continue };
            if let Some(echo) =
                findings.iter_mut().find(|it| it.code == below[0].code && it.summary.ends_with(&below[0].summary))
            {
                *echo = echo.clone().with_evidence(below.remove(0).evidence);
            }
            below.retain(|it| !findings.iter().any(|own| (&own.code, &own.summary) == (&it.code, &it.summary)));
        }
        by_workload.insert(key, findings);
    }
    examination.workloads = patients.len();
    examination.findings.extend(by_workload.into_values().rev().flatten());
    examination
}

/// The operator has seen what this user may not, so where the two differ on a partial view, its finding counts.
fn add_operators_finding(findings: &mut Vec<Finding>, operators: Finding, is_partial: bool) {
    let has_error = findings.iter().any(|it| it.severity == Severity::Error && it.code != "job-failed");
    match findings.iter_mut().find(|own| own.code == operators.code) {
        Some(own) if is_partial && own.severity != operators.severity => *own = operators.with_evidence(&own.evidence),
        None if !has_error => {
            // A cause says more than that the job failed.
            findings.retain(|own| own.code != "job-failed" || operators.severity != Severity::Error);
            findings.push(operators);
        }
        _ => {}
    }
    findings.sort_by_key(|finding| finding.severity);
}

struct Examined {
    findings: Vec<Finding>,
    /// Whether some of the evidence could not be read.
    is_partial: bool,
    is_starting: bool,
}

impl Examination {
    pub fn queries(&self) -> BTreeSet<Query> {
        &self.queries | &self.installation_queries
    }

    fn of_workload(
        &mut self,
        key: &Key,
        world: &Snapshot,
        bundle: &Bundle,
        settings: &OperatorSettings,
        query_results: &QueryResults,
    ) -> Option<Examined> {
        let partial = |findings| Some(Examined { findings, is_partial: true, is_starting: false });
        let subject = Subject::from(key);
        let mut findings: Vec<_> =
            bundle.recorded.iter().filter(|it| it.object == subject).map(|it| it.about(&subject)).collect();
        if findings.iter().any(|finding| finding.severity == Severity::Error) {
            return partial(findings);
        }
        if bundle.unlisted.contains(&Kind::POD) {
            self.unchecked.push(format!("the pods of {key}"));
            return partial(findings);
        }
        if key.kind == Kind::RAY_JOB && bundle.unlisted.contains(&Kind::RAY_CLUSTER) {
            self.unchecked.push(format!("the cluster of {key}"));
            return partial(findings);
        }
        let trial = bundle.trials.iter().find(|trial| trial.workload == *key);
        let fresh = Situation::fresh(bundle.taken_at, settings.of(key), query_results);
        let refusals = trial.map_or(&[][..], |trial| &trial.refusals);
        let Some(verdict) =
            world.decide(key, Situation { refusals, may_probe: bundle.probed, is_for_user: true, ..fresh })
        else {
            self.unchecked.push(format!("{key}, which its managedBy gives to another controller"));
            return None;
        };
        let is_unread = |query| query_results.get(query).is_none_or(|result| result.is_err());
        let is_partial = settings.are_assumed_for(key) || verdict.report.queries.iter().any(is_unread);
        self.queries.extend(verdict.report.queries);
        let found = verdict.report.findings.into_iter().filter(|finding| !needs_secrets(finding));
        findings.extend(found.map(|finding| with_identity(finding, trial)));
        findings.extend(rejected(key, world));
        findings.sort_by_key(|finding| finding.severity);

        if findings.iter().all(|finding| finding.severity == Severity::Note) {
            let is_queued = findings.iter().any(|finding| finding.code == "queued");
            findings.splice(..0, trial.filter(|_| !is_queued).and_then(|trial| neglected(trial, world, bundle)));
        }
        let is_starting =
            |(_, child): (_, &Object)| matches!(child, Object::Pod(pod) if !pod.is_ready() && !pod.is_dead());
        let has_ended = world.workload(key).is_some_and(|stored| Summary::of(key.kind, &stored).has_ended);
        let is_starting = !has_ended && (trial.is_some() || world.children_of(key).any(is_starting));
        Some(Examined { findings, is_partial, is_starting })
    }
}

/// For a job that has failed, and whose pods or cluster this user may not see.
fn failure(key: &Key, world: &Snapshot) -> Option<Finding> {
    let standing = Some(Summary::of(key.kind, &*world.workload(key)?)).filter(|it| it.state == "Failed")?;
    let (summary, fix) =
        (format!("the job failed: {}", standing.message), "Correct the cause, delete the job, and apply it again.");
    Some(Finding::new("job-failed", Severity::Error, Subject::from(key), summary, fix))
}

/// KubeRay rejects some specs that Heliostat accepts, such as long names.
fn rejected(key: &Key, world: &Snapshot) -> Option<Finding> {
    let status = json!(world.workload(key)?.status_json());
    let summary = format!("its operator has rejected it: {}", status["message"].as_str().unwrap_or_default());
    let fix = "Correct what is quoted, then delete the job and create it anew.";
    (status["jobDeploymentStatus"] == "ValidationFailed")
        .then(|| Finding::new("invalid-spec", Severity::Error, Subject::from(key), summary, fix))
}

fn with_identity(finding: Finding, trial: Option<&Trial>) -> Finding {
    let is_quoted = |message: &str| {
        let message = text::line(message, usize::MAX);
        finding
            .evidence
            .iter()
            .any(|line| line.ends_with(&message[message.floor_char_boundary(message.len().saturating_sub(80))..]))
    };
    let source = trial.filter(|trial| trial.refusals.iter().any(|refusal| is_quoted(&refusal.message)));
    finding.with_evidence(source.map(|trial| format!("found by a server-side dry run, as {}", trial.identity)))
}

/// A workload that has had no child for some time, though nothing is in their way.
fn neglected(trial: &Trial, world: &Snapshot, bundle: &Bundle) -> Option<Finding> {
    let created = world.workload(&trial.workload)?.meta.creation_timestamp;
    let is_childless = world.children_of(&trial.workload).next().is_none();
    if trial.accepted.is_empty() || !is_childless || bundle.taken_at < created.plus_seconds(PATIENCE_SECONDS) {
        return None;
    }
    let summary =
        format!("nothing has created its children, and the API server would accept them: {}", some_of(&trial.accepted));
    let fix = "See that an operator runs and watches this namespace, and read its log.";
    let finding = Finding::new("no-progress", Severity::Warning, Subject::from(&trial.workload), summary, fix);
    Some(finding.with_evidence([format!("server-side dry runs passed, as {}", trial.identity)]))
}

/// A running operator sees some things that `doctor` cannot, such as its own calls failing.
fn standing(key: &Key, world: &Snapshot) -> Option<Finding> {
    let Diagnosis { code, severity, summary, fix, since } =
        Diagnosis::deserialize(world.workload(key)?.status_json().get("diagnosis")?).ok()?;
    let finding = Finding::new(&code, severity, Subject::from(key), summary, fix);
    Some(finding.with_evidence([format!("the operator has said so in status.diagnosis since {since}")]))
}

/// Stores a root cause as Heliostat's operator would have, for the workload's parent to find.
fn record(key: &Key, root_cause: Option<&Finding>, bundle: &Bundle, world: &mut Snapshot) {
    let Some(mut status) = world.workload(key).map(|stored| stored.status_json()) else { return };
    status.remove("reason");
    status.insert(
        "diagnosis".to_owned(),
        json!(root_cause.map(|it| it.clone().into_diagnosis(None, bundle.taken_at.into()))),
    );
    world.set_status(key, &status.into());
}
