//! A RayJob as Flyte's Ray plugin writes and reads it.

use std::collections::BTreeSet;

use super::cluster_children::ports;
use super::*;

/// The plugin treats any other stage as an error, and ten errors abort the whole workflow.
const KNOWN_STAGES: [&str; 7] =
    ["", "Initializing", "Running", "Complete", "Failed", "Suspending", "Suspended"];
const NAME: &str = "f1234567890abcdefghi-n0-0-dn0-0-dn1-0-subworkflow0";
const TASK: [&str; 3] = ["pyflyte-execute", "--inputs", "s3://bucket/inputs.pb"];

fn flytes_job() -> Value {
    let group = |name: &str, more_env: Value| {
        let ports = [("redis", 6379), ("head", 10001), ("dashboard", 8265)]
            .map(|(name, port)| json!({"name": name, "containerPort": port}));
        let own_ip =
            json!({"name": "MY_POD_IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}});
        let container =
            json!({"name": name, "image": RAY_IMAGE, "ports": ports, "env": [own_ip, more_env]});
        json!({
            "rayStartParams": {"node-ip-address": "$MY_POD_IP", "disable-usage-stats": "true"},
            "template": {"spec": {"restartPolicy": "Never", "containers": [container]}},
        })
    };
    let cpus =
        json!({"resourceFieldRef": {"containerName": "ray-worker", "resource": "requests.cpu"}});
    let workers = group("ray-worker", json!({"name": "CPU_REQUEST", "valueFrom": cpus}));
    let workers = workers
        .with("/groupName", "ray-group")
        .with("/replicas", 1)
        .with("/minReplicas", 1)
        .with("/maxReplicas", 1);
    let head = group("ray-head", json!({"name": "TYPE", "value": "head"}))
        .with("/serviceType", "NodePort")
        .with("/enableIngress", true);
    // The garbage collector leaves alone an object whose owner is of a kind that it does not know.
    let workflow = json!({"apiVersion": "flyte.lyft.com/v1alpha1", "kind": "FlyteWorkflow", "metadata": {"name": "f123", "uid": "1"}});
    json!({
        "apiVersion": "ray.io/v1",
        "kind": "RayJob",
        "metadata": {"name": NAME, "ownerReferences": owned_by(&workflow), "finalizers": ["flyte/flytek8s"]},
        "spec": {
            "entrypoint": TASK.join(" "),
            "shutdownAfterJobFinishes": true,
            "ttlSecondsAfterFinished": 3600,
            "submitterPodTemplate": {"spec": {"restartPolicy": "Never", "containers": [{"name": NAME, "image": RAY_IMAGE, "args": TASK}]}},
            "rayClusterSpec": {"enableInTreeAutoscaling": false, "headGroupSpec": head, "workerGroupSpecs": [workers]},
        },
    })
}

/// Every stage that the job has been in, from the server's own history.
fn stages_since(ns: &Namespace, created: &Value) -> BTreeSet<String> {
    let version = created.text("/metadata/resourceVersion");
    let path =
        format!("{}?watch=true&timeoutSeconds=1&resourceVersion={version}", RAY_JOB.path(&ns.name));
    let history = api::send("GET", &path, api::JSON, &Value::Null).unwrap();
    history
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["object"].text(STAGE).to_owned())
        .collect()
}

#[test]
fn flytes_job_runs_and_retries_through_only_the_stages_that_flyte_knows() {
    let Served { ns, operator } = &served();
    let created = ns.create(&flytes_job().with("/spec/backoffLimit", 1));
    assert_eq!(created.name().len(), 50);
    let first = run_job(ns, NAME);
    let service = ns.get(SERVICE, ns.get(RAY_CLUSTER, &first).text("/status/head/serviceName"));
    assert_eq!(ports(&service), ["dashboard=8265", "head=10001", "metrics=8080", "redis=6379"]);
    assert_contains(
        ns.list(POD, WORKERS)[0].text("/spec/containers/0/args/0"),
        " --node-ip-address=$MY_POD_IP ",
    );
    let submitter = ns.get(JOB, NAME).at("/spec/template/spec/containers/0").clone();
    assert_eq!(
        submitter.items("/args").len(),
        1,
        "the task's own arguments would run it outside Ray"
    );
    assert_contains(
        submitter.named("/env", "HELIOSTAT_SUBMISSION").text("/value"),
        &TASK.join(" "),
    );

    end_submitter(ns, NAME, "FAILED");
    ns.wait_gone(RAY_CLUSTER, &first);
    run_job(ns, NAME);
    end_submitter(ns, NAME, "SUCCEEDED");
    ns.wait_until(RAY_JOB, NAME, STAGE, "Complete");
    let stages = stages_since(ns, &created);
    assert!(
        stages.contains("Complete") && stages.iter().all(|stage| KNOWN_STAGES.contains(&&**stage)),
        "{stages:?}"
    );

    ns.patch(RAY_JOB, NAME, json!({"metadata": {"finalizers": null}}));
    operator.settle(ns, RAY_JOB, NAME);
    assert_eq!(ns.get(RAY_JOB, NAME)["metadata"]["finalizers"], Value::Null);
}

#[test]
fn an_invalid_job_of_flytes_is_failed() {
    let Served { ns, operator: _operator } = &served();
    ns.create(&flytes_job().with("/spec/runtimeEnvYAML", "- not a mapping"));
    let failed = ns.wait_until(RAY_JOB, NAME, STAGE, "Failed");
    assert_eq!(failed.text("/status/reason"), "ValidationFailed");
    assert_contains(failed.text("/status/message"), "spec.runtimeEnvYAML");
}

#[test]
fn flytes_job_stays_where_another_would_delete_itself() {
    let ns = &Namespace::fresh();
    let operator = Operator::start_with(&Account::of(ns), |it| {
        it.env("DELETE_RAYJOB_CR_AFTER_JOB_FINISHES", "true")
    });
    let flytes = flytes_job().with("/spec/ttlSecondsAfterFinished", 0);
    let other = flytes.clone().with("/metadata", json!({"name": "other"}));
    let [cluster, _] = [flytes, other].map(|job| {
        ns.create(&job);
        let cluster = run_job(ns, job.name());
        end_submitter(ns, job.name(), "SUCCEEDED");
        cluster
    });
    ns.wait_gone(RAY_JOB, "other");
    ns.wait_gone(RAY_CLUSTER, &cluster);
    operator.settle(ns, RAY_JOB, NAME);
    assert_eq!(ns.get(RAY_JOB, NAME)["metadata"]["deletionTimestamp"], Value::Null);
}
