//! Installs, upgrades and uninstalls with Helm, under a job that keeps running.

use std::process::Command;

use super::*;
use crate::support::Release;

const SCHEMA: &str =
    "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/diagnosis";

#[test]
#[ignore = "slow"]
fn the_chart_takes_over_other_crds_and_installs_without_cluster_wide_rights() {
    let ns = &Namespace::exclusive();
    let mut release = Release::installed();
    start_job(ns, "steady");
    let before = identities(ns);
    release.uninstall();

    // Leave a CRD as another operator's installer would: with its own schema and field manager.
    let path = format!("{CRDS}/rayjobs.ray.io");
    let shipped = documents(&heliostat(&["crds"]).run().ok());
    let foreign =
        shipped.into_iter().find(|crd| crd.name() == "rayjobs.ray.io").unwrap().with(SCHEMA, ());
    api::call("PATCH", &format!("{path}?fieldManager=other&force=true"), api::APPLY, &foreign);
    assert!(api::get(&path).at(SCHEMA).is_null());
    let kuberays =
        "fullnameOverride=kuberay-operator,serviceAccount.name=kuberay-operator,kubeClient.qps=100";
    assert_contains(&install(ns, kuberays).run().ok(), "no effect: kubeClient");
    assert!(api::get(&path).at(SCHEMA).is_object());
    start_job(ns, "cluster-wide");
    uninstall(ns).run().ok();

    ns.kubectl(&[
        "create",
        "rolebinding",
        "tenant",
        "--clusterrole=cluster-admin",
        "--user=tenant",
    ])
    .run()
    .ok();
    let as_tenant = |mut command: Command| command.arg("--kube-as-user=tenant").run().ok();
    let values = "singleNamespaceInstall=true,crdUpgrade.enabled=false";
    as_tenant(install(ns, values));
    start_job(ns, "installed");
    as_tenant(install(ns, &format!("{values},logging.stdoutEncoder=console")));
    start_job(ns, "upgraded");
    as_tenant(uninstall(ns));

    assert_eq!(identities(ns), before);
    release.restore();
}

fn install(ns: &Namespace, values: &str) -> Command {
    let mut command =
        helm(&["upgrade", "--install", "own", "--namespace", &ns.name, "--wait", "--set", values]);
    command.arg(checkout().join("deploy/helm/heliostat"));
    command
}

fn uninstall(ns: &Namespace) -> Command {
    helm(&["uninstall", "own", "--namespace", &ns.name, "--wait", "--cascade=foreground"])
}

fn start_job(ns: &Namespace, name: &str) {
    ns.create(&shell_job(name, 1, "sleep 9999"));
    ns.wait_for(PYTORCH_JOB, name, "it to run", |job| job.condition("Running")["status"] == "True");
}

/// What would change if a CRD, the job or its pod were deleted or restarted.
fn identities(ns: &Namespace) -> Vec<[Value; 3]> {
    let mut objects = api::get(CRDS).items("/items").to_vec();
    objects.extend([ns.get(PYTORCH_JOB, "steady"), ns.get(POD, "steady-worker-0")]);
    let fields =
        ["/metadata/uid", "/metadata/deletionTimestamp", "/status/containerStatuses/0/containerID"];
    objects.iter().map(|object| fields.map(|field| object.at(field).clone())).collect()
}
