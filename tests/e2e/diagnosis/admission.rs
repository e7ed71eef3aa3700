use super::*;

#[test]
#[ignore = "slow"]
fn pod_security_refuses_the_pods_until_the_printed_fix_is_applied() {
    let ns = Namespace::fresh();
    ns.set_label("pod-security.kubernetes.io/enforce", "restricted");
    let plain =
        json!({"metadata": {"name": "a"}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let dry_run = || api::send("POST", &(POD.path(&ns.name) + "?dryRun=All"), api::JSON, &plain);
    eventually("the label to take effect", dry_run, Result::is_err).unwrap_err();

    let job = ray_job("job", "true", 1);
    let mut check = heliostat(&["check", "--server", "-n", &ns.name, "-f", "-"]);
    root_cause(&mut check, &job.to_string(), "admission-denied");

    ns.create(&job);
    let diagnosis =
        expect(&ns, RAY_JOB, "job", "admission-denied", "violates PodSecurity \"restricted");
    let finding = doctor(&ns, &["rayjob/job"], "admission-denied");
    assert_eq!(finding["fix"], diagnosis["fix"]);
    assert_contains(
        &finding["evidence"].to_string(),
        "as the operator (system:serviceaccount:heliostat-system:",
    );
    let commands: Vec<&str> =
        diagnosis.text("/fix").lines().filter(|line| line.starts_with("kubectl ")).collect();
    assert!(!commands.concat().contains("privileged"), "{diagnosis}");
    Command::new("bash").args(["-ec", &commands.join("\n")]).run().ok();

    let job = ns.wait_until(RAY_JOB, "job", "/status/jobDeploymentStatus", "Complete");
    assert_eq!(
        (job.text("/status/jobStatus"), job.at("/status/diagnosis")),
        ("SUCCEEDED", &Value::Null)
    );
    assert_contains(&heliostat(&["doctor", "-n", &ns.name]).run().ok(), ": no problems found\n");
}
