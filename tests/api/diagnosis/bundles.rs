use std::fs;

use super::*;

fn from_bundle(file: &str) -> Command {
    let mut command = heliostat(&["doctor", "--from-bundle", file]);
    command.env("KUBECONFIG", "/nonexistent");
    command
}

pub(super) fn scratch_file(name: &str) -> String {
    format!("{}/log/{name}.json", std::env::var("HELIOSTAT_CLUSTER_DIR").unwrap())
}

#[test]
fn a_bundle_gives_the_same_findings_and_holds_no_secret() {
    let Served { ns, operator: _operator } = &served();
    let env = json!([{"name": "PLAIN", "value": "hunter1"}]);
    let cluster = ray_cluster("crashing", 0).with(&format!("{HEAD_CONTAINER}/env"), env);
    ns.create(&cluster.with("/metadata/annotations/api-token", "hunter2"));
    let head = ns.wait_count(POD, HEADS, 1).remove(0);
    let end = json!({"exitCode": 3, "reason": "Error", "message": "no login to redis://a:hunter3@db", "finishedAt": now()});
    report_container(
        ns,
        &head,
        "Running",
        waiting("CrashLoopBackOff", "").with("/lastState/terminated", end),
    );
    quota(ns, json!({"pods": "1"}));
    let job = ray_job("refused", "python a.py --password hunter4", 1);
    ns.create(&job.with("/spec/runtimeEnvYAML", "env_vars: {A: hunter5}"));
    ns.create(&ray_job("invalid", "true", 0).with("/spec/runtimeEnvYAML", "env_vars: [hunter6"));
    ns.wait_diagnosis(RAY_JOB, "refused", "quota-exceeded");

    let file = scratch_file("bundle");
    let (live, saved) = (doctor(ns, &["--bundle", &file]), Report::of(&mut from_bundle(&file), ""));
    assert_eq!(live.codes(), ["quota-exceeded", "invalid-spec", "container-failing"]);
    assert_eq!((saved.exit, saved.json), (live.exit, live.json));
    let text = fs::read_to_string(&file).unwrap();
    assert_eq!(text.lines().filter(|line| line.contains("hunter")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_bundle_holds_no_variable_of_a_job_that_a_sidecar_submits() {
    let Served { ns, operator: _operator } = &served();
    let job =
        ray_job("job", "DSN=hunter1 python a.py", 0).with("/spec/submissionMode", "SidecarMode");
    ns.create(&job.with("/spec/runtimeEnvYAML", "env_vars: {A: hunter2}"));
    assert_contains(&ns.get(RAY_CLUSTER, &cluster_of(ns, "job")).to_string(), "hunter2");
    let file = scratch_file("sidecar");
    doctor(ns, &["--bundle", &file]);
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.contains("ray-job-submitter") && !text.contains("hunter"), "{text}");
}

#[test]
fn a_bundle_of_format_1_can_still_be_read() {
    let file = checkout().join("tests/api/diagnosis/bundle-format-1.json");
    let report = Report::of(&mut from_bundle(file.to_str().unwrap()), "");
    assert_eq!(
        (report.exit, report.codes()),
        (1, vec!["quota-exceeded", "invalid-spec", "container-failing"])
    );
    assert_contains(
        report.json.text("/findings/2/summary"),
        "exited with code 3: no login to redis://a:***@db",
    );
}

#[test]
fn a_file_that_is_no_bundle_of_ours_is_refused() {
    let cases = [
        (r#"{"heliostatBundle": 1, "evid"#, "not a whole bundle"),
        (r#"{"heliostatBundle": 9, "evidence": 0}"#, "upgrade"),
    ];
    for (text, cause) in cases {
        let file = scratch_file("no-bundle");
        fs::write(&file, text).unwrap();
        let output = from_bundle(&file).run();
        assert_eq!(output.code, Some(2));
        assert_contains(&output.stderr, cause);
    }
}
