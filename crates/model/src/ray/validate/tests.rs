use serde_json::{Value, json};

use crate::ray::cluster::RayClusterSpec;
use crate::ray::job::RayJobSpec;
use crate::ray::job_status::{RayJobStatus, Stage};
use crate::workload::{Spec, Stored};

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "ray", "image": "ray"}]}})
}

fn cluster() -> Value {
    json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [{"groupName": "a", "template": template()}]})
}

fn stored(object: Value) -> Stored {
    serde_json::from_str(&object.to_string()).unwrap()
}

/// The paths of the violations after `edit` is merged into the object at `pointer`.
fn paths<S: Spec>(mut spec: Value, pointer: &str, edit: &Value) -> Vec<String> {
    spec.pointer_mut(pointer)
        .unwrap()
        .as_object_mut()
        .unwrap()
        .extend(edit.as_object().unwrap().clone());
    let violations = stored(json!({"spec": spec})).validate::<S>().err().unwrap_or_default();
    violations.into_iter().map(|violation| violation.path).collect()
}

#[test]
fn each_broken_group_rule_names_its_field() {
    let bad_limit = json!({"spec": {"containers": [{"resources": {"limits": {"cpu": "lots"}}}]}});
    let cases = [
        (json!({"template": {}}), "template.spec.containers"),
        (json!({"template": bad_limit}), "template.spec.containers[0].resources.limits.cpu"),
        (json!({"replicas": "three"}), "replicas"),
        (json!({"replicas": 2_000_000_000}), "replicas"),
        (json!({"minReplicas": 3, "maxReplicas": 2}), "minReplicas"),
        (json!({"minReplicas": -1}), "minReplicas"),
        (json!({"groupName": "a b"}), "groupName"),
        (json!({"labels": {"a": "b c"}}), "labels.a"),
        (json!({"resources": {"CPU": "many"}}), "resources.CPU"),
        (
            json!({"resources": {"CPU": "1"}, "rayStartParams": {"num-cpus": "1"}}),
            "rayStartParams.num-cpus",
        ),
        (json!({"rayStartParams": {"labels": "a=b"}}), "rayStartParams.labels"),
        (json!({"idleTimeoutSeconds": 5}), "idleTimeoutSeconds"),
        (json!({"priority": 1}), "priority"),
    ];
    for (edit, field) in cases {
        let found = paths::<RayClusterSpec>(cluster(), "/workerGroupSpecs/0", &edit);
        assert_eq!(found, [format!("spec.workerGroupSpecs[0].{field}")], "{edit}");
    }
}

#[test]
fn each_broken_cluster_rule_names_its_field() {
    let group = json!({"groupName": "a", "template": template()});
    let cases = [
        (json!({"workerGroupSpecs": [group, group]}), "spec.workerGroupSpecs[1].groupName"),
        (json!({"authOptions": {"mode": "token"}, "rayVersion": "2.9.0"}), "spec.rayVersion"),
        (
            json!({"authOptions": {"mode": "disabled", "enableK8sTokenAuth": true}}),
            "spec.authOptions.enableK8sTokenAuth",
        ),
        (
            json!({"workerGroupSpecs": [{"groupName": "a", "numOfHosts": 20_001, "template": template()}]}),
            "spec.workerGroupSpecs[0].numOfHosts",
        ),
        (json!({"headGroupSpec": {}}), "spec.headGroupSpec"),
    ];
    for (edit, path) in cases {
        assert_eq!(paths::<RayClusterSpec>(cluster(), "", &edit), [path], "{edit}");
    }
    let valid = json!({"authOptions": {"mode": "token"}, "rayVersion": "v2.52rc1"});
    assert_eq!(paths::<RayClusterSpec>(cluster(), "", &valid), [""; 0]);
}

#[test]
fn each_broken_job_rule_names_its_field() {
    let rule = |policy, ttl| json!({"policy": policy, "condition": {"jobStatus": "FAILED", "ttlSeconds": ttl}});
    let rules = |rules| json!({"deletionStrategy": {"deletionRules": rules}});
    let cases = [
        (json!({"entrypoint": " "}), "entrypoint"),
        (json!({"submissionMode": "Magic"}), "submissionMode"),
        (json!({"rayClusterSpec": null}), "rayClusterSpec"),
        (
            json!({"rayClusterSpec": {"headGroupSpec": {"template": {}}}}),
            "rayClusterSpec.headGroupSpec.template.spec.containers",
        ),
        (json!({"clusterSelector": {"app": "x"}}), "clusterSelector"),
        (json!({"clusterSelector": {"ray.io/cluster": "x"}, "backoffLimit": 1}), "backoffLimit"),
        (json!({"submissionMode": "SidecarMode", "submitterConfig": {}}), "submitterConfig"),
        (json!({"runtimeEnvYAML": "a: ["}), "runtimeEnvYAML"),
        (json!({"entrypointResources": "{\"a\": \"1\"}"}), "entrypointResources"),
        (json!({"suspend": true}), "suspend"),
        (json!({"ttlSecondsAfterFinished": 5}), "ttlSecondsAfterFinished"),
        (json!({"activeDeadlineSeconds": 0}), "activeDeadlineSeconds"),
        (
            json!({"deletionStrategy": {"onSuccess": {"policy": "DeleteSelf"}}}),
            "deletionStrategy.onFailure.policy",
        ),
        (
            rules(json!([rule("DeleteSelf", 1), rule("DeleteSelf", 2)])),
            "deletionStrategy.deletionRules[1]",
        ),
        (
            rules(json!([rule("DeleteSelf", 1), rule("DeleteCluster", 2)])),
            "deletionStrategy.deletionRules[1].condition.ttlSeconds",
        ),
    ];
    let job = json!({"entrypoint": "true", "rayClusterSpec": cluster()});
    for (edit, field) in cases {
        assert_eq!(
            paths::<RayJobSpec>(job.clone(), "", &edit),
            [format!("spec.{field}")],
            "{edit}"
        );
    }
    let staged =
        rules(json!([rule("DeleteWorkers", 0), rule("DeleteCluster", 0), rule("DeleteSelf", 9)]));
    assert_eq!(paths::<RayJobSpec>(job, "", &staged), [""; 0]);
}

#[test]
fn a_damaged_status_field_loses_no_other() {
    let job = stored(
        json!({"status": {"jobDeploymentStatus": "Complete", "failed": "x", "endTime": "soon"}}),
    );
    assert_eq!(
        job.status::<RayJobStatus>(),
        RayJobStatus { job_deployment_status: Stage::Complete, ..Default::default() }
    );
}
