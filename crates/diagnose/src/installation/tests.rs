//! Cases that the test cluster cannot produce: other server versions, and operators' logs.

use model::training::Framework;
use model::training::frameworks::PyTorch;
use serde_json::{Value, json};

use super::*;
use crate::query::QueryError;
use crate::tests::{assert_finding, at, catalog, run_queries, summaries};

fn operator(image: &str, namespace: &str, arguments: &[&str]) -> Operator {
    let pod = json!({"containers": [{"name": "manager", "image": image, "args": arguments}]});
    let template = json!({
        "metadata": {"labels": {"app.kubernetes.io/component": "kuberay-operator"}},
        "spec": pod,
    });
    let spec = json!({"selector": {"matchLabels": {"app": "a"}}, "template": template});
    let deployment = json!({
        "metadata": {"name": "a", "namespace": namespace},
        "spec": spec,
        "status": {"availableReplicas": 1},
    });
    Operator::of(&serde_json::from_value(deployment).unwrap()).unwrap()
}

fn kuberay(namespace: &str, arguments: &[&str]) -> Operator {
    operator("quay.io/kuberay/operator:v1.7.0", namespace, arguments)
}

/// The report for namespace `team`, which has a RayJob.
fn report(operators: &[Operator], answers: &[(&str, Value)]) -> Report {
    report_without(&[], operators, answers)
}

fn report_without(unserved: &[Kind], operators: &[Operator], answers: &[(&str, Value)]) -> Report {
    run_queries(answers, |query_results| {
        diagnose(&Installation { unserved, ..installation(operators, query_results) })
    })
}

fn installation<'a>(
    operators: &'a [Operator],
    query_results: &'a QueryResults,
) -> Installation<'a> {
    let in_use = &[(Kind::RAY_JOB, "team")];
    Installation {
        catalog: catalog(),
        now: at(1000),
        query_results,
        namespace: Some("team"),
        unserved: &[],
        in_use,
        operators,
        saw_all_operators: true,
    }
}

/// The report for a Heliostat pod with this container status and log. A mesh proxy is the pod's
/// first container.
fn report_on_pod(mut container: Value, log: &str) -> Report {
    container["name"] = json!("manager");
    let proxy = json!({"name": "a-proxy", "ready": true, "state": {"running": {}}});
    let spec = json!({"containers": [{"name": "a-proxy"}, {"name": "manager"}]});
    let pod = json!({
        "metadata": {"name": "p"},
        "spec": spec,
        "status": {"containerStatuses": [proxy, container]},
    });
    let answers = [("/pods?", json!({"items": [pod]})), ("/manager", json!(log))];
    report(&[operator("example.com/heliostat:1", "ours", &[])], &answers)
}

#[test]
fn a_refused_flag_is_quoted_and_not_the_usage_after_it() {
    let refusal = "error: invalid value 'job' for '--default-restart-scope <SCOPE>': \"job\" is \
                   neither Pod nor Job";
    let crashed =
        json!({"ready": false, "restartCount": 3, "lastState": {"terminated": {"exitCode": 2}}});
    let report =
        report_on_pod(crashed, &format!("{refusal}\n\nFor more information, try '--help'.\n"));
    assert_finding(&report, "Error operator-failing", "it refuses one of its settings");
    assert_eq!(report.findings[0].evidence[1], format!("log: {refusal}"));
}

#[test]
fn the_previous_log_is_offered_only_once_there_is_one() {
    let fix = |field: &str| {
        report_on_pod(json!({field: {"terminated": {"exitCode": 1}}}), "").findings.remove(0).fix
    };
    assert!(fix("state").ends_with("logs p -c manager"));
    assert!(fix("lastState").ends_with("logs p -c manager --previous"));
}

#[test]
fn failing_watches_are_an_error_while_the_pod_is_not_ready() {
    let log = format!(
        r#"{{"message":"{WATCHES_FAILING}pods, rayjobs.ray.io; retrying","error":"etcd is away"}}"#
    );
    let when_ready =
        |is_ready| report_on_pod(json!({"ready": is_ready, "state": {"running": {}}}), &log);
    assert_finding(
        &when_ready(false),
        "Error operator-failing",
        "cannot watch rayjobs.ray.io, pods",
    );
    assert_eq!(summaries(&when_ready(true)), "");
}

