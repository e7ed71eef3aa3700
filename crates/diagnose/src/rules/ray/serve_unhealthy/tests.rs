use model::kind::Kind;
use model::meta::Meta;
use model::ray::cluster_status::condition::HEAD_POD_READY;
use model::ray::service::RayServiceSpec;
use model::ray::service::status::condition::READY;
use serde_json::Value;

use super::*;
use crate::tests::at;
use crate::{Evidence, QueryResults, RayEvidence, diagnose};

const SECRET: &str = "jane@example.com";

fn spec() -> Value {
    let head = json!({
        "rayStartParams": {"num-cpus": "2"},
        "template": {"spec": {"containers": [{"name": "ray"}]}},
    });
    json!({"serveConfigV2": "applications: [{}]", "rayClusterConfig": {"headGroupSpec": head}})
}

fn conditions(r#type: &str, status: &str, reason: &str) -> Value {
    json!([{
        "type": r#type,
        "status": status,
        "reason": reason,
        "message": "",
        "lastTransitionTime": at(0),
    }])
}

fn root_cause(
    spec: &Value,
    status: &Value,
    rejection: Option<&str>,
    seconds: i64,
) -> Option<Finding> {
    let spec: RayServiceSpec = serde_json::from_value(spec.clone()).unwrap();
    let (status, meta, query_results) =
        (serde_json::from_value(status.clone()).unwrap(), Meta::default(), QueryResults::new());
    let evidence = Evidence {
        ray: RayEvidence {
            service: Some(ServiceEvidence { rejection, ..ServiceEvidence::of(&spec, &status) }),
            ..RayEvidence::of_cluster(CLUSTER_PATH, Some(&spec.ray_cluster_config))
        },
        ..Evidence::about(Kind::RAY_SERVICE, &meta, at(seconds), &query_results)
    };
    diagnose(&evidence).findings.into_iter().next()
}

/// The root cause of a service whose pending cluster has one deployment in this state.
fn finding(status: &str, message: &str) -> Option<Finding> {
    finding_after(0, status, message)
}

fn finding_after(seconds: i64, status: &str, message: &str) -> Option<Finding> {
    let application = json!({
        "status": status,
        "serveDeploymentStatuses": {"D": {"status": status, "message": message}},
    });
    let status = json!({
        "activeServiceStatus": {"rayClusterName": "old"},
        "pendingServiceStatus": {
            "rayClusterName": "new",
            "rayClusterStatus": {"conditions": conditions(HEAD_POD_READY, "True", "")},
            "applicationStatuses": {"app": application},
        },
    });
    root_cause(&spec(), &status, None, seconds)
}

#[track_caller]
fn assert_only_quoted_as_evidence(found: &Finding) {
    assert!(!found.summary.contains(SECRET) && !found.fix.contains(SECRET), "{found:?}");
    assert!(found.evidence.iter().any(|line| line.contains(SECRET)), "{found:?}");
}

#[test]
fn a_failure_is_summarized_by_its_exception_type() {
    let found = finding(
        "DEPLOY_FAILED",
        &format!("Error:\nTraceback\n  File x\nValueError: no {SECRET}\n"),
    )
    .unwrap();
    assert_eq!(found.summary, "application app on RayCluster new is DEPLOY_FAILED: ValueError");
    assert!(found.fix.contains("RayCluster old goes on serving"), "{}", found.fix);
    assert_only_quoted_as_evidence(&found);
    assert_only_quoted_as_evidence(&finding("UNHEALTHY", SECRET).unwrap());
    assert_only_quoted_as_evidence(
        &finding("DEPLOYING", &format!("taken more than 30s: {SECRET}")).unwrap(),
    );
}

#[test]
fn a_rejected_config_is_summarized_by_its_field_or_exception() {
    let refusals = [
        (
            format!(
                "1 validation error for ServeDeploySchema\n\
                 applications.0.name\n  Bad [input_value='{SECRET}']"
            ),
            " at applications.0.name",
        ),
        (
            format!(
                "ValidationError(errors=[{{'loc': ('applications', 0, 'name'), 'msg': \
                 '{SECRET}'}}])"
            ),
            " at applications.0.name",
        ),
        (
            format!("ray::ServeController.apply_config()\n  File x\nKeyError: {SECRET}"),
            ": KeyError",
        ),
    ];
    for (words, cause) in refusals {
        let found = root_cause(&spec(), &json!({}), Some(&words), 0).unwrap();
        assert_eq!(found.summary, format!("Ray refused serveConfigV2{cause}"));
        assert_only_quoted_as_evidence(&found);
    }
}

