//! What is deleted after a RayJob has ended, and when.

use jiff::Timestamp;

use super::*;

#[derive(Debug, PartialEq)]
enum Left {
    Everything,
    TheHead,
    TheJob,
    Nothing,
}

fn run_to_end(ns: &Namespace, name: &str, policy: Value, result: &str) -> String {
    let mut job = ray_job(name, "true", 1);
    job["spec"].as_object_mut().unwrap().extend(policy.as_object().unwrap().clone());
    ns.create(&job);
    let cluster = run_job(ns, name);
    end_submitter(ns, name, result);
    eventually(
        "the job to end",
        || ns.find(RAY_JOB, name),
        |job| job.as_ref().is_none_or(|it| it.at(STAGE) != "Running"),
    );
    cluster
}

fn left(ns: &Namespace, job: &str, cluster: &str) -> Left {
    if ns.find(RAY_JOB, job).is_none() {
        Left::Nothing
    } else if ns.find(RAY_CLUSTER, cluster).is_none() {
        Left::TheJob
    } else if ns.list(POD, &format!("{WORKERS},ray.io/cluster={cluster}")).is_empty() {
        Left::TheHead
    } else {
        Left::Everything
    }
}

#[test]
fn each_policy_deletes_what_it_names_and_no_more() {
    let Served { ns, operator } = &served();
    let sides = |success, failure| json!({"deletionStrategy": {"onSuccess": {"policy": success}, "onFailure": {"policy": failure}}});
    let rule = |policy, condition| json!({"deletionStrategy": {"deletionRules": [{"policy": policy, "condition": condition}]}});
    let cases = [
        (json!({}), "SUCCEEDED", Left::Everything),
        (json!({"shutdownAfterJobFinishes": true}), "FAILED", Left::TheJob),
        (
            json!({"shutdownAfterJobFinishes": true, "ttlSecondsAfterFinished": 3600}),
            "SUCCEEDED",
            Left::Everything,
        ),
        (sides("DeleteWorkers", "DeleteSelf"), "SUCCEEDED", Left::TheHead),
        (sides("DeleteWorkers", "DeleteSelf"), "FAILED", Left::Nothing),
        (sides("DeleteCluster", "DeleteNone"), "SUCCEEDED", Left::TheJob),
        (sides("DeleteCluster", "DeleteNone"), "FAILED", Left::Everything),
        (rule("DeleteSelf", json!({"jobStatus": "SUCCEEDED"})), "FAILED", Left::Everything),
        (rule("DeleteCluster", json!({"jobDeploymentStatus": "Failed"})), "FAILED", Left::TheJob),
    ];
    for (index, (policy, result, expected)) in cases.into_iter().enumerate() {
        let job = format!("job-{index}");
        let cluster = run_to_end(ns, &job, policy.clone(), result);
        if expected != Left::Nothing {
            operator.settle(ns, RAY_JOB, &job);
        }
        eventually(
            &format!("{expected:?} after {result} with {policy}"),
            || left(ns, &job, &cluster),
            |it| *it == expected,
        );
    }
}

#[test]
fn each_rule_waits_for_its_delay_even_across_a_restart() {
    let Served { ns, operator } = &mut served();
    let rule = |policy, ttl| json!({"policy": policy, "condition": {"jobStatus": "SUCCEEDED", "ttlSeconds": ttl}});
    let rules = [rule("DeleteWorkers", 0), rule("DeleteCluster", 3), rule("DeleteSelf", 3600)];
    let cluster =
        run_to_end(ns, "job", json!({"deletionStrategy": {"deletionRules": rules}}), "SUCCEEDED");
    let ended: Timestamp = ns.get(RAY_JOB, "job").text("/status/endTime").parse().unwrap();
    operator.restart();
    ns.wait_gone(RAY_CLUSTER, &cluster);
    assert!(Timestamp::now().duration_since(ended).as_secs() >= 3);
    operator.settle(ns, RAY_JOB, "job");

    ns.patch(RAY_JOB, "job/status", json!({"status": {"endTime": "2020-01-01T00:00:00Z"}}));
    ns.wait_gone(RAY_JOB, "job");
}