#[test]
fn what_could_not_be_read_takes_one_line_and_gives_no_finding() {
    let refused_with = |code, saw_all_operators| {
        let mut query_results = QueryResults::new();
        for query in diagnose(&installation(&[], &QueryResults::new())).queries {
            let error = QueryError { code, message: "no".to_owned() };
            let result = if query.subject() == "/version" { Ok(json!({})) } else { Err(error) };
            query_results.insert(query, result.into());
        }
        let installation = Installation { saw_all_operators, ..installation(&[], &query_results) };
        let coverage = coverage(&installation);
        assert_eq!(coverage.is_complete(), coverage.gaps().is_empty());
        (coverage.gaps().join("|"), summaries(&diagnose(&installation)))
    };
    let hidden = "the CRDs, the operator and admission webhooks, which you may not read".to_owned();
    assert_eq!(refused_with(403, false), (hidden.clone(), String::new()));
    assert_eq!(refused_with(403, true), (hidden, String::new()));
    assert_eq!(refused_with(404, false).0, "the operator, which you may not read");
    assert_eq!(refused_with(500, true).0, "the CRDs: no|the operator: no|admission webhooks: no");
    assert_eq!(refused_with(404, true).0, "");
}

#[test]
fn a_server_before_1_29_is_unsupported() {
    let on =
        |version| report(&[kuberay("ray", &[])], &[("/version", json!({"gitVersion": version}))]);
    assert_finding(&on("v1.28.15-eks-2d5f260"), "Error kubernetes-unsupported", "v1.28.15");
    assert_eq!(summaries(&on("v1.29.0-gke.1")), "");
}

#[test]
fn an_operator_that_looks_well_between_crashes_is_found_by_its_log() {
    let restarted_at = |second| {
        let end = json!({"terminated": {"exitCode": 1, "finishedAt": at(second)}});
        let container =
            json!({"name": "manager", "ready": true, "restartCount": 155, "lastState": end});
        let pod = json!({
            "spec": {"containers": [{"name": "manager"}]},
            "status": {"containerStatuses": [container]},
        });
        let log = concat!(
            r#"{"msg":"if kind is a CRD, it should be installed","#,
            r#""error":"no matches for kind \"RayJob\" in version \"ray.io/v1\""}"#
        );
        report(
            &[kuberay("ray", &[])],
            &[("/pods?", json!({"items": [pod]})), ("previous log", json!(log))],
        )
    };
    assert_finding(
        &restarted_at(950),
        "Error operator-failing",
        "the CRD of RayJob is not installed",
    );
    assert_eq!(summaries(&restarted_at(100)), "");
}

#[test]
fn a_grant_is_suggested_only_for_a_safe_permission_of_the_operators_account() {
    let fixes = |user: &str, resource: &str| {
        let container = json!({"name": "manager", "ready": true, "state": {"running": {}}});
        let pod = json!({
            "spec": {"containers": [{"name": "manager"}]},
            "status": {"containerStatuses": [container]},
        });
        let log = format!(
            "x is forbidden: User \"system:serviceaccount:{user}\" cannot list resource \
             \"{resource}\" in API group \"\""
        );
        let report = report(
            &[kuberay("ray", &[])],
            &[("/pods?", json!({"items": [pod]})), ("log of", json!(log))],
        );
        report.findings.iter().map(|finding| finding.fix.contains("\nkubectl")).collect::<Vec<_>>()
    };
    assert_eq!(fixes("ray:default", "endpoints"), [true]);
    assert_eq!(fixes("ray:default", "secrets"), [false]);
    assert_eq!(fixes("team:default", "endpoints"), [false; 0]);
}

#[test]
fn only_operators_that_watch_the_namespace_count() {
    let (ours, theirs) = (["--watch-namespace", "a,team"], ["-watch-namespace=other"]);
    assert_eq!(summaries(&report(&[kuberay("one", &ours), kuberay("two", &theirs)], &[])), "");
    assert_finding(
        &report(&[kuberay("one", &ours), kuberay("two", &[])], &[]),
        "Error operator-duplicated",
        "",
    );
    assert_finding(
        &report(&[kuberay("two", &theirs)], &[]),
        "Error operator-absent",
        "in namespace team",
    );
}

#[test]
fn a_crd_of_another_version_is_not_called_missing() {
    let ours = [operator("example.com/heliostat:1", "ours", &[])];
    let with = |kind: Kind, version| {
        report_without(
            &[kind],
            &ours,
            &[(kind.plural(), json!({"spec": {"versions": [{"name": version}]}}))],
        )
    };
    assert_eq!(with(Kind::MPI_JOB, "v2beta1").findings, []);
    assert_eq!(with(Kind::MPI_JOB_V2, "v1").findings, []);
    assert_finding(
        &with(Kind::RAY_JOB, "v1alpha1"),
        "Error crd-outdated",
        "has v1alpha1 and no v1",
    );
    assert_finding(
        &report_without(&[Kind::RAY_JOB], &ours, &[]),
        "Warning crd-missing",
        "the other kinds are served",
    );
}

