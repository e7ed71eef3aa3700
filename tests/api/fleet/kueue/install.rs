//! Runs Kueue's own controller and webhooks, from the checkout that `--kueue` names.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::LazyLock;

use super::*;

/// How long Kueue waits for an admitted workload's pods to become ready.
const PODS_READY_TIMEOUT: &str = "25s";
const FRAMEWORKS: [&str; 12] = [
    "batch/job",
    "jobset.x-k8s.io/jobset",
    "kubeflow.org/jaxjob",
    "kubeflow.org/mpijob",
    "kubeflow.org/paddlejob",
    "kubeflow.org/pytorchjob",
    "kubeflow.org/tfjob",
    "kubeflow.org/xgboostjob",
    "ray.io/raycluster",
    "ray.io/rayjob",
    "ray.io/rayservice",
    "trainer.kubeflow.org/trainjob",
];
/// Kueue starts only once these CRDs have its conversion webhook.
const CONVERTED: [&str; 5] =
    ["clusterqueues", "cohorts", "localqueues", "multikueueclusters", "workloads"];
const SYSTEM: &str = "kueue-system";
const WEBHOOK_PORT: u16 = 9443;

/// Kueue ends with the cluster.
pub static KUEUE: LazyLock<Child> = LazyLock::new(|| {
    let source = PathBuf::from(std::env::var_os("HELIOSTAT_KUEUE").expect("pass --kueue"));
    let folder = cluster_folder().join("kueue");
    fs::create_dir_all(&folder).unwrap();
    create_objects(&source.join("config/components"));
    let kueue = start(&source.join("bin/manager"), &folder);
    mount_certificate(&folder);

    let flavor = object("ResourceFlavor", FLAVOR).with("/spec/nodeLabels/pool", FLAVOR);
    let create = || kubectl(&["create", "-f", "-"]).run_with_input(&flavor.to_string());
    eventually("Kueue's webhooks", create, |output| output.code == Some(0));
    kueue
});

fn create_objects(components: &Path) {
    kubectl(&["create", "-f"]).arg(components.join("crd/bases")).run().ok();
    kubectl(&["create", "namespace", SYSTEM]).run().ok();
    for object in [
        &["secret", "generic", "kueue-webhook-server-cert"][..],
        &["service", "externalname", "kueue-webhook-service", "--external-name=localhost"],
    ] {
        kubectl(&["--namespace", SYSTEM, "create"]).args(object).run().ok();
    }
    let service = json!({"namespace": SYSTEM, "name": "kueue-webhook-service", "port": WEBHOOK_PORT, "path": "/convert"});
    let webhook = json!({"clientConfig": {"service": service}, "conversionReviewVersions": ["v1"]});
    let patch = json!({"spec": {"conversion": {"strategy": "Webhook", "webhook": webhook}}});
    for plural in CONVERTED {
        api::call("PATCH", &format!("{CRDS}/{plural}.kueue.x-k8s.io"), api::MERGE_PATCH, &patch);
    }
    let webhooks = fs::read_to_string(components.join("webhook/manifests.yaml")).unwrap();
    for configuration in documents(&webhooks) {
        // Without the pod integration, Kueue's own installation exempts pods too.
        let hooks = configuration.items("/webhooks").iter();
        let hooks = hooks.filter(|hook| hook.at("/rules/0/resources/0") != "pods").map(|hook| {
            hook.clone()
                .with("/clientConfig/service/name", "kueue-webhook-service")
                .with("/clientConfig/service/namespace", SYSTEM)
                .with("/clientConfig/service/port", WEBHOOK_PORT)
        });
        let configuration = configuration
            .clone()
            .with("/metadata/name", format!("kueue-{}", configuration.name()))
            .with("/webhooks", hooks.collect::<Value>());
        kubectl(&["create", "-f", "-"]).run_with_input(&configuration.to_string()).ok();
    }
}

fn start(program: &Path, folder: &Path) -> Child {
    let config = json!({
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "namespace": SYSTEM,
        "health": {"healthProbeBindAddress": "127.0.0.1:8081"},
        "metrics": {"bindAddress": "0"},
        "webhook": {"host": "127.0.0.1", "port": WEBHOOK_PORT, "certDir": folder},
        "leaderElection": {"leaderElect": false},
        "integrations": {"frameworks": FRAMEWORKS},
        "featureGates": {"VisibilityOnDemand": false},
        "waitForPodsReady": {
            "timeout": PODS_READY_TIMEOUT,
            "recoveryTimeout": "10m",
            "blockAdmission": false,
            "requeuingStrategy": {"backoffBaseSeconds": 1},
        },
    });
    let file = folder.join("config.yaml");
    fs::write(&file, config.to_string()).unwrap();
    let log = File::create(cluster_folder().join("log/kueue.log")).unwrap();
    let mut command = Command::new(program);
    command.arg("--config").arg(file).stdout(log.try_clone().unwrap()).stderr(log);
    command.spawn().unwrap_or_else(|error| panic!("cannot run {}: {error}", program.display()))
}

/// Kueue writes its certificate to a Secret, and waits for a kubelet to mount that.
fn mount_certificate(folder: &Path) {
    for file in ["tls.key", "tls.crt"] {
        let template = format!(r#"--template={{{{index .data "{file}" | base64decode}}}}"#);
        let get = ["--namespace", SYSTEM, "get", "secret", "kueue-webhook-server-cert", &template];
        let output =
            eventually("Kueue's certificate", || kubectl(&get).run(), |it| it.code == Some(0));
        fs::write(folder.join(file), output.stdout).unwrap();
    }
}