#[test]
fn an_unexplained_wait_is_overdue_after_five_minutes() {
    assert!(finding_after(299, "DEPLOYING", "").is_none());
    assert!(
        finding_after(300, "DEPLOYING", "")
            .unwrap()
            .summary
            .ends_with("application app is DEPLOYING")
    );
    assert!(
        finding_after(300, "RUNNING", "")
            .unwrap()
            .summary
            .ends_with("no pod is ready for requests")
    );
}

#[test]
fn a_slow_start_is_infeasible_only_if_no_pod_is_large_enough() {
    let verdict = |demand: &str| {
        let message = format!(
            "1 replicas that have taken more than 30s to be scheduled. Resources required for each \
             replica: {demand}, total resources available: {{}}."
        );
        finding("DEPLOYING", &message).map(|found| (found.code, found.severity))
    };
    assert_eq!(verdict(r#"{"CPU": 3}"#), Some((Code::new("demand-infeasible"), Severity::Error)));
    assert_eq!(
        verdict(r#"[{"CPU": 1}, {"GPU": 1}]"#),
        Some((Code::new("demand-infeasible"), Severity::Error))
    );
    assert_eq!(verdict(r#"{"CPU": 2}"#), Some((Code::new("serve-unhealthy"), Severity::Warning)));
    assert!(finding("DEPLOYING", "").is_none());
}

#[test]
fn a_service_that_gave_up_says_so_and_keeps_its_last_cause() {
    let mut status = json!({"conditions": conditions(READY, "False", reason::TIMED_OUT)});
    let unexplained = root_cause(&spec(), &status, None, 0).unwrap();
    assert_eq!(
        (unexplained.code.as_str(), unexplained.severity),
        ("serve-unhealthy", Severity::Error)
    );

    status["diagnosis"] = json!({
        "code": "queued",
        "severity": "warning",
        "summary": "it waits",
        "fix": "",
        "since": at(0),
    });
    let found = root_cause(&spec(), &status, None, 0).unwrap();
    assert_eq!((found.code.as_str(), found.severity), ("queued", Severity::Error));
    assert!(found.summary.ends_with("and gave up: it waits"), "{}", found.summary);
    status["diagnosis"] = json!(found.clone().into_diagnosis(None, at(0).into()));
    assert_eq!(root_cause(&spec(), &status, None, 9), Some(found));
}

#[test]
fn a_service_that_lost_its_last_proxy_says_so_after_a_minute() {
    let cluster = json!({"conditions": conditions(HEAD_POD_READY, "True", "")});
    let status = json!({
        "conditions": conditions(READY, "False", "ZeroServeEndpoints"),
        "activeServiceStatus": {"rayClusterName": "a", "rayClusterStatus": cluster},
    });
    assert_eq!(root_cause(&spec(), &status, None, 59), None);
    assert!(
        root_cause(&spec(), &status, None, 60)
            .unwrap()
            .summary
            .starts_with("requests have no pod to go to")
    );
}

#[test]
fn a_port_mismatch_names_both_ports() {
    let container =
        |name, port| json!({"name": name, "ports": [{"name": name, "containerPort": port}]});
    let summary = |options: &str, head: Value, worker: Value, service_port: Value| {
        let group = |containers| {
            json!({
                "groupName": "gpu",
                "template": {"spec": {"containers": containers}},
            })
        };
        let spec = json!({
            "serveConfigV2": format!("http_options: {{{options}}}"),
            "serveService": {"spec": {"ports": service_port}},
            "rayClusterConfig": {"headGroupSpec": group(head), "workerGroupSpecs": [group(worker)]},
        });
        root_cause(&spec, &json!({}), None, 0).map(|found| found.summary).unwrap_or_default()
    };
    let (plain, moved) = (|| json!([{"name": "ray"}]), || json!([container("serve", 9000)]));
    let fronted = || json!([container("serve", 9000), container("front", 9000)]);
    let none = || json!([]);
    let cases = [
        (summary("", moved(), plain(), none()), ""),
        (summary("port: 9000", moved(), moved(), none()), ""),
        (summary("host: localhost, port: 7000", fronted(), fronted(), none()), ""),
        (
            summary(
                "",
                moved(),
                plain(),
                json!([{"name": "serve", "port": 80, "targetPort": "serve"}]),
            ),
            "",
        ),
        (
            summary("port: 7000", plain(), plain(), none()),
            "on port 7000, but group headgroup is expected to serve on 8000",
        ),
        (
            summary("", plain(), moved(), none()),
            "on port 8000, but group gpu is expected to serve on 9000",
        ),
        (
            summary("host: localhost", plain(), plain(), none()),
            "on localhost, which no Service can reach",
        ),
        (
            summary("", moved(), plain(), json!([{"name": "serve", "port": 80}])),
            "on port 9000, but serveService sends requests to port 80",
        ),
    ];
    for (summary, expected) in cases {
        assert_eq!(summary.trim_start_matches("Serve listens "), expected);
    }
}