#[test]
fn operators_may_share_a_namespace_if_they_share_no_kind() {
    let ours = |flag| operator("example.com/heliostat:1", "ours", &["--disable=MPIJob", flag]);
    assert_eq!(summaries(&report(&[ours("--disable=ray"), kuberay("ray", &[])], &[])), "");
    assert_finding(
        &report(&[ours("--disable=RayCronJob"), kuberay("ray", &[])], &[]),
        "Warning operator-duplicated",
        "",
    );
    assert_finding(
        &report(&[ours("--disable=rayjobs")], &[]),
        "Error operator-absent",
        "serves RayJob in",
    );
}

#[test]
fn a_local_process_shows_by_its_lease() {
    let renewed_at = |second| {
        let lease = json!({
            "metadata": {"namespace": "a"},
            "spec": {"holderIdentity": "laptop", "renewTime": at(second)},
        });
        report(&[], &[("heliostat-leader", json!({"items": [lease]}))])
    };
    assert_eq!(summaries(&renewed_at(995)), "");
    assert_finding(&renewed_at(900), "Error operator-absent", "");
}

#[test]
fn only_the_lease_of_an_operator_that_serves_the_kind_counts() {
    let is_absent = |lease_name: &str| {
        let lease = json!({
            "metadata": {"namespace": "a"},
            "spec": {"holderIdentity": "cloud", "renewTime": at(995)},
        });
        let report = run_queries(&[(lease_name, json!({"items": [lease]}))], |results| {
            let in_use = &[(PyTorch::FACTS.kind, "team")];
            diagnose(&Installation { in_use, ..installation(&[], results) })
        });
        summaries(&report).contains("operator-absent")
    };
    assert!(!is_absent("training-operator.kubeflow.org"));
    assert!(is_absent("ray-operator-leader"));
}

#[test]
fn two_operators_are_an_error_unless_ours_is_sure_to_wait() {
    let beside_kuberay = |flag| {
        report(&[operator("example.com/heliostat:1", "ours", &[flag]), kuberay("ray", &[])], &[])
    };
    assert_finding(
        &beside_kuberay("--ignore-upstream-operators=false"),
        "Warning operator-duplicated",
        "Heliostat waits",
    );
    assert_finding(&beside_kuberay("--ignore-upstream-operators"), "Error operator-duplicated", "");
    assert_finding(&beside_kuberay("--watch-namespace=team"), "Error operator-duplicated", "");
}

#[test]
fn a_kuberay_that_is_no_deployment_shows_by_its_lease() {
    let lease = json!({
        "metadata": {"namespace": "a"},
        "spec": {"holderIdentity": "cloud", "renewTime": at(995)},
    });
    let ours = [operator("example.com/heliostat:1", "ours", &[])];
    let report = report(&ours, &[("ray-operator-leader", json!({"items": [lease]}))]);
    assert_finding(&report, "Warning operator-duplicated", "KubeRay holds its Lease");
}

#[test]
fn an_upstream_webhook_without_a_backend_is_reported() {
    let with = |service: &str, port: u16, is_ready: bool| {
        let webhook = json!({
            "name": "vrayjob.kb.io",
            "clientConfig": {"service": {"namespace": "a", "name": service}},
        });
        let answers = [
            (
                "validatingwebhook",
                json!({"items": [{"metadata": {"name": "hooks"}, "webhooks": [webhook]}]}),
            ),
            ("/services/", json!({"spec": {"ports": [{"port": port}]}})),
            (
                "endpointslices",
                json!({"items": [{"endpoints": [{"conditions": {"ready": is_ready}}]}]}),
            ),
        ];
        report(&[kuberay("ray", &[])], &answers)
            .findings
            .iter()
            .map(|it| it.evidence.concat())
            .collect::<String>()
    };
    assert!(with("kuberay-webhook-service", 443, false).ends_with("has no ready pod"));
    assert!(with("kuberay-webhook-service", 8080, true).ends_with("has no port 443"));
    assert_eq!(with("kuberay-webhook-service", 443, true), "");
    assert_eq!(with("kueue-webhook-service", 443, false), "");
}
