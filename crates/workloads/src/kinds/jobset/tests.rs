use diagnose::QueryResults;
use jiff::Timestamp;
use plan::Settings;
use serde_json::{Value, json};

use super::*;
use crate::testing::snapshot;
use crate::{Situation, render};

fn job(name: &str, replicas: i32) -> Value {
    let pod = json!({"containers": [{"name": "main", "image": "i"}]});
    json!({"name": name, "replicas": replicas, "template": {"spec": {"completions": 2, "template": {"spec": pod}}}})
}

/// A JobSet with the replicated jobs `a` and `b`, and these further fields.
fn set(mut spec: Value) -> Value {
    if spec["replicatedJobs"].is_null() {
        spec["replicatedJobs"] = json!([job("a", 1), job("b", 2)]);
    }
    json!({"spec": spec})
}

fn rendered_jobs(spec: Value) -> Vec<Value> {
    let children =
        render::missing(snapshot([(Kind::JOB_SET, "s", "", set(spec))]), &Settings::default());
    children
        .into_iter()
        .filter(|it| it.child.kind == Kind::JOB)
        .map(|it| it.child.manifest)
        .collect()
}

#[test]
fn every_job_is_rendered_whatever_it_waits_for() {
    let mut later = job("b", 600);
    later["dependsOn"] = json!([{"name": "a", "status": "Complete"}]);
    assert_eq!(rendered_jobs(json!({"replicatedJobs": [job("a", 1), later]})).len(), 601);
    assert_eq!(rendered_jobs(json!({"successPolicy": {"operator": "Any"}})).len(), 3);
    assert_eq!(rendered_jobs(json!({"startupPolicy": {"startupPolicyOrder": "InOrder"}})).len(), 3);
}

/// The expected value is from `printf team/s-a-0 | sha1sum`.
#[test]
fn the_job_key_is_the_upstream_controllers() {
    let key = &rendered_jobs(json!({}))[0]["metadata"]["labels"][keys::JOB_KEY];
    assert_eq!(key, "2d184f338890abb49bf3113006e8c8a0444d4221");
}

#[test]
fn each_mistake_is_reported_at_its_field() {
    let rule = |field: &str, value: Value| json!({"failurePolicy": {"rules": [{"action": "FailJobSet", field: value}]}});
    let claim = json!([{"templates": [{"metadata": {"name": "data"}}]}]);
    for (spec, path) in [
        (json!({"replicatedJobs": []}), "replicatedJobs"),
        (json!({"replicatedJobs": [job("a", i32::MAX)]}), "replicatedJobs"),
        (json!({"replicatedJobs": [job(&"a".repeat(52), 1)]}), "replicatedJobs[0].name"),
        (json!({"replicatedJobs": [job("A", 1)]}), "replicatedJobs[0].name"),
        (json!({"network": {"subdomain": "a.b"}}), "network.subdomain"),
        (
            json!({"successPolicy": {"operator": "All", "targetReplicatedJobs": ["c"]}}),
            "successPolicy.targetReplicatedJobs",
        ),
        (rule("name", json!("no spaces")), "failurePolicy.rules[0].name"),
        (rule("action", json!("RestartJob")), "failurePolicy.rules[0].action"),
        (
            rule("onJobFailureReasons", json!(["OOMKilled"])),
            "failurePolicy.rules[0].onJobFailureReasons",
        ),
        (
            rule("onJobFailureMessagePatterns", json!(["("])),
            "failurePolicy.rules[0].onJobFailureMessagePatterns[0]",
        ),
        (json!({"coordinator": {"replicatedJob": "b", "jobIndex": 2}}), "coordinator.jobIndex"),
        (
            json!({"volumeClaimPolicies": claim}),
            "volumeClaimPolicies[0].templates[0].metadata.name",
        ),
    ] {
        let stored: Stored = serde_json::from_str(
            &json!({"metadata": {"name": "s"}, "spec": set(spec)["spec"]}).to_string(),
        )
        .unwrap();
        let violations = stored.validate::<JobSetSpec>().unwrap_err();
        assert_eq!(Vec::from_iter(violations.iter().map(|it| &it.path[5..])), [path]);
    }
}

/// The status after the Jobs `s-a-0` and `s-b-0` have ended with these conditions.
fn status_after(spec: Value, conditions: [Value; 2]) -> Value {
    let [a, b] = conditions.map(|mut condition| {
        condition["status"] = json!("True");
        json!({"metadata": {"labels": {keys::ATTEMPT: "0"}}, "status": {"conditions": [condition]}})
    });
    let snapshot = snapshot([
        (Kind::JOB_SET, "s", "", set(spec)),
        (Kind::JOB, "s-a-0", "s", a),
        (Kind::JOB, "s-b-0", "s", b),
    ]);
    let (settings, results) = (Settings::default(), QueryResults::new());
    let situation = Situation::fresh(Timestamp::UNIX_EPOCH, &settings, &results);
    let decision = snapshot.decide(&Key::new(Kind::JOB_SET, "team", "s"), situation).unwrap();
    decision.plan.status.change.unwrap().status
}

#[test]
fn the_first_rule_that_matches_any_failed_job_applies() {
    let failed = |reason: &str, message: &str| json!({"type": "Failed", "reason": reason, "message": message});
    let outcome = |max_restarts: i32, rules: Value| {
        let spec = json!({"failurePolicy": {"maxRestarts": max_restarts, "rules": rules}});
        let ends = [failed("BackoffLimitExceeded", ""), failed("PodFailurePolicy", "exit code 42")];
        status_after(spec, ends)["conditions"][0]["reason"].take()
    };
    let restart =
        json!({"name": "again", "action": "RestartJobSet", "targetReplicatedJobs": ["a"]});
    let fail =
        |pattern: &str| json!({"action": "FailJobSet", "onJobFailureMessagePatterns": [pattern]});
    let other_reason = json!({"action": "FailJobSet", "onJobFailureReasons": ["DeadlineExceeded"]});
    assert_eq!(outcome(1, json!([fail(r"code 4\d"), restart])), "FailJobSetFailurePolicyAction");
    assert_eq!(outcome(1, json!([restart, fail(r"code 4\d")])), "FailurePolicy_again");
    assert_eq!(outcome(1, json!([fail("code 1"), other_reason])), "DefaultFailurePolicy");
    assert_eq!(outcome(0, json!([])), "ReachedMaxRestarts");
}

#[test]
fn a_failure_is_judged_before_a_success() {
    let (complete, any) =
        (json!({"type": "Complete"}), json!({"successPolicy": {"operator": "Any"}}));
    let end = |spec: &Value, other: &str| {
        status_after(spec.clone(), [complete.clone(), json!({"type": other})])
    };
    assert_eq!(end(&json!({}), "Complete")["terminalState"], Value::Null);
    assert_eq!(end(&any, "Suspended")["terminalState"], "Completed");
    let failed = end(&any, "Failed");
    assert_eq!([&failed["terminalState"], &failed["diagnosis"]["code"]], ["Failed", "job-failed"]);
}
