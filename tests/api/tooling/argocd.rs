//! Argo CD's health check, in a real Lua, on the objects that the operator writes.

use std::process::Command;

use super::*;

#[test]
fn the_health_check_follows_each_workload_and_shows_the_diagnosis() {
    let Served { ns, operator: _operator } = &served();
    ns.create(
        &json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "argocd-cm"}, "data": {"url": "a"}}),
    );
    ns.kubectl(&["patch", "configmap", "argocd-cm", "--patch-file"])
        .arg(checkout().join("deploy/argocd-health.yaml"))
        .run()
        .ok();
    let settings = ns.get(CONFIG_MAP, "argocd-cm")["data"].take();
    let wait = |kind, name: &str, expected: &str| {
        let look = || health(&settings, &ns.get(kind, name));
        eventually(&format!("{name} to be {expected}"), look, |health| health.starts_with(expected))
    };

    // Every kind has the check, and it copes with an object that no operator has seen.
    let crds = documents(&heliostat(&["crds"]).run().ok());
    for crd in crds.iter().filter(|it| it.text("/spec/group") != "heliostat.dev") {
        let kind = crd.text("/spec/names/kind");
        let fresh = json!({"apiVersion": format!("{}/v1", crd.text("/spec/group")), "kind": kind, "metadata": {}});
        assert_contains(
            &health(&settings, &fresh),
            if kind == "RayCronJob" || kind.ends_with("Runtime") {
                "Healthy"
            } else {
                "Progressing"
            },
        );
    }

    ns.create(&stuck_job("stuck"));
    assert_contains(&wait(RAY_JOB, "stuck", "Degraded missing-reference: "), "\nFix: ");
    ns.create(&ray_job("job", "true", 0));
    run_job(ns, "job");
    wait(RAY_JOB, "job", "Healthy");

    ns.create(&ray_cluster("small", 1));
    wait(RAY_CLUSTER, "small", "Progressing");
    ns.run_cluster("small");
    wait(RAY_CLUSTER, "small", "Healthy");
    ns.set(RAY_CLUSTER, "small", &format!("{GROUP}/maxReplicas"), 7);
    wait(RAY_CLUSTER, "small", "Healthy");
    ns.set(RAY_CLUSTER, "small", "/spec/suspend", true);
    wait(RAY_CLUSTER, "small", "Suspended");

    ns.create(&training_job("train").with("/spec/runPolicy", json!({"backoffLimit": 0})));
    let ranks = ns.wait_count(POD, "training.kubeflow.org/job-name", 3);
    ranks.iter().for_each(|pod| ns.run_pod(pod));
    wait(PYTORCH_JOB, "train", "Healthy");
    ns.end_pod(&ranks[0], 1, "");
    wait(PYTORCH_JOB, "train", "Degraded");

    let service = |conditions: &[&str]| {
        let conditions: Value =
            conditions.iter().map(|name| json!({"type": name, "status": "True"})).collect();
        let object = json!({"apiVersion": "ray.io/v1", "kind": "RayService", "metadata": {}});
        health(&settings, &object.with("/status/conditions", conditions))
    };
    assert_contains(&service(&["Ready"]), "Healthy");
    assert_contains(&service(&["Ready", "UpgradeInProgress"]), "Progressing");
}

/// The status and the message. As in Argo CD, the script has no string library.
fn health(settings: &Value, object: &Value) -> String {
    let group = object.text("/apiVersion").trim_end_matches("/v1");
    let script = settings
        [format!("resource.customizations.health.{group}_{}", object.text("/kind"))]
    .as_str()
    .unwrap();
    let program = format!(
        "debug.setmetatable('', nil)
        local health = setfenv(assert(loadstring({})), {{obj = {}, ipairs = ipairs}})()
        io.write(health.status, ' ', health.message)",
        lua(&script.into()),
        lua(object)
    );
    Command::new("lua5.1").arg("-").run_with_input(&program).ok()
}

fn lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".to_owned(),
        Value::String(text) => {
            format!("\"{}\"", text.bytes().map(|byte| format!("\\{byte}")).collect::<String>())
        }
        Value::Array(items) => {
            format!("{{{}}}", items.iter().map(|item| lua(item) + ",").collect::<String>())
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, _)| {
                format!("[{}]={},", lua(&key.as_str().into()), lua(value))
            };
            format!("{{{}}}", fields.iter().map(field).collect::<String>())
        }
        other => other.to_string(),
    }
}
