//! Mutual TLS on real Ray. The test plays cert-manager, with `openssl`.

use std::process::Command;

use heliostat_tests::*;

use crate::support::{JOB_HEAD, RayNamespace, SharedFolder, cluster_folder};

#[test]
#[ignore = "slow"]
fn a_job_runs_once_each_pod_is_in_its_certificate() {
    serve_cert_managers_kinds();
    let ns = &Namespace::fresh();
    let shared = &SharedFolder::new(ns);
    let job =
        ray_job("job", "python /shared/on_worker.py", 1).with("/spec/submissionMode", "HTTPMode");
    ns.create(&shared.mount(job.with("/spec/rayClusterSpec/tlsOptions/enabled", true), JOB_HEAD));
    let diagnosis = ns.wait_diagnosis(RAY_JOB, "job", "certificate-pending");
    assert_contains(diagnosis.text("/summary"), "cert-manager has not looked at it");

    openssl(ns, "-keyout ca.key -out ca.crt -subj /CN=ca");
    let leaves = || ns.list(CERTIFICATE, "app.kubernetes.io/component!=ca-certificate");
    leaves().iter().for_each(|leaf| issue(ns, shared, leaf));
    ns.wait_list(
        CERTIFICATE,
        "app.kubernetes.io/component!=ca-certificate",
        "the pods' addresses",
        |leaves| leaves.iter().all(|leaf| leaf.items("/spec/ipAddresses").len() == 2),
    );
    leaves().iter().for_each(|leaf| issue(ns, shared, leaf));
    // Editing a pod makes the kubelet refresh its Secret volumes now, instead of within a minute.
    let refresh = || {
        let pods = ns.list(POD, "");
        pods.iter().for_each(|pod| {
            drop(ns.patch(POD, pod.name(), json!({"metadata": {"annotations": {"poked": now()}}})))
        });
        pods.iter()
            .all(|pod| pod.at("/status/initContainerStatuses/0/state/terminated/exitCode") == 0)
    };
    eventually("the pods to find their certificates", refresh, |have| *have);
    ns.wait_success("job");
    assert_eq!(ns.node("worker").at("/spec/containers/0").variable("RAY_USE_TLS"), "1");
}

fn issue(ns: &Namespace, shared: &SharedFolder, certificate: &Value) {
    let listed = |field, kind| {
        certificate.items(field).iter().map(move |it| format!("{kind}:{}", it.text("")))
    };
    let names = listed("/spec/dnsNames", "DNS")
        .chain(listed("/spec/ipAddresses", "IP"))
        .collect::<Vec<_>>()
        .join(",");
    openssl(
        ns,
        &format!(
            "-keyout tls.key -out tls.crt -subj /CN=ray -CA ca.crt -CAkey ca.key -addext subjectAltName={names}"
        ),
    );
    let files: Value = ["tls.crt", "tls.key", "ca.crt"]
        .into_iter()
        .map(|file| (file, shared.read(file)))
        .collect();
    ns.patch(SECRET, certificate.text("/spec/secretName"), json!({"stringData": files}));
    ns.patch(
        CERTIFICATE,
        &format!("{}/status", certificate.name()),
        json!({"status": {"revision": 1}}),
    );
}

fn openssl(ns: &Namespace, arguments: &str) {
    let mut command = Command::new("openssl");
    command.args(["req", "-x509", "-newkey", "rsa:2048", "-nodes"]).args(arguments.split(' '));
    command.current_dir(cluster_folder().join("shared").join(&ns.name)).run().ok();
}
