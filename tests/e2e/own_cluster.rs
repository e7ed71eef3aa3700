//! Submitters of jobs that have their own cluster.

use heliostat_tests::{JOB, Json, Namespace, json, ray_job};

use crate::support::{JOB_HEAD, JOB_WORKER, RayNamespace};

#[test]
#[ignore = "slow"]
fn a_sidecar_submits_from_the_head_pod() {
    let ns = Namespace::fresh();
    ns.create(
        &ray_job("sidecar", "true && printenv GREETING", 0)
            .with("/spec/submissionMode", "SidecarMode")
            .with("/spec/runtimeEnvYAML", "env_vars: {GREETING: \"it's $$ `here`\"}"),
    );
    ns.wait_success("sidecar");
    let head = ns.node("head");
    let log = ns.logs(head.name(), "ray-job-submitter");
    assert!(log.contains("it's $$ `here`"), "{log}");
    let submitter = head.named("/status/containerStatuses", "ray-job-submitter");
    assert_eq!(submitter.text("/state/terminated/message"), "SUCCEEDED");
    assert!(ns.list(JOB, "").is_empty());
}

#[test]
#[ignore = "slow"]
fn a_job_and_its_default_submitter_run_in_a_restricted_namespace() {
    let ns = Namespace::fresh();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let of_pod = json!({"runAsNonRoot": true, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}});
    let of_container =
        json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let job = [JOB_HEAD, JOB_WORKER].into_iter().fold(
        ray_job("unprivileged", "id", 1),
        |job, template| {
            job.with(&format!("{template}/spec/securityContext"), of_pod.clone()).with(
                &format!("{template}/spec/containers/0/securityContext"),
                of_container.clone(),
            )
        },
    );
    ns.create(&job);
    ns.wait_success("unprivileged");
    let log = ns.submitter_log("unprivileged");
    assert!(log.contains("uid=1000"), "{log}");
}
