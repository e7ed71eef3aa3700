//! Failures that a one-node cluster cannot produce reliably. The tests in the repository's `tests/`
//! cause the others for real.

mod pods;
mod ranks;
mod upstream;

use std::sync::{Arc, LazyLock};

use jiff::Timestamp;
use model::kind::Kind;
use model::nodes::Nodes;
use model::ray::cluster::RayClusterSpec;
use model::ray::cron_job::RayCronJobSpec;
use model::ray::job::RayJobSpec;
use model::ray::service::RayServiceSpec;
use model::training::TrainingSpec;
use model::training::frameworks::{Mpi, PyTorch};
use model::view::{Node, Pod};
use model::workload::{Spec, Stored};
use serde_json::{Value, json};

use crate::query::{Query, QueryError};
use crate::{Catalog, Evidence, QueryResults, Ranks, Report, diagnose};

/// A few kinds of each family. The real catalog is in a crate that depends on this one.
pub fn catalog() -> &'static Catalog {
    fn of<S: Spec>() -> (Kind, Value) {
        (S::KIND, S::crd())
    }
    static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
        let ray = [
            of::<RayClusterSpec>(),
            of::<RayJobSpec>(),
            of::<RayServiceSpec>(),
            of::<RayCronJobSpec>(),
        ];
        let training = [of::<TrainingSpec<PyTorch>>(), of::<TrainingSpec<Mpi>>()];
        Catalog::new(ray.into_iter().chain(training), vec![Kind::POD, Kind::SERVICE, Kind::SECRET])
    });
    &CATALOG
}

/// Seconds after the pods were created.
pub fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// Runs the rules until they request no new query. A query gets the first answer whose key is part
/// of its subject, or else a 404.
pub fn run_queries(answers: &[(&str, Value)], rules: impl Fn(&QueryResults) -> Report) -> Report {
    let mut query_results = QueryResults::new();
    loop {
        let (report, known) = (rules(&query_results), query_results.len());
        let answer = |query: &Query| {
            let found = answers.iter().find(|(part, _)| query.subject().contains(part));
            let result = found
                .map(|(_, answer)| answer.clone())
                .ok_or(QueryError { code: 404, message: String::new() });
            (query.clone(), Arc::new(result))
        };
        query_results.extend(report.queries.iter().map(answer));
        if query_results.len() == known {
            return report;
        }
    }
}

/// Each finding as a line of `SEVERITY CODE: SUMMARY`.
pub fn summaries(report: &Report) -> String {
    report
        .findings
        .iter()
        .map(|it| format!("{:?} {}: {}", it.severity, it.code, it.summary))
        .collect::<Vec<_>>()
        .join("\n")
}

#[track_caller]
pub fn assert_finding(report: &Report, start: &str, part: &str) {
    let summaries = summaries(report);
    assert!(
        report.findings.len() == 1 && summaries.starts_with(start) && summaries.contains(part),
        "{summaries}"
    );
}

/// A workload called `job`, a minute old. The first pod of a training job is its master.
struct Fixture {
    kind: Kind,
    object: Value,
    pods: Vec<Value>,
    second: i64,
}

impl Fixture {
    fn of(kind: Kind, pods: impl Into<Vec<Value>>) -> Fixture {
        let object = json!({"metadata": {"name": "job", "namespace": "team", "uid": "1"}});
        Fixture { kind, object, pods: pods.into(), second: 60 }
    }

    fn report(&self, answers: &[(&str, Value)]) -> Report {
        let stored: Stored = serde_json::from_str(&self.object.to_string()).unwrap();
        let pods: Vec<Arc<Pod>> = self
            .pods
            .iter()
            .map(|pod| serde_json::from_value(pod.clone()).map(Arc::new).unwrap())
            .collect();
        let listed = answers.iter().find(|(key, _)| *key == "/nodes").map(|(_, list)| list);
        let nodes = listed.map_or_else(Nodes::default, |list| {
            let node = |(index, json): (usize, &Value)| Node {
                name: format!("node{index}"),
                ..serde_json::from_value(json.clone()).unwrap()
            };
            list["items"].as_array().unwrap().iter().enumerate().map(node).collect()
        });
        let ranks = Ranks {
            peer: pods.first().map(Arc::as_ref),
            wait_container: "init-pytorch",
            port: 23456,
            is_collective: true,
            ..Ranks::default()
        };
        let ranks = (self.kind == Kind::PYTORCH_JOB).then_some(ranks);
        run_queries(answers, |query_results| {
            let evidence = Evidence::about(self.kind, &stored.meta, at(self.second), query_results);
            diagnose(&Evidence {
                stored: Some(&stored),
                pods: &pods,
                nodes: &nodes,
                ranks,
                ..evidence
            })
        })
    }
}

/// A scheduled pod, which is ready if `state` is running.
fn pod(name: &str, state: Value) -> Value {
    let is_ready = state.get("running").is_some();
    let ready = json!({
        "type": "Ready",
        "status": if is_ready { "True" } else { "False" },
        "lastTransitionTime": at(1),
    });
    json!({
        "metadata": {"name": name, "namespace": "team", "uid": name, "creationTimestamp": at(0)},
        "spec": {"nodeName": "a", "containers": [{"name": "main"}]},
        "status": {
            "phase": "Running",
            "conditions": [ready],
            "containerStatuses": [
                {"name": "main", "image": "a", "ready": is_ready, "state": state},
            ],
        },
    })
}

fn running() -> Value {
    json!({"running": {"startedAt": at(1)}})
}

fn ended(code: i32, second: i64) -> Value {
    json!({"terminated": {"exitCode": code, "reason": "Error", "finishedAt": at(second)}})
}

fn in_init_container(name: &str, container: &str) -> Value {
    let mut pod = pod(name, json!({"waiting": {"reason": "PodInitializing"}}));
    pod["status"]["initContainerStatuses"] = json!([{"name": container, "state": running()}]);
    pod
}

fn ray_node(node_type: &str, mut pod: Value) -> Value {
    pod["metadata"]["labels"] = json!({"ray.io/node-type": node_type});
    pod
}
