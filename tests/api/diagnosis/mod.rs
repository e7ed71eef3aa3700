//! Diagnoses in status, `doctor` and `check --server`. Each fault is paired with a similar case
//! that must not be reported.

mod bundles;
mod check;
mod check_server;
mod doctor;
mod installation;
mod kinds;
mod settings;
mod status;

use std::process::Command;

use super::*;

const HEAD: &str = "/spec/headGroupSpec/template/spec";
const DEPLOYMENT: Kind = Kind("apps/v1", "deployments");
const LONG_AGO: &str = "2020-01-01T00:00:00Z";

/// A run of `doctor` or `check` with `-o json`.
#[derive(Debug)]
struct Report {
    exit: i32,
    json: Value,
}

impl Report {
    #[track_caller]
    fn of(command: &mut Command, input: &str) -> Report {
        let output = command.args(["-o", "json"]).run_with_input(input);
        Report { exit: output.code.unwrap(), json: output.json() }
    }

    fn codes(&self) -> Vec<&str> {
        self.json.items("/findings").iter().map(|finding| finding.text("/code")).collect()
    }

    fn has(&self, code: &str) -> bool {
        self.codes().contains(&code)
    }

    /// The only finding with this code, whose summary must quote `text`.
    #[track_caller]
    fn finding(&self, code: &str, text: &str) -> &Value {
        let found: Vec<_> =
            self.json.items("/findings").iter().filter(|finding| finding["code"] == code).collect();
        assert!(
            found.len() == 1 && found[0].text("/summary").contains(text),
            "no {code}: {text} in {:#}",
            self.json
        );
        assert_eq!(failing_commands(found[0].text("/fix")), [""; 0]);
        found[0]
    }

    fn unchecked(&self) -> String {
        self.json["unchecked"].to_string()
    }
}

#[track_caller]
fn doctor(ns: &Namespace, arguments: &[&str]) -> Report {
    Report::of(heliostat(&["doctor", "-n", &ns.name]).args(arguments), "")
}

#[track_caller]
fn wait_doctor(ns: &Namespace, code: &str, is_there: bool) -> Report {
    eventually(
        &format!("doctor's {code} to be {is_there}"),
        || doctor(ns, &[]),
        |it| it.has(code) == is_there,
    )
}

/// Runs the commands of a finding's fix, as someone who pastes them would.
#[track_caller]
fn paste(finding: &Value) {
    let commands: Vec<&str> =
        finding.text("/fix").lines().filter(|line| line.starts_with("kubectl ")).collect();
    assert!(!commands.is_empty(), "{finding}");
    Command::new("bash").args(["-ec", &commands.join("\n")]).run().ok();
}

fn restrict(ns: &Namespace) {
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let plain =
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let dry_run = || api::send("POST", &(POD.path(&ns.name) + "?dryRun=All"), api::JSON, &plain);
    eventually("the label to take effect", dry_run, Result::is_err).unwrap_err();
}

fn object(kind: &str, name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name}})
}

/// Creates a ResourceQuota, and waits until it is enforced.
fn quota(ns: &Namespace, hard: Value) {
    ns.create(&object("ResourceQuota", "small").with("/spec/hard", hard));
    ns.wait_for(RESOURCE_QUOTA, "small", "its usage", |quota| quota.at("/status/used").is_object());
}

/// Writes the status that a kubelet would for a pod whose one container is not ready.
fn report_container(ns: &Namespace, pod: &Value, phase: &str, fields: Value) {
    let container = pod.at("/spec/containers/0");
    let mut status = json!({"name": container["name"], "image": container["image"], "imageID": "", "ready": false, "restartCount": 0});
    status.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    let unready = json!({"type": "Ready", "status": "False", "lastTransitionTime": LONG_AGO});
    ns.set_pod_status(
        pod,
        json!({"phase": phase, "conditions": [unready], "containerStatuses": [status]}),
    );
}

fn waiting(reason: &str, message: &str) -> Value {
    json!({"state": {"waiting": {"reason": reason, "message": message}}})
}

/// A Deployment shaped like an upstream operator's, which watches only its own namespace and runs
/// nothing.
struct Upstream<'a> {
    ns: &'a Namespace,
    name: &'a str,
}

impl<'a> Upstream<'a> {
    fn kuberay(ns: &'a Namespace) -> Self {
        Self::install(
            ns,
            "kuberay-operator",
            "quay.io/kuberay/operator:v1.7.0",
            "--watch-namespace",
        )
    }

    fn training_operator(ns: &'a Namespace) -> Self {
        Self::install(
            ns,
            "training-operator",
            "kubeflow/training-operator:v1-855e096",
            "--namespace",
        )
    }

    fn install(ns: &'a Namespace, name: &'a str, image: &str, flag: &str) -> Self {
        let container = json!({
            "name": "manager",
            "image": image,
            "args": [format!("{flag}={}", ns.name)],
            "resources": {"limits": {"memory": "30Mi"}},
            "livenessProbe": {"httpGet": {"port": 8081}, "initialDelaySeconds": 15},
        });
        let template =
            json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}});
        let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
        ns.create(&object("Deployment", name).with("/apiVersion", "apps/v1").with("/spec", spec));
        let account = format!("{}:default", ns.name);
        let resources = "--resource=pods,services,ingresses,jobs,rayclusters.ray.io,rayclusters.ray.io/finalizers,rayjobs/finalizers";
        ns.kubectl(&["create", "role", name, "--verb=*", resources]).run().ok();
        ns.kubectl(&["create", "rolebinding", name, "--role", name, "--serviceaccount", &account])
            .run()
            .ok();
        let can_i = || {
            ns.kubectl(&[
                "auth",
                "can-i",
                "create",
                "pods",
                "--as",
                &format!("system:serviceaccount:{account}"),
            ])
            .run()
        };
        eventually("the Role to take effect", can_i, |output| output.code == Some(0));
        let upstream = Upstream { ns, name };
        ns.run_pod(&upstream.pod());
        ns.wait_until(DEPLOYMENT, name, "/status/availableReplicas", 1);
        upstream
    }

    fn pod(&self) -> Value {
        self.ns.wait_count(POD, &format!("app={}", self.name), 1).remove(0)
    }

    fn crash(&self, exit_code: i32, reason: &str, message: &str) {
        let end = json!({"exitCode": exit_code, "reason": reason, "message": message, "finishedAt": now()});
        let fields = waiting("CrashLoopBackOff", "")
            .with("/restartCount", 155)
            .with("/lastState/terminated", end);
        report_container(self.ns, &self.pod(), "Running", fields);
    }
}

impl Drop for Upstream<'_> {
    fn drop(&mut self) {
        let _ = api::send("DELETE", &self.ns.path(DEPLOYMENT, self.name), api::JSON, &Value::Null);
    }
}

fn raise_event(ns: &Namespace, pod: &Value, reason: &str, message: &str) {
    let about = json!({"kind": "Pod", "namespace": ns.name, "name": pod.name(), "uid": pod.uid()});
    let event = object("Event", &format!("{}.{}", pod.name(), reason.to_lowercase()));
    ns.create(
        &event.with("/involvedObject", about).with("/reason", reason).with("/message", message),
    );
}
